"""A paper's Table 1: the cohort by class, with standardised differences."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from bids_app.reports.phrases import amount
from bids_app.reports.results import Results
from sttk_nipype.evaluation.balance import covariates_table
from sttk_nipype.evaluation.protocols import HELD_OUT
from sttk_nipype.evaluation.sample import Sample
from sttk_nipype.settings import COVARIATES, EvaluationSettings

_BY_LEVEL = ("site", "sex")


def table1(results: Results) -> pd.DataFrame:
    covariates = _covariates_of_cohort(results) if results.covariates.empty else results.covariates
    relation = "target_correlation" if results.numeric else "standardised_difference"
    columns = ["characteristic", *_groups(results), "missing", relation]
    return pd.DataFrame(
        _rows(results, covariates.query("source != 'unknown' and status != 'screened'")), columns=columns
    )


def _groups(results: Results) -> dict[str, pd.DataFrame]:
    people = results.observations
    by_class = {f"summary_{name}": people[people["label"] == name] for name in results.classes}
    return by_class | {"summary_all": people}


def _rows(results: Results, covariates: pd.DataFrame) -> Iterator[dict[str, Any]]:
    groups = _groups(results)
    yield {"characteristic": "Participants"} | {name: own["participant_id"].nunique() for name, own in groups.items()}
    if results.protocol == HELD_OUT:
        yield {"characteristic": "In the test set"} | {name: _share(own["test_set"]) for name, own in groups.items()}
    if results.numeric:
        target = results.observations["label"].astype(float)
        yield {"characteristic": results.target, "summary_all": f"{amount(target.mean())} ± {amount(target.std())}"}
    for row in covariates.to_dict("records"):
        name = row["covariate"]
        text = row["description"]
        heading = {"characteristic": text[0].upper() + text[1:] if name in COVARIATES else text}
        if name not in _BY_LEVEL or results.paired:
            yield row | heading
            continue
        yield row | heading | dict.fromkeys(groups)
        for level in sorted(set(results.observations[name].dropna())):
            shares = {column: _share(own[name] == level) for column, own in groups.items()}
            yield {"characteristic": f"{heading['characteristic']}: {level}"} | shares


def _share(marks: pd.Series) -> str:
    return f"{marks.sum()} ({marks.mean():.0%})"


def _covariates_of_cohort(results: Results) -> pd.DataFrame:
    """Release 0.1.0 wrote no covariates.tsv, but cohort.tsv holds the main ones."""
    people = results.included.set_index("participant_id")
    sample = Sample.of(
        people.index.tolist(),
        people["label"].to_dict(),
        positive_class=results.facts["PositiveClass"],
        covariates=people[["site", "age", "sex", "mean_fd", "runs"]].T.to_dict(),
    )
    return covariates_table(sample, None, EvaluationSettings(), {})
