"""The ways to validate: nested, leave-site-out and held-out, which estimate performance, and the paper's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..methods.base import Parameters
from ..methods.stack import KernelStack
from ..numerics.progress import map_with_progress
from ..settings import COSTS, EvaluationSettings
from .fitting import Prior, Split, fit_all
from .sample import Sample, predicted_labels
from .search import grid_scores
from .splits import UNUSED, held_out_folds, repeated_folds, site_folds

NESTED = "nested"
LEAVE_SITE_OUT = "leave-site-out"
HELD_OUT = "held-out"
EXTERNAL = "external"
PAPER = "paper"


@dataclass(frozen=True, eq=False)
class Validation:
    """One method's scores for people that it was not trained on."""

    method: str
    protocol: str
    folds: np.ndarray
    """Repeats × rows."""
    scores: np.ndarray
    """Repeats × rows × machines."""
    choices: dict[Split, Parameters]

    @property
    def name(self) -> dict[str, Any]:
        return {"method": self.method, "protocol": self.protocol, "optimistic": self.protocol == PAPER}

    @property
    def tested(self) -> np.ndarray:
        return self.folds[0] >= 0

    @property
    def inflation(self) -> float:
        return variance_factor(self.protocol, len(self.folds))


def variance_factor(protocol: str, repeats: int) -> float:
    """What cross-validation multiplies the variance of a figure by, over that of an independent test set.

    Of two people in different folds, each trains the model that scores the other. Without a signal those
    two terms are equal, which nearly doubles the variance. Repeats take out the luck of the split, but not
    that. The factor is that of a linear kernel without a signal; other cases have a smaller one.
    """
    return 1.0 if protocol in (HELD_OUT, EXTERNAL) else 1.45 + 0.4 / repeats


def protocols_of(sample: Sample, settings: EvaluationSettings) -> list[str]:
    nested = NESTED in settings.protocol
    wanted = {
        NESTED: nested,
        LEAVE_SITE_OUT: nested and sample.has_sites,
        HELD_OUT: sample.held_out.any(),
        PAPER: PAPER in settings.protocol,
    }
    return [protocol for protocol, used in wanted.items() if used]


def splits_of(sample: Sample, protocol: str, settings: EvaluationSettings) -> np.ndarray:
    if protocol == LEAVE_SITE_OUT:
        return site_folds(sample)
    if protocol == HELD_OUT:
        return held_out_folds(sample)
    repeats = settings.repeats_of(protocol, len(sample.trainable))
    return repeated_folds(sample, settings.folds, repeats, settings.random_seed)


def validate(
    stacks: Sequence[KernelStack],
    sample: Sample,
    protocol: str,
    settings: EvaluationSettings,
    *,
    folds: np.ndarray | None = None,
    prior: Prior | None = None,
    costs: Sequence[float] = COSTS,
    thinned: Callable[[Split, np.ndarray], np.ndarray] | None = None,
) -> list[Validation]:
    """Validate all methods on the same ``folds``, by default the protocol's. ``thinned`` leaves fewer to train on."""
    folds = splits_of(sample, protocol, settings) if folds is None else folds
    if protocol == PAPER:
        return [_paper(stack, sample, folds) for stack in stacks]

    def without(split: Split, train: np.ndarray, test: np.ndarray) -> dict[str, tuple[np.ndarray, Parameters]]:
        """Nothing that has seen a test fold shapes its scores."""
        train = thinned(split, train) if thinned else train
        fits = fit_all(stacks, sample, train, settings, split, prior, costs)
        return {name: (fit.scores(sample, train, test), fit.choice) for name, fit in fits.items()}

    results = _each_split(without, folds)
    names = next(iter(results.values()), [stack.method for stack in stacks])
    return [
        _gathered(name, protocol, sample, folds, {split: each[name] for split, each in results.items()})
        for name in names
    ]


def _paper(stack: KernelStack, sample: Sample, folds: np.ndarray) -> Validation:
    """Report the point of the grid that did best on the test folds, without class weights."""
    kernels = stack.kernels(sample.trainable)

    def correct(split: Split, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        scores = grid_scores(kernels, sample, train, test, balanced=False)
        return (predicted_labels(scores) == sample.target[test]).sum(axis=-1)

    totals = np.sum(list(_each_split(correct, folds).values()), axis=0)
    kernel, cost = map(int, np.unravel_index(totals.argmax(), totals.shape))

    def at_best(split: Split, train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, Parameters]:
        scores = grid_scores(kernels[kernel : kernel + 1], sample, train, test, balanced=False)
        return scores[0, cost], {**stack.parameters[kernel], "C": COSTS[cost]}

    return _gathered(stack.method, PAPER, sample, folds, _each_split(at_best, folds))


def _each_split[Result](
    work: Callable[[Split, np.ndarray, np.ndarray], Result], folds: np.ndarray
) -> dict[Split, Result]:
    def one(split: Split) -> Result:
        row = folds[split[0]]
        return work(split, np.flatnonzero((row != split[1]) & (row != UNUSED)), np.flatnonzero(row == split[1]))

    splits = [(repeat, int(fold)) for repeat, row in enumerate(folds) for fold in np.unique(row[row >= 0])]
    return dict(zip(splits, map_with_progress(one, splits, "Folds"), strict=True))


def _gathered(
    method: str, protocol: str, sample: Sample, folds: np.ndarray, results: dict[Split, tuple[np.ndarray, Parameters]]
) -> Validation:
    scores = np.full((*folds.shape, sample.machines), np.nan)
    for (repeat, fold), (tested, _) in results.items():
        # Rounded to what a table holds, so that every figure follows from predictions.tsv.
        scores[repeat, folds[repeat] == fold] = tested.round(9)
    return Validation(method, protocol, folds, scores, {split: choice for split, (_, choice) in results.items()})
