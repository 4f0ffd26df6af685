"""Partial correlations of the target with every measure, and their maximum under permutation.

What the covariates leave of the target is shuffled, and freed of them again (the Smith procedure of
Winkler et al., 2014). So the measures are prepared once, and a batch of permutations is one product.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..evaluation.screening import find_unadjusted_confounds
from ..evaluation.terms import centred, orthonormal, residuals
from ..numerics.threads import thread_map
from .design import Design
from .robust_effects import compute_robust_effects

ALPHA = 0.05
PERMUTATIONS = 999
STRONGEST = 20
_BATCH = 111
_SPLITS = 5
_BLOCK_TESTS = 2048
_TIE = 1e-5  # A shuffle that repeats the labels must count, whatever the rounding.


@dataclass(frozen=True, eq=False)
class Regression:
    """One measure's weighted least squares. Noisy people weigh less, or a small, noisy class would seem to differ."""

    design: Design
    weights: np.ndarray
    basis: np.ndarray
    """Of the weighted nuisance."""
    blocks: list[np.ndarray]
    """Rows × some of the tests: the weighted residuals, at a length of 1."""
    spreads: np.ndarray
    """The length of each test's residuals before that, which turns a correlation back into the measure's unit."""

    @classmethod
    def of(cls, values: np.ndarray, design: Design) -> Regression:
        plain = orthonormal(design.nuisance).astype(np.float32)
        blocks = np.split(values, range(_BLOCK_TESTS, values.shape[1], _BLOCK_TESTS), axis=1)
        blocks = thread_map(lambda block: residuals(_within(block, design), plain), blocks)
        spreads = np.hstack([np.linalg.norm(block, axis=0) for block in blocks])
        for block in blocks:
            block[:] = _unit(block)
        weights = _weights(np.sum([np.einsum("it,it->i", block, block) for block in blocks], axis=0), plain, design)
        basis = orthonormal(weights * design.nuisance).astype(np.float32)
        for block in blocks:
            block[:] = _unit(residuals(weights * block, basis))
        return cls(design, weights, basis, blocks, spreads)

    @cached_property
    def effects(self) -> np.ndarray:
        """Contrasts × tests: the partial correlations."""
        return self._correlations(self._directions(self.design.contrasts))

    def compute_p_values(self, values: np.ndarray, maxima: np.ndarray | None) -> np.ndarray:
        """Return contrasts × tests. The effects in ``values`` that survive must also pass the robust test."""
        if maxima is None:
            return np.ones(self.effects.shape)
        p_values = corrected_p(self.effects, maxima)
        for index, scores in enumerate(self._score_rows(values, p_values).T):
            surviving = np.flatnonzero(p_values[index] <= ALPHA)
            if not len(surviving):
                continue
            # A term that the effects clearly follow can confound them, even if the target follows it only weakly.
            extended = self.design.add_terms_of(scores)
            for design in [self.design] if extended.selected == self.design.selected else [self.design, extended]:
                for tests in np.split(surviving, range(_BLOCK_TESTS, len(surviving), _BLOCK_TESTS)):
                    effects = compute_robust_effects(values[:, tests], self.weights, design, index)
                    p_values[index, tests] = np.maximum(p_values[index, tests], corrected_p(effects, maxima))
        return p_values

    def find_unadjusted_confounds(self, values: np.ndarray, p_values: np.ndarray) -> list[str]:
        """Return the covariates that could not be adjusted for, and that the surviving effects may follow."""
        scores = self._score_rows(values, p_values)[:, (p_values <= ALPHA).any(axis=1)]
        return find_unadjusted_confounds(self.design.sample, self.design.rows, scores) if scores.size else []

    def maxima(self, contrasts: np.ndarray) -> np.ndarray:
        """Return the size of each contrast's largest partial correlation."""
        directions = self._directions(contrasts).T
        return np.max(thread_map(lambda block: np.abs(directions @ block).max(axis=1), self.blocks), axis=0)

    def agreement(self, rng: np.random.Generator) -> tuple[float, float]:
        """Return how the maps of two disjoint halves correlate, and how often a half's strongest keep their sign."""
        correlations = []
        same_signs = []
        for _ in range(_SPLITS):
            first, second = map(self._effects_among, self.design.halves(rng))
            for one, other in zip(np.vstack([first, second]), np.vstack([second, first]), strict=True):
                if one.std() > 0 and other.std() > 0:
                    strongest = np.argsort(-np.abs(one))[:STRONGEST]
                    correlations.append(np.corrcoef(one, other)[0, 1])
                    same_signs.append(np.mean(one[strongest] * other[strongest] > 0))
        return (float(np.mean(correlations)), float(np.mean(same_signs))) if correlations else (np.nan, np.nan)

    def _score_rows(self, values: np.ndarray, p_values: np.ndarray) -> np.ndarray:
        """Return rows × contrasts: the sum of the measures that survive, each weighted by its effect."""
        patterns = np.where(p_values <= ALPHA, self.effects / (self.spreads + 1e-30), 0)
        return (values @ patterns.T.astype(values.dtype)).astype(float)

    def _effects_among(self, rows: np.ndarray) -> np.ndarray:
        """The covariates are fitted anew to these rows, which also undoes their fit to everyone."""
        directions = np.zeros(self.design.contrasts.shape, np.float32)
        weighted = _unit(self.weights * self.design.contrasts)
        directions[rows] = _unit(residuals(weighted[rows], orthonormal(self.basis[rows])))
        return self._correlations(directions)

    def _directions(self, contrasts: np.ndarray) -> np.ndarray:
        return _unit(residuals(_unit(self.weights * contrasts), self.basis)).astype(np.float32)

    def _correlations(self, directions: np.ndarray) -> np.ndarray:
        return np.hstack([directions.T @ block for block in self.blocks])


def null_maxima(regressions: Sequence[Regression], design: Design, rng: np.random.Generator) -> np.ndarray | None:
    """Return the sorted maxima over all tests under permutation, or None once it is certain that nothing survives."""
    largest = max(np.abs(regression.effects).max() for regression in regressions)
    maxima = np.empty(0)
    while len(maxima) < PERMUTATIONS:
        shuffles = design.shuffles(min(_BATCH, PERMUTATIONS - len(maxima)), rng)
        found = np.max([regression.maxima(shuffles) for regression in regressions], axis=0)
        maxima = np.sort(np.r_[maxima, found.reshape(-1, design.contrasts.shape[1]).max(axis=1)])
        if corrected_p(largest, maxima) > ALPHA:
            return None
    return maxima


def corrected_p(effects: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    """Return the family-wise p-values. With only some of the maxima, they are lower bounds."""
    as_large = len(maxima) - np.searchsorted(maxima, np.abs(effects) - _TIE)
    return (1 + as_large) / (1 + PERMUTATIONS)


def _within(block: np.ndarray, design: Design) -> np.ndarray:
    return centred(block, design.persons).astype(np.float32, copy=False)


def _weights(squares: np.ndarray, basis: np.ndarray, design: Design) -> np.ndarray:
    """Return a column of each row's inverse SD over all tests. A person's conditions share one, to stay centred."""
    variances = squares / (1 - (basis**2).sum(axis=1)).clip(0.05)
    if design.persons is not None:
        variances = variances - centred(variances, design.persons)
    relative = variances / (variances.mean() + 1e-30)
    return (1 / np.sqrt(relative.clip(0.25)))[:, None].astype(np.float32)


def _unit(columns: np.ndarray) -> np.ndarray:
    """A column that is only rounding error becomes 0."""
    lengths = np.linalg.norm(columns, axis=0)
    return columns / np.where(lengths > 1e-4, lengths, np.inf)
