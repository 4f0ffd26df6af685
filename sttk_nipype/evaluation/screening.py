"""Variables that are not adjusted for, and that may explain a result."""

import numpy as np
import pandas as pd

from .adjustment import usable
from .covariates import is_varying
from .sample import Sample
from .terms import centred, compute_association_p_value, encode_main_effect

_UNADJUSTED_P = 0.2
_SCREENING_P = 0.05
_MIN_KNOWN_COUNT = 8


def find_unadjusted_confounds(sample: Sample, rows: np.ndarray, scores: np.ndarray) -> list[str]:
    """Return the covariates that are too often unknown to be adjusted for, unless the scores ignore them.

    The few known values of a class cannot show that the classes are alike, so that is not tested.
    """
    unadjusted = sample.covariates.iloc[rows].drop(columns=usable(sample, rows))
    return [
        name
        for name in unadjusted
        if unadjusted[name].notna().any()
        and not _compute_p_values(unadjusted[name], sample, rows, scores)[1] >= _UNADJUSTED_P
    ]


def screen_variables(sample: Sample, rows: np.ndarray, scores: np.ndarray) -> list[str]:
    """Return the screened variables that go with the target, and with the scores given the target, strongest first."""
    screened = sample.screened.iloc[rows]
    p_values = {name: _compute_p_values(screened[name], sample, rows, scores) for name in screened}
    of_scores = {name: p_score for name, (p_target, p_score) in p_values.items() if p_target < _SCREENING_P}
    flagged = [name for name, p_value in of_scores.items() if p_value * len(of_scores) < _SCREENING_P]
    return sorted(flagged, key=of_scores.__getitem__)


def _compute_p_values(column: pd.Series, sample: Sample, rows: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """Test a variable against the target, and against rows × outputs of ``scores`` given the target."""
    known = column.notna().to_numpy()
    if known.sum() < _MIN_KNOWN_COUNT or not is_varying(column):
        return np.nan, np.nan
    persons = None if sample.persons is None else sample.persons[rows][known]
    design = centred(encode_main_effect(column[known]), persons)
    targets = centred(sample.outcomes[:, rows].T[known], persons)
    of_targets = [compute_association_p_value(design, target) for target in targets.T]
    of_scores = [compute_association_p_value(design, score, targets) for score in centred(scores[known], persons).T]
    # Bonferroni's correction over the classes.
    return float(np.fmin.reduce(of_targets) * len(of_targets)), float(np.fmin.reduce(of_scores) * len(of_scores))
