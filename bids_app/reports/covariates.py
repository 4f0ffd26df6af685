"""What the figures were adjusted for and what not, in the words of the first screen and of the methods text."""

import pandas as pd

from sttk_nipype.evaluation.correction import LEAST_TO_CENTRE
from sttk_nipype.evaluation.covariates import without
from sttk_nipype.settings import COVARIATES, covariate_name

from .phrases import joined
from .results import Stored

_MAX_CELLS = 5
_NOT_ADJUSTED = {
    "unknown": "unknown",
    "mostly unknown": "unknown for too many",
    "dropped": "dropped with --drop-covariates",
}


def spoken(covariate: str) -> str:
    """A lab's own column keeps its heading."""
    if covariate == "acq_time":
        return "scan date"
    return covariate.replace("_", " ") if covariate in COVARIATES else covariate


def with_status(stored: Stored, *statuses: str) -> list[str]:
    table = stored.covariates
    return [] if table.empty else [spoken(name) for name in table.loc[table["status"].isin(statuses), "covariate"]]


def list_possible_confounds(stored: Stored, status: str) -> list[str]:
    table = stored.covariates.reindex(columns=["covariate", "status", "possible_confound"])
    return list(
        map(spoken, table.loc[(table["status"] == status) & (table["possible_confound"] == "True"), "covariate"])
    )


def describe_extreme_values(stored: Stored) -> list[str]:
    """Name the cells of the tables. What was measured in the images holds no typo."""
    measured = [row["covariate"] for row in stored.covariates.to_dict("records") if row["source"] == "the images"]
    rows = stored.table("extreme_values", as_text=True).to_dict("records")
    rows = [row for row in rows if row["variable"] not in measured]
    cells = [
        f"{stored.target if row['variable'] == 'target' else spoken(row['variable'])} of {row['participant_id']} "
        f"({float(row['given_value']):g}, used as {float(row['used_value']):g})"
        for row in rows[:_MAX_CELLS]
    ]
    more = f"; and {len(rows) - _MAX_CELLS} more in extreme_values.tsv" if rows[_MAX_CELLS:] else ""
    return [f"Check these extreme values, which were winsorised: {'; '.join(cells)}{more}."] if rows else []


def adjustment(stored: Stored) -> list[str]:
    if stored.covariates.empty:
        return [
            "Release 0.1.0 made this analysis. It did not adjust for age, sex, motion or the amount of data, any of "
            "which can pass for a disease; repeat the analysis before you quote it."
        ]
    adjusted = stored.covariates[stored.covariates["status"] == "adjusted"]
    by_source = [
        f"{joined(map(spoken, rows['covariate']))} ({_origin(str(source))})"
        for source, rows in adjusted.groupby("source", sort=False)
    ]
    succeeded = stored.decisive in stored.metrics and stored.metrics[stored.decisive].notna().any()
    opening = "The figures were adjusted for" if succeeded else "Adjustment was attempted for"
    sentences = [f"{opening} {_series(by_source)}." if by_source else "There was no covariate to adjust for."]
    if others := [f"{joined(names)} ({why})" for why, names in _excuses(stored).items()]:
        sentences.append(f"The result is not adjusted for {', nor for '.join(others)}.")
    if constant := with_status(stored, "constant"):
        sentences.append(f"Those who were tested do not differ in {joined(constant, 'or')}.")
    return sentences


def regression(stored: Stored) -> list[str]:
    table = stored.covariates
    names = [] if table.empty else table.loc[table["regressed_out"] == "True", "covariate"].tolist()
    if not names:
        return []
    text = (
        f"The effect of {joined(map(spoken, names))} was regressed out of the features, fitted on the training folds."
    )
    return [f"{text} {new_sites(stored)}" if "site" in names else text]


def new_sites(stored: Stored) -> str:
    assumption = "mean of the target is" if stored.numeric else "classes are mixed"
    return (
        f"A new site with at least {LEAST_TO_CENTRE} people is centred on its own scans, which assumes that its "
        f"{assumption} about as in training."
    )


def most_unbalanced(stored: Stored) -> str | None:
    """Return the adjusted covariate that goes most closely with the target."""
    table = stored.covariates[stored.covariates["status"] == "adjusted"]
    sizes: pd.Series = table["target_correlation" if stored.numeric else "standardised_difference"].abs().dropna()
    return spoken(str(table["covariate"][sizes.idxmax()])) if len(sizes) else None


def _excuses(stored: Stored) -> dict[str, list[str]]:
    """Return the covariates that were not adjusted for, by the reason."""
    asked = [
        *stored.facts["Settings"].get("drop_covariates", ()),
        *stored.facts.get("Model", {}).get("drop_covariates", ()),
        *stored.facts.get("DroppedAliases", ()),
    ]
    table = stored.covariates.set_index("covariate")
    kept = without(table.T, [name for name in asked if covariate_name(name, table.index) in table.index]).columns
    # Only raw input has this covariate, and no table could supply it.
    table = table[(table.index != "distortion_correction") | (table["status"] != "unknown")]
    found: dict[str, list[str]] = {}
    for status, reason in _NOT_ADJUSTED.items():
        for name in table.index[table["status"] == status]:
            is_target = status == "dropped" and name in kept
            found.setdefault("which is what is predicted" if is_target else reason, []).append(spoken(name))
    return found


def _origin(source: str) -> str:
    """A source is a heading, or a few words that begin with "the"."""
    return f"from {source}" if source.startswith("the ") else f"column {source}"


def _series(parts: list[str]) -> str:
    """A comma sets off a last part that is a list itself."""
    if parts[1:] and " and " in parts[-1]:
        return f"{', '.join(parts[:-1])}, and {parts[-1]}"
    return joined(parts)
