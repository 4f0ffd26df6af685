"""The figures of a numeric target: r, R² and the mean absolute error."""

import numpy as np

from ..numerics.winsorizing import winsorize
from .adjustment import Adjustment
from .areas import Area
from .intervals import UNKNOWN, Z_POWER, Estimate, Z, effective_count, from_shares
from .sample import Sample
from .terms import centred


def correlation(
    scores: np.ndarray, sample: Sample, strata: np.ndarray, inflation: float, adjustment: Adjustment | None = None
) -> tuple[Area, float]:
    """Return r, or with an ``adjustment`` the partial r, and the number of people that it is worth.

    Each fold's predictions lean towards the other folds' mean, so both sides are centred within strata.
    """
    rows = np.flatnonzero(strata[0] >= 0)
    shares = np.zeros(strata.shape)
    predicted = np.zeros(strata.shape)
    if len(rows) < 4:
        return Area(UNKNOWN, shares), 0.0
    for own, row, stratum in zip(predicted, scores[..., 0], strata, strict=True):
        own[rows] = centred(winsorize(row[rows]), stratum[rows])
    spent = 0.0
    target = sample.outcomes[0, rows]
    total = target.var()
    if adjustment:
        target, predicted, rows, spent = adjustment.residuals(sample.outcomes[0], predicted)
    else:
        predicted = predicted[:, rows]
    count = effective_count(np.ones(len(rows)), sample.groups[rows]) * (1 - spent / len(rows))
    freedom = count - len(np.unique(strata[0, rows])) * count / len(rows) - 2
    if freedom < 1 or target.var() <= 0.02 * total:
        return Area(UNKNOWN, shares), 0.0
    values = []
    for repeat, (own, stratum) in enumerate(zip(predicted, strata[:, rows], strict=True)):
        x = _unit(own)
        y = _unit(centred(target, stratum))
        values.append(x @ y)
        shares[repeat, rows] = x * y - values[-1] * (x**2 + y**2) / 2
    value = float(np.clip(np.mean(values), -1 + 1e-12, 1 - 1e-12))
    # Where the scores vary more among some people than among others, Fisher's variance is too small.
    robust = np.mean([np.sum(np.bincount(sample.groups, row) ** 2) for row in shares]) / (1 - value**2) ** 2
    error = np.sqrt(inflation * max(1 / freedom, robust))
    low, high = np.tanh(np.arctanh(value) + np.array([-Z, Z]) * error)
    estimate = Estimate(value, low, high, np.arctanh(value) / error, np.tanh((Z + Z_POWER) * error))
    return Area(estimate, shares, np.array(values)), count


def errors(scores: np.ndarray, sample: Sample, rows: np.ndarray, inflation: float) -> dict[str, float]:
    """Return the columns of R² and of the mean absolute error, each averaged over the repeats."""
    target = sample.target[rows]
    misses = scores[:, rows, 0] - target
    groups = sample.groups[rows]
    # Both are ratios or means of positive numbers, whose logarithms are nearer to normal.
    sizes = np.abs(misses) + 1e-300
    mae = np.exp(from_shares(np.log(sizes.mean()), (sizes / sizes.mean() - 1) / len(rows), groups, inflation)[:3])
    columns = Estimate(*mae).columns("mae")
    if target.var() == 0:
        return UNKNOWN.columns("r2") | columns
    squares = misses**2 + 1e-300
    shares = (squares / squares.mean() - (target - target.mean()) ** 2 / target.var()) / len(rows)
    value, high, low = 1 - np.exp(from_shares(np.log(squares.mean() / target.var()), shares, groups, inflation)[:3])
    return Estimate(value, low, high).columns("r2") | columns


def _unit(values: np.ndarray) -> np.ndarray:
    return values / (np.linalg.norm(values) or 1)
