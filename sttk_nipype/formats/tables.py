"""Result tables, as BIDS-style TSV files that a spreadsheet can open safely."""

import os
import re

import pandas as pd

from ..atomic import write_text

_TEXT = ["participant_id", "label", "predicted", "site", "sex", "note", "reason", "other_id", "class_a", "class_b"]
# Text that a spreadsheet would run gets an apostrophe. So does text that has one, to keep this reversible.
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)[=+\-@'\t\r]")


def write_table(path: str | os.PathLike[str], table: pd.DataFrame) -> None:
    safe = table.copy()
    for column in table.columns.difference(table.select_dtypes(["number", "bool"]).columns):
        safe[column] = table[column].map(lambda x: f"'{x}" if isinstance(x, str) and _FORMULA.match(x) else x)
    write_text(path, safe.to_csv(sep="\t", index=False, na_rep="n/a", float_format="%.12g", lineterminator="\n"))


def read_table(path: str | os.PathLike[str], *, as_text: bool = False) -> pd.DataFrame:
    """Read what :func:`write_table` wrote."""
    kinds = str if as_text else dict.fromkeys(_TEXT, str)
    table = pd.read_csv(path, sep="\t", dtype=kinds, keep_default_na=False, na_values=["n/a"])
    for column in table.columns if as_text else table.columns.intersection(_TEXT):
        table[column] = table[column].str.removeprefix("'")
    return table
