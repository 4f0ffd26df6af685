"""A second test of the effects that survive permutation, without two assumptions that permutation makes.

Shuffling assumes that all rows vary alike, and that motion is measured exactly. Here each effect is divided by its
sandwich standard error (HC2, with the degrees of freedom of Bell and McCaffrey, 2002), once as it is and once
after regression calibration for motion. The result is the partial correlation that has the same p-value, so
that the maxima under permutation apply to it.
"""

import numpy as np
from scipy.special import stdtr, stdtrit

from ..evaluation.motion_error import MotionError
from ..evaluation.terms import centred, orthonormal, residuals
from .design import Design

_MIN_MOTION_T = 2.0  # A measure that does not follow motion is not calibrated, which would only cost power.


def compute_robust_effects(values: np.ndarray, weights: np.ndarray, design: Design, index: int) -> np.ndarray:
    """Return the size of the effect of contrast ``index`` on each column of ``values``, under the row ``weights``."""
    values = weights * centred(values.astype(float), design.persons)
    target = weights[:, 0] * design.outcomes[:, index]
    nuisance = weights * design.nuisance
    estimator = _build_slope_estimator(target, nuisance)
    effects = _compute_equivalent_correlation(estimator, values, orthonormal(np.column_stack([nuisance, target])))
    signs = np.sign(effects)
    if design.motion is None:
        return signs * effects

    motion = weights[:, 0] * design.motion
    nuisance = weights * design.nuisance_without_motion
    if error := MotionError.estimate(motion, target, nuisance):
        basis = orthonormal(np.column_stack([nuisance, motion, target]))
        estimator = _build_slope_estimator(target, np.column_stack([nuisance, motion]))
        slopes = error.slope_weights @ values
        calibrated = _compute_equivalent_correlation(
            estimator - error.bias_factor * error.slope_weights, values, basis, error.bias_factor_variance * slopes**2
        )
        follows_motion = np.abs(slopes) > _MIN_MOTION_T * np.sqrt(_compute_variance(error.slope_weights, values, basis))
        effects = np.where(follows_motion & (signs * calibrated < signs * effects), calibrated, effects)
    return (signs * effects).clip(0)


def _build_slope_estimator(target: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
    """Return the vector whose product with a measure is its least-squares slope on ``target``."""
    direction = residuals(target, orthonormal(nuisance))
    return direction / (direction @ direction + 1e-300)


def _compute_row_weights(estimator: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return estimator**2 / (1 - np.vecdot(basis, basis)).clip(1e-3)


def _compute_variance(estimator: np.ndarray, values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return _compute_row_weights(estimator, basis) @ residuals(values, basis) ** 2


def _compute_equivalent_correlation(
    estimator: np.ndarray, values: np.ndarray, basis: np.ndarray, added_variance: np.ndarray | float = 0.0
) -> np.ndarray:
    t_values = estimator @ values / np.sqrt(_compute_variance(estimator, values, basis) + added_variance + 1e-300)
    row_weights = _compute_row_weights(estimator, basis)
    spread = row_weights**2 @ (1 - 2 * np.vecdot(basis, basis)) + np.sum((basis.T * row_weights @ basis) ** 2)
    p_values = stdtr((estimator @ estimator) ** 2 / spread, -np.abs(t_values)).clip(1e-30)
    freedom = max(1, len(basis) - basis.shape[1])
    equivalent = -stdtrit(freedom, p_values)
    return np.sign(t_values) * equivalent / np.sqrt(equivalent**2 + freedom)
