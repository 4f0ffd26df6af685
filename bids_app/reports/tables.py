"""The tables that analyses and predictions share, as rows of text under a header row."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from .columns import column
from .covariates import spoken
from .flow import flow_table
from .pages import Cell, Column
from .phrases import amount, estimate, number, p_value, smallest_p_value
from .results import Stored

Rows = list[list[Any]]
_WORDS = ("method", "site", "verdict", "class_a", "class_b")
_STEPS = {
    "found": "People with an image or a row in the tables",
    "left out": "Left out",
    "analysed": "People analysed",
    "runs left out": "Runs left out of these people",
}


def main_columns(stored: Stored) -> list[str]:
    return [f"{stored.figure}_adjusted", stored.figure, *(["r2", "mae"] if stored.numeric else ["balanced_accuracy"])]


def recall_columns(stored: Stored) -> list[str]:
    return ["sensitivity", "specificity", *(f"recall_{name}" for name in stored.classes)]


def figures_table(stored: Stored, rows: pd.DataFrame, names: Iterable[str]) -> Rows:
    """Show these columns of metrics.tsv or sites.tsv. The first names the row."""
    names = _with_values(rows, names)
    body = [[_figure(row, name) for name in names] for row in rows.to_dict("records")]
    return [[column(stored, name) for name in names], *body] if names[1:] else []


def sites_table(stored: Stored, rows: pd.DataFrame) -> Rows:
    return figures_table(stored, rows, ["site", "n", *main_columns(stored)])


def build_class_pairs_table(stored: Stored) -> Rows:
    return figures_table(stored, stored.class_pairs, ["class_a", "class_b", "verdict", "auc_adjusted", "auc", "n"])


def covariates_table(stored: Stored) -> Rows:
    table = stored.covariates
    if table.empty:
        return []
    treatment = table["status"].where(table["regressed_out"] != "True", table["status"] + ", and regressed out")
    table = table.assign(covariate=table["covariate"].map(spoken), treatment=treatment)
    relations = ["standardised_difference", "target_correlation", "score_correlation"]
    return plain_table(stored, table, ["covariate", "treatment", "source", *relations, "description"])


def flow_rows(stored: Stored) -> Rows:
    steps = flow_table(stored.cohort).to_dict("records")
    headings = [Column("Step", ""), column(stored, "reason"), Column("Number", "Of people; in the last rows, of runs.")]
    return [headings, *([_STEPS[row["step"]], _value(stored, "reason", row["reason"]), row["number"]] for row in steps)]


def plain_table(stored: Stored, table: pd.DataFrame, names: Iterable[str]) -> Rows:
    names = _with_values(table, names)
    body = [[_value(stored, name, row[name]) for name in names] for row in table.to_dict("records")]
    return [[column(stored, name) for name in names], *body] if body else []


def people_table(stored: Stored, table: pd.DataFrame, names: Iterable[str], pages: Path) -> Rows:
    """Return a row for each participant, linked to their page in ``pages``, a folder within the report's."""
    rows = plain_table(stored, table, ["participant_id", *names])
    for row in rows[1:]:
        page = pages / f"{row[0]}.html"
        row[0] = Cell(row[0], quote(page.relative_to(stored.folder).as_posix()) if page.exists() else "")
    return rows


def _with_values(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    return [name for name in names if name in table and table[name].notna().any()]


def _figure(row: Any, name: str) -> str:
    if pd.isna(row[name]):
        return "–"
    if name == "verdict" and pd.notna(row.get("doubt")):
        return f"{row[name]} ({row['doubt']})"
    if name in _WORDS:
        return row[name]
    if name == "p_value":
        return f"{p_value(row)} (smallest possible: {smallest_p_value(row)})"
    return number(row[name], 0) if name in ("n", "effective_n") else estimate(row, name)


def _value(stored: Stored, name: str, value: Any) -> Cell | str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value
    if name == "score" and stored.numeric:
        return Cell(amount(value), order=value)
    if name == "label":
        return Cell(f"{value:g}".replace("-", "−"), order=value)
    return Cell(f"{value:.0%}" if name == "correct" else number(value), order=value)
