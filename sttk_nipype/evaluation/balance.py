"""``covariates.tsv``: how each covariate goes with the target, and with the score."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ..numerics.winsorizing import find_extreme_values, winsorize
from ..settings import COVARIATES, EvaluationSettings
from .adjustment import usable
from .covariates import is_number, is_varying
from .metrics import Assessment
from .sample import Sample
from .screening import screen_variables
from .terms import centred, orthonormal


def covariates_table(
    sample: Sample, headline: Assessment | None, settings: EvaluationSettings, sources: Mapping[str, str | None]
) -> pd.DataFrame:
    tested = np.ones(len(sample.target), bool) if headline is None else headline.validation.tested
    adjusted = usable(sample, np.flatnonzero(tested))
    parts = {name: sample.target == label for label, name in enumerate(sample.classes)}
    parts = {"all participants" if "all" in parts else "all": np.ones(len(tested), bool)} | parts
    flagged = screen_variables(sample, np.flatnonzero(tested), headline.mean_scores) if headline else []
    rows = []
    for name, column in [*sample.known.items(), *sample.screened[flagged].items()]:
        status = "adjusted" if is_varying(column[tested]) else "constant"
        if name not in adjusted:
            status = "unknown" if column.isna().all() else "mostly unknown"
        if name not in sample.covariates:
            status = "dropped" if name in sample.known else "screened"
        row: dict[str, Any] = {
            "covariate": name,
            "description": COVARIATES.get(str(name), name),
            "source": "unknown" if column.isna().all() else sources.get(str(name)) or "given",
            "status": status,
            "possible_confound": name in flagged or bool(headline and name in headline.unadjusted_confounds),
            "regressed_out": name in sample.regressors,
            "missing": int(column.isna().sum()),
            **{f"summary_{part}": _summary(column[people]) for part, people in parts.items()},
        }
        if is_varying(column):
            if is_number(column):
                column = pd.Series(winsorize(column.to_numpy()))
            if sample.numeric:
                row["target_correlation"] = _relation(column, sample.outcomes.T, np.zeros(len(column)))
            else:
                row["standardised_difference"] = _largest_difference(column, sample)
            if headline is not None:
                row["score_correlation"] = _score_relation(column, headline)
        rows.append(row)
    relation = "target_correlation" if sample.numeric else "standardised_difference"
    table = pd.DataFrame(rows)
    return table.reindex(columns=list(dict.fromkeys([*table.columns, relation, "score_correlation"])))


def list_extreme_values(sample: Sample) -> pd.DataFrame:
    """``extreme_values.tsv``: each number of the target or a covariate that was winsorised."""
    numbers = {"target": sample.target} if sample.numeric else {}
    numbers |= {str(name): column.to_numpy() for name, column in sample.covariates.items() if is_number(column)}
    rows = []
    for name, values in numbers.items():
        limited = winsorize(values)
        extreme = np.flatnonzero(find_extreme_values(values))
        rows += [(sample.participants[row], name, values[row], limited[row]) for row in extreme]
    return pd.DataFrame(rows, columns=["participant_id", "variable", "given_value", "used_value"])


def _summary(column: pd.Series) -> str | None:
    """Return the mean and SD, or the count of each category."""
    if column.isna().all():
        return None
    if not is_number(column):
        return ", ".join(f"{level} {count}" for level, count in column.value_counts().sort_index().items())
    digits = int(np.clip(2 - np.floor(np.log10(column.abs().max() + 1e-9)), 0, 3))
    return f"{column.mean():.{digits}f} ± {np.nan_to_num(column.std()):.{digits}f}"


def _largest_difference(column: pd.Series, sample: Sample) -> float:
    """Return the difference of means in pooled SDs, positive class minus the other. Of several, the largest."""
    known = column.notna().to_numpy()
    values = column[known].to_frame() if is_number(column) else pd.get_dummies(column[known], dtype=float).iloc[:, ::-1]
    by_class = values.groupby(sample.target[known])
    means = by_class.mean().to_numpy()
    variances = by_class.var().fillna(0).to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        found = [
            (means[b] - means[a]) / np.sqrt((variances[a] + variances[b]) / 2)
            for a, b in combinations(range(len(means)), 2)
        ]
    flat = np.nan_to_num(np.ravel(found), posinf=np.inf, neginf=-np.inf)
    return float(flat[np.abs(flat).round(9).argmax()]) if flat.size else np.nan


def _score_relation(column: pd.Series, headline: Assessment) -> float:
    sample = headline.sample
    tested = headline.validation.tested
    scores = headline.mean_scores
    if not sample.numeric:
        return _relation(column[tested], scores, sample.target[tested])
    target = centred(sample.outcomes[0, tested], None)[:, None]
    return _relation(column[tested], scores - target @ np.linalg.pinv(target) @ scores, np.zeros(len(scores)))


def _relation(column: pd.Series, values: np.ndarray, within: np.ndarray) -> float:
    """Return the correlation within groups. For categories it is the multiple one, less what chance gives."""
    known = column.notna().to_numpy()
    if known.sum() < 3:
        return np.nan
    numbers = column[known].to_frame() if is_number(column) else pd.get_dummies(column[known], dtype=float)
    design = centred(numbers.to_numpy(float), within[known])
    values = centred(values[known], within[known])
    values = values / (np.linalg.norm(values, axis=0) + 1e-300)
    if design.shape[1] <= 2:
        found = design[:, -1] @ values / (np.linalg.norm(design[:, -1]) or np.nan)
    else:
        span = orthonormal(design)
        unexplained = (1 - ((span.T @ values) ** 2).sum(axis=0)) * len(span) / max(1, len(span) - span.shape[1])
        found = np.sqrt((1 - unexplained).clip(0))
    return float(found[np.abs(np.nan_to_num(found)).argmax()])
