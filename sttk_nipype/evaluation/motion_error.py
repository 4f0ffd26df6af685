"""Regression calibration for motion, which is measured with error.

Mean displacement is a proxy for what motion does to a scan. Its slope is attenuated by its reliability, so
adjusting for it leaves a part of the confounding in the estimated effect of the target. This estimates that part.
"""

from dataclasses import dataclass

import numpy as np

from .terms import orthonormal, residuals

MOTION = "motion"
RELIABILITY = 0.6
_MIN_PARTIAL_RELIABILITY = 0.4


@dataclass(frozen=True, eq=False)
class MotionError:
    slope_weights: np.ndarray
    """Their product with a measure is its slope on motion, given the target and the other covariates."""
    bias_factor: float
    """That slope times this factor is the bias of the measure's slope on the target."""
    bias_factor_variance: float

    @classmethod
    def estimate(cls, motion: np.ndarray, target: np.ndarray, nuisance: np.ndarray) -> MotionError | None:
        """``motion`` is centred, and ``nuisance`` holds the other terms. None means that no slope can be fitted."""
        basis = orthonormal(nuisance)
        target = residuals(target, basis)
        freedom = len(target) - basis.shape[1] - 1
        if freedom < 2 or target @ target < 1e-9:
            return None
        difference = motion @ target / (target @ target)
        remainder = residuals(motion, basis) - difference * target
        variance = remainder @ remainder / freedom
        if variance < 1e-9:
            return None
        # The target and the other covariates explain only true variance, so the rest is less reliable.
        reliability = np.clip(1 - (1 - RELIABILITY) * motion.var() / variance, _MIN_PARTIAL_RELIABILITY, RELIABILITY)
        excess = 1 / reliability - 1
        return cls(remainder / (remainder @ remainder), excess * difference, excess**2 * variance / (target @ target))
