"""Figures with 95% intervals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

Z = 1.959964
Z_POWER = 0.841621  # For a power of 80%.


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    z: float = np.nan
    """How many standard errors it lies above chance."""
    detectable: float = np.nan
    """The smallest true value whose interval lies above chance with 80% power."""

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


def effective_count(weights: np.ndarray, groups: np.ndarray) -> float:
    """Return how many independent people weighted rows are worth (Kish), if relatives are as one."""
    totals = np.bincount(groups, weights)
    return float(totals.sum() ** 2 / (totals @ totals)) if totals.any() else 0.0


def proportion(value: float, count: float, inflation: float) -> Estimate:
    """Wilson's interval."""
    if np.isnan(value):
        return UNKNOWN
    return score_interval(value, lambda truth: inflation * truth * (1 - truth) / count)


def score_interval(value: float, variance: Callable[[float], float]) -> Estimate:
    """Return the true values that ``value`` is compatible with, each judged by its own variance."""

    def excess(truth: float) -> float:
        return (value - truth) ** 2 - Z**2 * variance(truth)

    value = float(np.clip(value, 0, 1))
    inside = float(np.clip(value, 1e-9, 1 - 1e-9))
    low = brentq(excess, 0, inside) if value > 1e-9 else 0.0
    high = brentq(excess, inside, 1) if value < 1 - 1e-9 else 1.0
    null_error = np.sqrt(variance(0.5))
    critical = 0.5 + Z * null_error
    detectable = np.nan
    if critical < 1:
        detectable = brentq(lambda truth: truth - Z_POWER * np.sqrt(variance(truth)) - critical, 0.5, 1)
    return Estimate(value, low, high, (value - 0.5) / null_error, detectable)


def from_shares(value: float, shares: np.ndarray, groups: np.ndarray, inflation: float) -> Estimate:
    """Return the normal interval of a figure whose error is the sum of repeats × rows of ``shares``."""
    margin = Z * np.sqrt(inflation) * compute_standard_error(shares, groups)
    return Estimate(value, value - margin, value + margin)


def compute_standard_error(shares: np.ndarray, groups: np.ndarray) -> float:
    # The luck of the split averages out over repeats, but a person's own luck does not.
    return float(np.sqrt(np.mean([np.sum(np.bincount(groups, row) ** 2) for row in shares])))
