"""The AUC within strata, such as folds, with weights, an interval, and each person's share in it."""

from dataclasses import dataclass, field

import numpy as np

from .intervals import UNKNOWN, Estimate, effective_count, from_shares, score_interval
from .sample import Sample


@dataclass(frozen=True, eq=False)
class Area:
    estimate: Estimate
    shares: np.ndarray
    """Repeats × rows: what each row adds to the error of the estimate (DeLong)."""
    by_repeat: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The value in each split into folds."""


def mean_auc(
    scores: np.ndarray,
    sample: Sample,
    strata: np.ndarray,
    inflation: float,
    weights: np.ndarray | None = None,
    by_pairs: bool = False,
) -> Area:
    """Average the AUC within each stratum over strata, repeats and classes. ``weights`` is machines × rows.

    Scores of different folds' models are on different scales, so they are never pooled. A stratum
    counts by its people's mean weights or, ``by_pairs``, by their sums. One of a single class has no AUC.
    """
    weights = np.ones(sample.sides.shape) if weights is None else weights
    shares = np.zeros(strata.shape)
    areas = []
    repeats = []
    spreads = []
    for machine, (positive, weight) in enumerate(zip(sample.sides, weights, strict=True)):
        for repeat, row in enumerate(strata):
            counted = (row >= 0) & (weight > 0)
            kinds = np.intersect1d(row[counted & positive], row[counted & ~positive])
            cells = [
                (np.flatnonzero(own & positive), np.flatnonzero(own & ~positive))
                for own in (counted & (row == kind) for kind in kinds)
            ]
            if not cells:
                continue
            sizes = np.array([weight[a].sum() * weight[b].sum() for a, b in cells])
            if not by_pairs:
                sizes /= [np.sum(positive[row == kind]) * np.sum(~positive[row == kind]) for kind in kinds]
            sizes /= sizes.sum()
            column = scores[repeat, :, machine]
            placed = [_placements(column[a], column[b], weight[a], weight[b]) for a, b in cells]
            area = sum(
                size * np.average(own[0], weights=weight[a])
                for size, own, (a, _) in zip(sizes, placed, cells, strict=True)
            )
            for size, own, cell in zip(sizes, placed, cells, strict=True):
                for side, placements in zip(cell, own, strict=True):
                    shares[repeat, side] += size * (placements - area) * weight[side] / weight[side].sum()
                spreads.append((size, *(effective_count(weight[side], sample.groups[side]) for side in cell)))
            areas.append(area)
            repeats.append(repeat)
    if not areas:
        return Area(UNKNOWN, shares)
    sizes, positives, negatives = np.array(spreads).T
    independent = len(sample.classes) - 1  # K classes give K − 1 independent contrasts; repeats give none.
    related = 1.0 if sample.persons is None else _relatedness(sample.persons, sample.groups)

    def variance(truth: float) -> float:
        # Hanley and McNeil's variance, in Newcombe's symmetric form.
        shape = (1 - truth) / (2 - truth) + truth / (1 + truth)
        within = truth * (1 - truth) * (1 + ((positives + negatives) / 2 - 1) * shape) / (positives * negatives)
        return inflation * related * sizes**2 @ within / len(areas) / independent

    by_repeat = np.array([np.mean(areas, where=np.equal(repeats, repeat)) for repeat in set(repeats)])
    return Area(score_interval(float(np.mean(areas)), variance), shares * len(strata) / len(areas), by_repeat)


def difference(first: Area, second: Area, groups: np.ndarray, inflation: float, limit: float = 1) -> Estimate:
    """Return how much higher the first figure is, for the same people. It can be no more than ``limit``."""
    value = first.estimate.value - second.estimate.value
    found = from_shares(value, first.shares - second.shares, groups, inflation)
    return Estimate(value, np.maximum(found.low, -limit), np.minimum(found.high, limit))


def _relatedness(persons: np.ndarray, groups: np.ndarray) -> float:
    """Return how many persons are worth one, where each is a stratum and some are relatives."""
    firsts = np.unique(persons, return_index=True)[1]
    return len(firsts) / effective_count(np.ones(len(firsts)), groups[firsts])


def _placements(
    positives: np.ndarray, negatives: np.ndarray, of_positives: np.ndarray, of_negatives: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each person the weighted share of the other class that they are ranked rightly against."""
    right = (1 + np.sign(positives[:, None] - negatives)) / 2
    return right @ of_negatives / of_negatives.sum(), of_positives @ right / of_positives.sum()
