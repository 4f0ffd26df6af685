"""The options that the group level takes over from the participant calls on its output folder."""

import logging
import shlex
from collections.abc import Mapping
from typing import Any

from bids_app.console import loading
from bids_app.errors import UsageError
from bids_app.options import DECLARED, RECORDED
from bids_app.outputs.record import read_record, record_path

from .values import flag, read_value

log = logging.getLogger(__name__)


def taken_over(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that were not given, if all participant calls had them alike and not at their default.

    With a model, that supplies them instead, and ``given`` must not contradict it.
    """
    if given.get("reports_only"):
        return {}
    is_prediction = given["level"] == "predict"
    if model := given.get("model" if is_prediction else "prior_model"):
        # The level reports a missing file. A prediction's settings.toml of release 0.1 lists unused defaults.
        if model.is_file() and not (is_prediction and "config_file" in given):
            with loading():
                from bids_app.levels.prior import check_given_options

            check_given_options(given, model)
        return {}
    if given["level"] != "group":
        return {}
    path = record_path(given["output_dir"])
    calls = read_record(given["output_dir"]).calls
    agreed = {}
    disputed = []
    for name in _still_open(given):
        default = DECLARED[name].default
        values = {read_value(name, call[name], path) if name in call else default for call in calls}
        if len(values) > 1:
            disputed.append(" or ".join(sorted(_spelt(name, value) for value in values)))
        elif values - {default}:
            agreed[name] = values.pop()
    if disputed:
        raise UsageError(
            f"the earlier calls on {given['output_dir']} had different options, so say which to use: "
            f"{'; '.join(disputed)}. To have those calls forgotten, delete {path}"
        )
    if agreed:
        words = " ".join(_spelt(name, value) for name, value in agreed.items())
        log.info("Taking over from the participant calls on this output folder: %s", words)
    return agreed


def _still_open(given: Mapping[str, Any]) -> list[str]:
    settled = set(given)
    # Both say how many volumes are extracted, so one that is given settles the other.
    if "extraction_rate" in given or given.get("timepoints"):
        settled |= {"extraction_rate", "timepoints"}
    return [name for name in RECORDED if name not in settled]


def _spelt(name: str, value: Any) -> str:
    """Return the words that give an option this value."""
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    if value in (None, ()):
        return f"{flag(name)} auto"
    items = value if isinstance(value, tuple) else (value,)
    return shlex.join([flag(name), *(f"{item:g}" if isinstance(item, float) else str(item) for item in items)])
