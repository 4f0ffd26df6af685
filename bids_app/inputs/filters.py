"""``--bids-filter-file``: which images pass the filters, in PyBIDS's terms."""

from functools import cache
from pathlib import Path
from typing import Any

from bids_app.errors import UsageError, suggestion
from sttk_nipype.errors import InputError
from sttk_nipype.scans.filenames import STRATEGY_ENTITIES, current_name, entities, space_of

from .text import read_json

Filters = dict[str, Any]
_UNKNOWN_TO_PYBIDS = ("cohort", *STRATEGY_ENTITIES)


def read_filters(path: Path | None, kind: str) -> Filters:
    """Return the filters for one kind of image, ``bold`` or ``t1w``."""
    queries = {key.casefold(): value for key, value in (read_json(path) if path else {}).items()}
    filters = queries.get(kind, {})
    if not isinstance(filters, dict) or (queries and not queries.keys() & {"bold", "t1w"}):
        raise InputError(f'{path}: expected filters in the form {{"bold": {{"entity": "value"}}}}')
    if not filters:
        return {}
    known = [*(entity for config in _configs() for entity in config.entities), *_UNKNOWN_TO_PYBIDS]
    for entity in sorted(filters.keys() - known):
        raise UsageError(f"{path}: {entity!r} is not a PyBIDS entity{suggestion(entity, known)}")
    return {entity: wanted for entity, wanted in filters.items() if entity != "extension"}


def passes(path: Path, root: Path, filters: Filters) -> bool:
    if not filters:
        return True
    from bids.layout import parse_file_entities

    # PyBIDS would find entities in the names of the folders above the dataset too.
    inside = Path("/", path.parent.relative_to(root), current_name(path))
    found = entities(path) | parse_file_entities(str(inside), config=_configs())
    template, _, cohort = space_of(path).partition(":cohort-")
    spellings = {}
    if cohort:  # space-X+5 is space-X_cohort-5.
        spellings = {"space": [template, f"{template}+{cohort}", space_of(path)], "cohort": [cohort]}
    return all(
        any(_matches(value, expected) for value in spellings.get(entity, [found.get(entity)]))
        for entity, expected in filters.items()
    )


def _matches(value: str | int | None, wanted: Any) -> bool:
    if isinstance(wanted, list):
        return any(_matches(value, each) for each in wanted)
    if wanted is None or value is None:
        return wanted is value
    if isinstance(value, int) and str(wanted).isdecimal():
        return value == int(wanted)
    if isinstance(wanted, float):  # Some programs write every number with a point.
        return _matches(value, f"{wanted:g}")
    return str(wanted) in ("*", value)


@cache
def _configs() -> list[Any]:
    from bids.layout import Config

    return [Config.load("bids"), Config.load("derivatives")]
