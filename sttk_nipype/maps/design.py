"""Who is compared, what the comparison is adjusted for, and how the labels may be shuffled."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import islice

import numpy as np

from ..errors import NotApplicable
from ..evaluation.adjustment import Adjustment
from ..evaluation.sample import Sample
from ..evaluation.splits import generate_permutations, stratified_folds
from ..evaluation.terms import Terms, centred, orthonormal, residuals
from ..settings import COVARIATES

LEAST_PEOPLE = 16
_LEAST_EFFECTIVE = 8
_PEOPLE_PER_TERM = 4


@dataclass(frozen=True, eq=False)
class Design:
    """The linear model of every test. In a paired design its columns hold only what differs within a person."""

    sample: Sample
    adjustment: Adjustment
    complete: np.ndarray
    """The rows of ``adjustment`` that can be compared."""
    selected: list[int]
    """The indices of the terms in the model."""

    @classmethod
    def of(cls, sample: Sample) -> Design:
        """Raise ``NotApplicable`` with the reason where the sample allows no test."""
        adjustment = Adjustment.of(sample, ~sample.held_out)
        outcomes = sample.among(adjustment.rows).outcomes
        complete = reduce(np.intersect1d, map(adjustment.terms.complete_rows, outcomes))
        if len(complete) < LEAST_PEOPLE:
            unit = "participants" if sample.persons is None else "conditions of participants"
            raise NotApplicable(f"a map needs {LEAST_PEOPLE} {unit} who can be compared, and there are {len(complete)}")
        persons = None if adjustment.persons is None else adjustment.persons[complete]
        selected = _chosen_terms(adjustment.terms, centred(outcomes.T, adjustment.persons), complete, persons)
        design = cls(sample, adjustment, complete, selected)
        if len(complete) * design.contrasts.var(axis=0).max() < _LEAST_EFFECTIVE:
            raise NotApplicable("the covariates predict the target so well that too few participants can be compared")
        return design

    @cached_property
    def rows(self) -> np.ndarray:
        return self.adjustment.rows[self.complete]

    @cached_property
    def outcomes(self) -> np.ndarray:
        """Rows × contrasts: the number, or being in a class, standardised."""
        outcomes = centred(self.sample.among(self.adjustment.rows).outcomes.T[self.complete], self.persons)
        return outcomes / (outcomes.std(axis=0) + 1e-300)

    @cached_property
    def contrasts(self) -> np.ndarray:
        """The residuals of ``outcomes`` on ``nuisance``."""
        return residuals(self.outcomes, orthonormal(self.nuisance))

    @cached_property
    def nuisance(self) -> np.ndarray:
        return self._build_nuisance(self.adjustment.terms.columns[:, self.selected])

    @property
    def nuisance_without_motion(self) -> np.ndarray:
        return self._build_nuisance(self.adjustment.get_terms_without_motion(self.selected))

    @property
    def motion(self) -> np.ndarray | None:
        motion = self.adjustment.motion
        return None if motion is None else centred(motion[self.complete], self.persons)

    @property
    def covariates(self) -> list[str]:
        return self.adjustment.terms.names

    @property
    def persons(self) -> np.ndarray | None:
        return None if self.sample.persons is None else self.sample.persons[self.rows]

    @property
    def classes(self) -> list[str]:
        """The class that each contrast sets against the others. A number's contrast has no name."""
        return self.sample.classes[-self.sample.machines :] or [""]

    def shuffles(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return rows × (count · contrasts), shuffled within site, with families and persons kept whole."""
        sample = self.sample.among(self.rows)
        # A site that is not adjusted for must not restrict the shuffles either, or they would keep its effect.
        strata = sample.sites if "site" in self.covariates else np.zeros(len(self.rows), int)
        return np.hstack([self.contrasts[order] for order in islice(generate_permutations(sample, strata, rng), count)])

    def add_terms_of(self, scores: np.ndarray) -> Design:
        """Add the terms that the rows' ``scores`` depend on."""
        padded = np.zeros(len(self.adjustment.rows))
        padded[self.complete] = centred(scores, self.persons)
        return replace(self, selected=sorted({*self.selected, *self.adjustment.terms.select(padded, self.complete)}))

    def halves(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Return two masks of the rows that share no family, and are alike in class and site."""
        first = stratified_folds(self.sample, self.rows, 2, rng) == 0
        return [first, ~first]

    def _build_nuisance(self, columns: np.ndarray) -> np.ndarray:
        nuisance = centred(columns[self.complete], self.persons)
        return nuisance if self.persons is not None else np.column_stack([np.ones(len(nuisance)), nuisance])


def _chosen_terms(terms: Terms, outcomes: np.ndarray, rows: np.ndarray, persons: np.ndarray | None) -> list[int]:
    """Return the terms that an outcome depends on, and all or the standard main effects if there are enough rows."""
    if persons is not None:
        # One row of each person follows from their others, and would count as further evidence.
        own = [np.flatnonzero(persons == person) for person in np.unique(persons)]
        rows = np.delete(rows, [each[number % len(each)] for number, each in enumerate(own)])
    if not len(rows):
        return []
    chosen = {term for outcome in outcomes.T for term in terms.select(outcome, rows)}
    mains = range(terms.mains.shape[1])
    for candidates in (mains, [index for index in mains if terms.sources[index][0] in COVARIATES]):
        if len(candidates) * _PEOPLE_PER_TERM <= len(rows):
            chosen.update(candidates)
    return sorted(chosen)
