"""Comparing people who are alike in their covariates. Nothing here touches a prediction.

Classes get overlap weights (Li, Morgan and Zaslavsky, 2018): with p the chance of being a patient
given the covariates, a patient weighs 1 − p and a control p. That makes the classes' means equal in
every term that is fitted without a penalty. Those are the terms that the class clearly depends on,
and the part of the score that the covariates predict. All other covariates enter with a penalty, so
that many irrelevant ones do not use up a small cohort. A number gets a partial correlation on the same terms.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..numerics.winsorizing import winsorize
from .covariates import is_number
from .motion_error import MOTION, MotionError
from .sample import Sample
from .terms import Terms, centred, compute_normal_scores, encode_main_effect

_FREE = 1e-2  # Just enough of a penalty for a finite fit where the classes do not overlap.
_PENALTY = 8.0
_LEAST_WEIGHT = 0.04  # Of the weight that a person would have without covariates.


@dataclass(frozen=True, eq=False)
class Adjustment:
    """For the ``rows`` of a sample that were tested."""

    rows: np.ndarray
    terms: Terms
    persons: np.ndarray | None
    motion: np.ndarray | None
    """If it is adjusted for: its centred normal scores, because it is skewed."""

    @classmethod
    def of(cls, sample: Sample, tested: np.ndarray) -> Adjustment:
        rows = np.flatnonzero(tested)
        covariates = sample.covariates.iloc[rows]
        persons = None if sample.persons is None else sample.persons[rows]
        terms = Terms.of(covariates[usable(sample, rows)], persons)
        motion = None
        if MOTION in terms.blocks and is_number(covariates[MOTION]):
            motion = centred(compute_normal_scores(encode_main_effect(covariates[MOTION])[:, 0]), persons)
        return cls(rows, terms, persons, motion)

    def weights(self, positive: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return a weight for every row of the sample. Without covariates, those of the tested rows are 1."""
        outcome = positive[self.rows].astype(float)
        complete = self.terms.complete_rows(outcome)
        weights = np.zeros(len(positive))
        if len(np.unique(outcome[complete])) < 2:
            return weights
        chosen = self.terms.columns[:, self.terms.select(outcome, complete)]
        free = np.hstack([chosen, self._predicted(self._prepare_scores(scores), outcome, complete)])
        outcome = outcome[complete]
        chances = _logistic(*self._design(free, complete), outcome)
        relative = np.abs(outcome - chances) / np.abs(outcome - outcome.mean())
        relative[relative < _LEAST_WEIGHT] = 0
        # A person's two conditions have mirrored terms, so their pair is to weigh as one of them does.
        weights[self.rows[complete]] = relative if self.persons is None else np.sqrt(relative)
        return weights

    def residuals(self, target: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """Return what the covariates leave of a target and of repeats × scores, its rows, and the parameters spent."""
        outcome = target[self.rows]
        complete = self.terms.complete_rows(outcome)
        mean_score = scores[:, self.rows].mean(axis=0)
        chosen = {*self.terms.select(outcome, complete), *self.terms.select(mean_score, complete)}
        design, penalties = self._design(self.terms.columns[:, sorted(chosen)], complete)
        projection = np.linalg.solve(design.T @ design + np.diag(penalties), design.T)
        values = np.vstack([outcome, scores[:, self.rows]])[:, complete].T
        values = values - values.mean(axis=0)
        left = (values - design @ (projection @ values)).T
        return left[0], left[1:], self.rows[complete], float(np.vdot(design.T, projection)) - 1

    def estimate_motion_bias(self, target: np.ndarray, scores: np.ndarray) -> float:
        """Return the slope of ``scores`` on ``target`` that the error in motion leaves after adjustment."""
        if self.motion is None:
            return 0.0
        outcome = centred(target[self.rows], self.persons)
        scores = self._prepare_scores(scores)
        rows = self.terms.complete_rows(target[self.rows])
        selected = self.terms.select(scores, rows, given=outcome)
        nuisance = np.column_stack([np.ones(len(outcome)), self.get_terms_without_motion(selected)])
        error = MotionError.estimate(self.motion[rows], outcome[rows], nuisance[rows])
        return float(error.bias_factor * error.slope_weights @ scores[rows]) if error else 0.0

    def get_terms_without_motion(self, selected: list[int]) -> np.ndarray:
        return self.terms.columns[:, [index for index in selected if MOTION not in self.terms.sources[index]]]

    def _prepare_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return the scores of ``rows``, winsorised and centred as the terms are."""
        return centred(winsorize(scores[self.rows]), self.persons)

    def _design(self, free: np.ndarray, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        mains = self.terms.mains
        design = np.hstack([np.ones((len(mains), 1)), free, mains])[rows]
        return design, np.r_[1e-9, np.full(free.shape[1], _FREE), _PENALTY / self.terms.shares]

    def _predicted(self, scores: np.ndarray, outcome: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return, as one column, what the covariates predict of the score within the classes; or no column."""
        chosen = self.terms.select(scores, rows, given=outcome) if scores[rows].std() > 1e-9 else []
        if not chosen:
            return np.empty((len(scores), 0))
        design, penalties = self._design(np.column_stack([outcome, self.terms.columns[:, chosen]]), slice(None))
        slopes = np.linalg.solve(design[rows].T @ design[rows] + np.diag(penalties), design[rows].T @ scores[rows])
        predicted = design[:, 2:] @ slopes[2:]
        return ((predicted - predicted[rows].mean()) / (predicted[rows].std() + 1e-12))[:, None]


def usable(sample: Sample, rows: np.ndarray) -> list[str]:
    """Return the covariates that are known for at least half of each class."""
    known = sample.covariates.notna().to_numpy()[rows]
    classes = np.zeros(len(rows)) if sample.numeric else sample.target[rows]
    is_usable = np.ones(known.shape[1], bool)
    for label in np.unique(classes):
        is_usable &= known[classes == label].mean(axis=0) >= 0.5
    return list(map(str, sample.covariates.columns[is_usable]))


def _logistic(design: np.ndarray, penalties: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """Return the fitted chances. Permutations call this thousands of times, so it is Newton's method and no more."""
    slopes = np.zeros(design.shape[1])
    for _ in range(100):
        chances = expit(design @ slopes)
        curvature = design.T * (chances * (1 - chances)) @ design + np.diag(penalties)
        step = np.linalg.solve(curvature, design.T @ (outcome - chances) - penalties * slopes)
        change = np.abs(design @ step).max()
        slopes += step * min(1, 4 / (change + 1e-30))
        if change < 1e-7:
            break
    return expit(design @ slopes)
