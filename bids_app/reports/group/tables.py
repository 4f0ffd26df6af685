"""An analysis's tables as rows of text under a header row, for its page and for the terminal."""

from typing import Any

import numpy as np
import pandas as pd

from bids_app.reports.columns import column
from bids_app.reports.pages import Column
from bids_app.reports.phrases import number
from bids_app.reports.results import Results
from bids_app.reports.tables import Rows, figures_table, main_columns
from sttk_nipype.evaluation.protocols import PAPER
from sttk_nipype.methods import COHORT_ALONE, CONNECTOME, METHODS, PRIOR, SELECTED, get_method

from .wording import is_made_of

_IN_ALL_METHODS = {
    "C": "The cost of a training error; the lower, the stronger the regularisation",
    "trust": "The factor by which the prior model's score enters",
}


def performance_table(results: Results, protocol: str) -> Rows:
    """The verdict stands beside the method's name, where a narrow screen shows both."""
    rows = results.performance[results.performance["protocol"] == protocol]
    return figures_table(results, rows, ["method", "verdict", *main_columns(results)])


def details_table(results: Results, names: list[str]) -> Rows:
    return figures_table(results, results.shown(results.performance), ["method", *names])


def differences_table(results: Results) -> Rows:
    rows = results.shown(results.performance).copy()
    names = {other: f"{results.figure}_vs_{other.replace(' ', '_')}" for other in (CONNECTOME, PRIOR, COHORT_ALONE)}
    for other, name in names.items():
        rows.loc[[is_made_of(results, method, other) for method in rows["method"]], name] = np.nan
    return figures_table(results, rows.dropna(subset=list(names.values()), how="all"), ["method", *names.values()])


def descriptions(results: Results) -> dict[str, str]:
    together = "the image methods together, weighed by their performance in the inner folds"
    known = {SELECTED: "the method that the training folds chose" if results.covariates.empty else together}
    if results.facts.get("Prior"):
        known[SELECTED] = f"the prior model with {together}"
        known |= {PRIOR: "the prior model alone", COHORT_ALONE: "the image methods together, without the prior"}
    names = results.performance["method"]
    return {name: get_method(name).description if name in METHODS else known[name] for name in names}


def paper_table(results: Results) -> Rows:
    """Return the paper's Table 2, with what the same search reaches on shuffled labels."""

    def cell(row: Any, name: str) -> str:
        value = row.get(name)
        spread = row.get(f"{name}_sd")
        return "N/A" if pd.isna(value) else f"{value:.3f}" + ("" if pd.isna(spread) else f" ± {spread:.3f}")

    rows = results.metrics[results.metrics["protocol"] == PAPER].to_dict("records")
    body = [[row["method"], cell(row, "accuracy"), cell(row, "shuffled_accuracy")] for row in rows]
    headings = [
        column(results, "method"),
        Column("Paper protocol accuracy (optimistic)", "The share classified rightly, as mean ± SD over the repeats."),
        Column("The same, labels shuffled", "The mean ± SD over shuffles within site."),
    ]
    return [headings, *body] if body else []


def confusion_tables(counts: pd.DataFrame, classes: list[str]) -> dict[str, Rows]:
    return {
        str(method): [
            ["True \\ predicted", *classes],
            *([name, *(f"{n:.1f}" for n in own["count"])] for name, own in rows.groupby("label", sort=False)),
        ]
        for method, rows in counts.groupby("method", sort=False)
    }


def cohort_table(results: Results, table1: pd.DataFrame) -> Rows:
    relation = table1.columns[-1]
    parts = [*results.classes, "all"]
    headings = [
        Column("Characteristic", "Numbers are given as mean ± SD, and categories as counts. Age is in years."),
        *results.classes,
        "All",
        column(results, "missing"),
        column(results, relation),
    ]
    body = [
        [
            row["characteristic"],
            *("" if pd.isna(row[f"summary_{part}"]) else row[f"summary_{part}"] for part in parts),
            "" if pd.isna(row["missing"]) else number(row["missing"], 0),
            "" if pd.isna(row[relation]) else number(row[relation]),
        ]
        for row in table1.to_dict("records")
    ]
    return [headings, *body]


def parameter_table(results: Results) -> Rows:
    """Return how often the training folds chose each value."""
    rows: Rows = []
    if results.headline is None:
        return rows
    for method, folds in results.shown(results.table("folds")).groupby("method", sort=False):
        if method in METHODS:
            own = {name: each.description for name, each in get_method(str(method)).parameters.items()}
            for name, meaning in (own | _IN_ALL_METHODS).items():
                if name in folds and folds[name].notna().all():
                    rows.append([method, name, meaning, _frequencies(folds[name])])
        elif method == SELECTED:
            for member in (each for each in results.members if f"weight_{each}" in folds):
                rows.append(
                    [method, f"weight of {member}", "Its share in the score", _range(folds[f"weight_{member}"])]
                )
    values = Column("Values", "Each value with the number of folds that chose it, or the mean and the range.")
    return [[column(results, "method"), "Parameter", "Meaning", values], *rows] if rows else []


def _frequencies(values: pd.Series) -> str:
    counts = values.value_counts().sort_index()
    return _range(values) if len(counts) > 12 else ", ".join(f"{value:.3g} (×{n})" for value, n in counts.items())


def _range(values: pd.Series) -> str:
    return f"{number(values.mean())} on average, from {number(values.min())} to {number(values.max())}"
