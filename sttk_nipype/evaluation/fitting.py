"""The one fit. Each training fold, the saved model and the estimators all come from ``fit_all``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..methods import COHORT_ALONE, PRIOR, SELECTED, get_method
from ..methods.base import Parameters
from ..methods.stack import KernelStack
from ..settings import COSTS, EvaluationSettings
from .correction import Correction
from .ensemble import merit, method_weights, trusts_to_try
from .sample import Sample
from .search import search
from .splits import stratified_folds

SEARCHED_PEOPLE = 900

Split = tuple[int, int]
"""A repeat and a fold."""


@dataclass(frozen=True, eq=False)
class Prior:
    """What a model of another cohort makes of this one."""

    scores: np.ndarray
    """Rows × machines."""
    parameters: dict[str, Parameters]
    """Of each method that it holds."""


@dataclass(frozen=True, eq=False)
class Term:
    """A kernel against the training people, times coefficients."""

    stack: KernelStack
    point: int
    cost: float
    coefficients: np.ndarray
    kernel: np.ndarray
    """Everyone × the training people."""

    @property
    def parameters(self) -> Parameters:
        return self.stack.parameters[self.point] | {"C": self.cost}


@dataclass(frozen=True, eq=False)
class Fit:
    """A score is Σ weight · term + trust · prior + intercept, less what the regressed covariates predict of that."""

    terms: list[tuple[float, Term]]
    trust: float
    intercepts: np.ndarray
    uncorrected: np.ndarray
    """Everyone's scores, before covariates are removed."""
    choice: Parameters
    """Its row of ``folds.tsv``."""

    def correction(self, sample: Sample, train: np.ndarray) -> Correction | None:
        if sample.regressors.columns.empty:
            return None
        training = sample.winsorize(train).regressors.iloc[train]
        return Correction.of(training).fitted(training, self.uncorrected[train])

    def scores(self, sample: Sample, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        correction = self.correction(sample, train)
        scores = self.uncorrected[test]
        return correction.apply(scores, sample.regressors.iloc[test]) if correction else scores


def fit_all(
    stacks: Sequence[KernelStack],
    sample: Sample,
    train: np.ndarray,
    settings: EvaluationSettings,
    split: Split = (0, 0),
    prior: Prior | None = None,
    costs: Sequence[float] = COSTS,
) -> dict[str, Fit]:
    """Fit each method to ``train``, and their weighted mean, ``selected``. With a prior, also either part alone."""

    def fit(stack: KernelStack, start: Prior | None) -> tuple[Fit, np.ndarray, np.ndarray]:
        return _fit_method(stack, sample, train, settings.folds, seed, start, costs)

    sample = sample.winsorize(train)
    seed = [settings.random_seed, *split, 1]
    narrowed = (_narrowed(stack, sample, train, settings.folds, seed, costs) for stack in stacks)
    alone = {stack.method: fit(stack, None) for stack in narrowed}
    found = dict(alone)
    if prior and len(trusts_to_try(_corrected(prior.scores, sample, train)[train], sample, train, settings.folds)) > 1:
        for stack in (each for each in stacks if each.method in prior.parameters):
            # At the prior's own parameters the two add up to one rule, and there is less to choose.
            shared = {name: value for name, value in prior.parameters[stack.method].items() if name != "C"}
            found[stack.method] = fit(stack.where(**shared) if shared in stack.parameters else stack, prior)
    if prior and not any(each.trust for each, _, _ in found.values()):
        # A prior that counts for nothing must not dictate the parameters either.
        for method in prior.parameters.keys() & alone.keys():
            own, scores, folds = alone[method]
            found[method] = replace(own, choice=own.choice | {"trust": 0.0}), scores, folds
    fits = {method: each[0] for method, each in found.items()}
    if members := [method for method in fits if get_method(method).selectable]:
        fits[SELECTED] = _combined([found[method] for method in members], sample, train)
        if prior:
            fits[COHORT_ALONE] = _combined([alone[method] for method in members], sample, train)
            fits[PRIOR] = Fit([], 1.0, np.zeros(sample.machines), prior.scores, {})
    return fits


def _corrected(scores: np.ndarray, sample: Sample, train: np.ndarray) -> np.ndarray:
    """Return everyone's scores less what the regressed covariates predict of them among the training people."""
    if sample.regressors.columns.empty:
        return scores
    training = sample.regressors.iloc[train]
    correction = Correction.of(training)
    return scores - correction.design(sample.regressors) @ correction.fitted(training, scores[train]).slopes


def _narrowed(
    stack: KernelStack, sample: Sample, train: np.ndarray, folds: int, seed: list[int], costs: Sequence[float]
) -> KernelStack:
    """Where a grid's kernels are too large to hold, choose one of them on a part of the training people."""
    if not stack.deferred:
        return stack
    parts = -(-len(train) // SEARCHED_PEOPLE)
    rows = train[stratified_folds(sample, train, parts, np.random.default_rng(seed)) == 0]
    if sample.smallest(rows) < 2:
        return stack
    fit, _, _ = _fit_method(stack.among(rows), sample.among(rows), np.arange(len(rows)), folds, seed, None, costs)
    return stack.where(**stack.parameters[fit.terms[0][1].point])


def _fit_method(
    stack: KernelStack,
    sample: Sample,
    train: np.ndarray,
    folds: int,
    seed: list[int],
    prior: Prior | None,
    costs: Sequence[float],
) -> tuple[Fit, np.ndarray, np.ndarray]:
    """Returns the fit, and the scores and folds of the training people inside it."""
    plain = stack.kernels(train)
    kernels = plain
    start = prior.scores if prior else np.zeros((len(sample.target), sample.machines))
    offsets = _corrected(start, sample, train)
    correction = None
    if not sample.regressors.columns.empty:
        training = sample.regressors.iloc[train]
        correction = Correction.of(training)
        kernels = correction.residual_kernels(plain, sample.regressors, train)
    trusts = trusts_to_try(offsets[train], sample, train, folds) if prior else [0.0]
    tried = {t: search(kernels, sample, train, folds, np.random.default_rng(seed), costs, t * offsets) for t in trusts}
    trust = max(tried, key=lambda each: tried[each].merit)
    found = tried[trust]
    coefficients = found.coefficients / found.spread
    if correction:
        coefficients = correction.residual_coefficients(coefficients, training)
    intercepts = (found.intercepts - found.middle) / found.spread
    term = Term(stack, found.kernel, found.cost, coefficients, plain[found.kernel][:, train])
    scores = term.kernel @ coefficients + trust / found.spread * start + intercepts
    inner, _ = merit(found.inner_scores, found.inner_folds, sample, train)
    choice = term.parameters | {"inner_r" if sample.numeric else "inner_auc": inner}
    if prior:
        choice["trust"] = trust
    return Fit([(1.0, term)], trust / found.spread, intercepts, scores, choice), found.inner_scores, found.inner_folds


def _combined(members: list[tuple[Fit, np.ndarray, np.ndarray]], sample: Sample, train: np.ndarray) -> Fit:
    fits = [fit for fit, _, _ in members]
    terms = [fit.terms[0][1] for fit in fits]
    sizes = [len(term.stack.parameters) for term in terms]
    weights = method_weights([scores for _, scores, _ in members], members[0][2], sizes, sample, train)
    heaviest = int(weights.argmax())
    shares = {f"weight_{t.stack.method}": float(w) for t, w in zip(terms, weights / weights.sum(), strict=True)}
    return Fit(
        [(float(weight), term) for weight, term in zip(weights, terms, strict=True) if weight],
        float(weights @ [fit.trust for fit in fits]),
        weights @ [fit.intercepts for fit in fits],
        np.tensordot(weights, [fit.uncorrected for fit in fits], 1),
        {"chosen": terms[heaviest].stack.method, **fits[heaviest].choice, **shares},
    )
