"""What is known of each person besides the target, as one table."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..settings import COVARIATES, covariate_name

Given = Mapping[Any, Mapping[str, Any]]
_NUMERIC_TYPES = ("floating", "integer", "mixed-integer-float", "boolean", "empty")
# The coefficient of variation under which a number counts as constant. The noise level is only that precise.
_PRECISION = {"noise_level": 0.03}


def covariate_table(participants: Sequence[Any], given: Given, measured: Sequence[Mapping[str, float]]) -> pd.DataFrame:
    """Return a row for each participant and a column for each covariate, known or not. What is measured wins."""
    names = {name: covariate_name(name) for name in dict.fromkeys(chain.from_iterable(given.values()))}
    rows = [
        {names[name]: value for name, value in given.get(person, {}).items()}
        | {name: value for name, value in facts.items() if name in COVARIATES}
        for person, facts in zip(participants, measured or [{}] * len(participants), strict=True)
    ]
    return _build_table(rows, [*COVARIATES, *names.values()])


def build_screened_table(participants: Sequence[Any], given: Given) -> pd.DataFrame:
    return _build_table([given.get(person, {}) for person in participants], chain.from_iterable(given.values()))


def _build_table(rows: Sequence[Mapping[str, Any]], names: Iterable[str]) -> pd.DataFrame:
    """Return columns of floats where all known values are numbers, and of text otherwise."""
    columns = {}
    for name in dict.fromkeys(names):
        values = np.array([row.get(name) for row in rows], object)
        values[pd.isna(values)] = None
        values[values == ""] = None
        if name in ("site", "sex") or infer_dtype(values) not in _NUMERIC_TYPES:
            columns[name] = pd.Series([value if value is None else str(value) for value in values], dtype=object)
        else:
            columns[name] = values.astype(float)
    return pd.DataFrame(columns, range(len(rows)))


def is_number(column: pd.Series) -> bool:
    return pd.api.types.is_float_dtype(column)


def is_varying(column: pd.Series) -> bool:
    if not is_number(column):
        return column.nunique() > 1
    values = column.to_numpy()
    values = values[~np.isnan(values)]
    return len(values) > 1 and bool(values.std() > _PRECISION.get(str(column.name), 1e-6) * np.abs(values).mean())


def without(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    dropped = {covariate_name(name, table.columns) for name in names}
    if "coverage" in dropped:
        dropped.add("coverage_height")
    return table.drop(columns=list(dropped))
