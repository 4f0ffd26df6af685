"""The model search: every kernel of a stack with every C, judged in inner folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..numerics.ranking import auc
from ..numerics.ridge import fit_ridges
from ..numerics.svm import fit_svms
from ..settings import COSTS
from .sample import Sample
from .splits import stratified_folds


@dataclass(frozen=True, eq=False)
class Solution:
    """The point that a search chose, fitted to all of its training people."""

    kernel: int
    cost: float
    coefficients: np.ndarray
    """Training people × machines."""
    intercepts: np.ndarray
    middle: np.ndarray
    """The score halfway between the classes' means in the inner test folds.

    An SVM sets its threshold by its training people, each of whom resembles themselves. That lifts
    the scores of a small class most, so new members of it would fall short of the threshold.
    """
    spread: float
    """The SD of the scores in the inner test folds."""
    inner_folds: np.ndarray
    inner_scores: np.ndarray
    """Of each inner fold at the point that the other folds choose, since the best of a large grid is high by luck."""
    merit: float
    """The mean AUC of those scores, or minus the logarithm of their squared error."""


def fit_grid(
    kernels: np.ndarray,
    sample: Sample,
    train: np.ndarray,
    costs: Sequence[float],
    offsets: np.ndarray,
    balanced: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Return machines × kernels × costs of coefficients and of intercepts, which fit what ``offsets`` leave."""
    weights = sample.weights[train]
    if sample.numeric:
        fits = [fit_ridges(kernels, train, sample.target[train] - offsets[train, 0], weights, costs)]
    else:
        fits = []
        for positive, offset in zip(sample.sides[:, train], offsets[train].T, strict=True):
            share = weights @ positive / weights.sum()
            own = weights * 0.5 / np.where(positive, share, 1 - share) if balanced else weights
            fits.append(fit_svms(kernels, train, positive, own, costs, offsets=offset))
    coefficients, intercepts = zip(*fits, strict=True)
    return np.array(coefficients), np.array(intercepts)


def grid_scores(
    kernels: np.ndarray,
    sample: Sample,
    train: np.ndarray,
    test: np.ndarray,
    costs: Sequence[float] = COSTS,
    offsets: np.ndarray | None = None,
    balanced: bool = True,
) -> np.ndarray:
    """Fit the grid to ``train``, and return kernels × costs × test × machines."""
    offsets = np.zeros((len(sample.target), sample.machines)) if offsets is None else offsets
    coefficients, intercepts = fit_grid(kernels, sample, train, costs, offsets, balanced)
    to_training = kernels.take(test, axis=1).take(train, axis=2)
    return np.moveaxis(coefficients @ to_training.mT + intercepts[..., None], 0, -1) + offsets[test]


def search(
    kernels: np.ndarray,
    sample: Sample,
    train: np.ndarray,
    folds: int,
    rng: np.random.Generator,
    costs: Sequence[float] = COSTS,
    offsets: np.ndarray | None = None,
) -> Solution:
    """Choose a kernel and C in inner folds, by the AUC or the squared error, and fit them to all of ``train``.

    Only the targets of ``train`` are read. Ties go to the earlier kernel and the smaller C.
    """
    offsets = np.zeros((len(sample.target), sample.machines)) if offsets is None else offsets
    folds = max(1, min(folds, sample.smallest(train)))
    inner = stratified_folds(sample, train, folds, rng)
    tested = [held for held in (inner == fold for fold in range(folds)) if _can_judge(sample, train, held)]
    if not tested and len(kernels) * len(costs) > 1:
        raise InputError("choosing parameters needs at least two training scans of each class, or four in all")
    scores = [grid_scores(kernels, sample, train[~held], train[held], costs, offsets) for held in tested]
    scores = [each.reshape(-1, *each.shape[2:]) for each in scores]
    merits = np.array([_merits(each, sample, train[held]) for each, held in zip(scores, tested, strict=True)])
    best = int(merits.mean(axis=0).round(10).argmax()) if tested else 0
    inner_scores = np.zeros((len(train), sample.machines))
    merit = 0.0
    for each, held, own in zip(scores, tested, merits, strict=True):
        point = (merits.sum(axis=0) - own).round(10).argmax()
        inner_scores[held] = each[point]
        merit += own[point] / len(tested)
    middle = np.zeros(sample.machines)
    spread = 1.0
    if tested and not sample.numeric:
        middle, spread = _middle_and_spread(
            [each[best] for each in scores], [sample.sides[:, train[t]] for t in tested]
        )
    kernel, cost = divmod(best, len(costs))
    coefficients, intercepts = fit_grid(kernels[kernel : kernel + 1], sample, train, [costs[cost]], offsets)
    return Solution(
        kernel, costs[cost], coefficients[:, 0, 0].T, intercepts[:, 0, 0], middle, spread, inner, inner_scores, merit
    )


def _can_judge(sample: Sample, train: np.ndarray, held: np.ndarray) -> bool:
    """A fold of whole families may lack a class."""
    if sample.numeric:
        return not held.all()
    sides = (sample.target[rows] for rows in (train[held], train[~held]))
    return all(np.bincount(labels, minlength=len(sample.classes)).all() for labels in sides)


def _merits(scores: np.ndarray, sample: Sample, rows: np.ndarray) -> np.ndarray:
    if sample.numeric:
        errors = scores[..., 0] - sample.target[rows]
        return -np.log((errors**2).mean(axis=1) + 1e-300)
    return np.mean([auc(scores[..., machine], side) for machine, side in enumerate(sample.sides[:, rows])], axis=0)


def _middle_and_spread(scores: list[np.ndarray], sides: list[np.ndarray]) -> tuple[np.ndarray, float]:
    shares = (np.where(own, 0.5 / own.sum(axis=1)[:, None], 0.5 / (~own).sum(axis=1)[:, None]) for own in sides)
    middles = np.array([np.vecdot(fold.T, own) for fold, own in zip(scores, shares, strict=True)])
    variance = np.mean([fold.var(axis=0).mean() for fold in scores]) + middles.var(axis=0).mean()
    return middles.mean(axis=0), max(float(np.sqrt(variance)), 1e-9)
