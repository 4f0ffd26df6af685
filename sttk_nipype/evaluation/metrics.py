"""A row of ``metrics.tsv``: the plain and the adjusted figures of one validation, and their verdict."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from ..methods import CONFOUNDS
from .adjustment import Adjustment
from .areas import Area, mean_auc
from .correlations import correlation, errors
from .intervals import UNKNOWN, effective_count, proportion
from .protocols import LEAVE_SITE_OUT, NESTED, PAPER, Validation
from .sample import Sample, predicted_labels
from .screening import find_unadjusted_confounds
from .verdict import NO_OVERLAP, decide_verdict, depends_on_split, find_doubt, is_above_chance

LEAST_EFFECTIVE = 10


@dataclass(frozen=True, eq=False)
class Assessment:
    validation: Validation
    sample: Sample
    adjustment: Adjustment

    @classmethod
    def of(cls, validation: Validation, sample: Sample) -> Assessment:
        return cls(validation, sample, Adjustment.of(sample, validation.tested))

    @property
    def figure(self) -> str:
        return "r" if self.sample.numeric else "auc"

    @cached_property
    def plain(self) -> Area:
        return self._measured(self._strata)[0]

    @cached_property
    def adjusted(self) -> tuple[Area, float]:
        """The figure among people who are alike in their covariates, and how many people that is worth."""
        return self._measured(self._strata, self.adjustment)

    @cached_property
    def calibrated(self) -> Area:
        """The adjusted figure after allowing for the error in motion, if that lowers it."""
        adjusted = self.adjusted[0]
        if np.isnan(adjusted.estimate.value):
            return adjusted
        outcomes = self.sample.outcomes
        mean_scores = self.validation.scores.mean(axis=0).T
        biases = np.clip([*map(self.adjustment.estimate_motion_bias, outcomes, mean_scores, strict=True)], 0, None)
        if not biases.any():
            return adjusted
        validation = replace(self.validation, scores=self.validation.scores - biases * outcomes.T)
        return replace(self, validation=validation).adjusted[0]

    @cached_property
    def unadjusted_confounds(self) -> list[str]:
        return find_unadjusted_confounds(self.sample, self.adjustment.rows, self.mean_scores)

    @property
    def mean_scores(self) -> np.ndarray:
        """The tested rows × outputs, averaged over the repeats."""
        return self.validation.scores[:, self.validation.tested].mean(axis=0)

    def adjust_for(self, names: list[str]) -> Area:
        """Return the figure that is adjusted for these covariates only."""
        return self._measured(self._strata, replace(self.adjustment, terms=self.adjustment.terms.restrict(names)))[0]

    def row(self) -> dict[str, Any]:
        validation = self.validation
        row = self.figures(validation.tested)
        if self.sample.has_sites and validation.tested.any():
            within = self._measured(self._within_sites, by_pairs=True)[0]
            row |= within.estimate.columns(f"{self.figure}_within_site")
        if validation.protocol == PAPER:  # An interval around a figure picked for being highest would mislead.
            return {name: value for name, value in row.items() if not name.endswith(("_low", "_high"))}
        row |= self.get_adjusted_columns()
        if validation.protocol == LEAVE_SITE_OUT and len(self.sample.classes) == 2 and row["auc"] > 0.55:
            row["threshold_holds"] = _threshold_holds(row)
        return row

    def get_adjusted_columns(self) -> dict[str, Any]:
        # The baseline of covariates is adjusted for all that it sees, so a verdict on it would mean nothing.
        has_verdict = self.validation.method != CONFOUNDS
        if not self.validation.tested.any():
            return {"verdict": NO_OVERLAP if has_verdict else None}
        area, effective = self.adjusted
        columns: dict[str, Any] = area.estimate.columns(f"{self.figure}_adjusted") | {"effective_n": effective}
        if not has_verdict:
            return columns | {"verdict": None}
        verdict = decide_verdict(self)
        columns |= {"verdict": verdict.text, "doubt": verdict.doubt}
        columns[f"{self.figure}_detectable"] = area.estimate.detectable
        if self.validation.protocol == NESTED and verdict.text != NO_OVERLAP:
            columns["depends_on_split"] = depends_on_split(self.calibrated, self.chance)
        return columns

    def count_people(self, mask: np.ndarray) -> int:
        return int(mask.sum()) if self.sample.persons is None else len(np.unique(self.sample.persons[mask]))

    def figures(self, people: np.ndarray) -> dict[str, Any]:
        """Return the plain figures among some of the people who were tested."""
        rows = np.flatnonzero(people)
        if not len(rows):
            return {"n": 0, **UNKNOWN.columns(self.figure)}
        area = self.plain
        if not np.array_equal(people, self.validation.tested):
            area = self._measured(np.where(people, self._strata, -1), by_pairs=True)[0]
        row = {"n": self.count_people(people), **area.estimate.columns(self.figure)}
        if self.sample.numeric:
            return row | errors(self.validation.scores, self.sample, rows, self.validation.inflation)
        return row | self._accuracies(rows)

    @property
    def chance(self) -> float:
        return 0.0 if self.sample.numeric else 0.5

    def is_better(self) -> bool:
        return is_above_chance(self) and not find_doubt(self)

    def _measured(
        self, strata: np.ndarray, adjustment: Adjustment | None = None, by_pairs: bool = False
    ) -> tuple[Area, float]:
        sample = self.sample
        scores = self.validation.scores
        inflation = self.validation.inflation
        by_pairs = by_pairs or self.validation.protocol == LEAVE_SITE_OUT
        if sample.numeric:
            area, effective = correlation(scores, sample, strata, inflation, adjustment)
        elif adjustment is None:
            return mean_auc(scores, sample, strata, inflation, by_pairs=by_pairs), np.nan
        else:
            means = scores.mean(axis=0).T
            weights = np.array([adjustment.weights(side, own) for side, own in zip(sample.sides, means, strict=True)])
            area = mean_auc(scores, sample, strata, inflation, weights, by_pairs)
            effective = min(self._effective(own, side) for own, side in zip(weights, sample.sides, strict=True))
        whole = effective_count(self.validation.tested * 1.0, sample.groups)
        if adjustment and effective < min(LEAST_EFFECTIVE, 0.4 * whole):
            return Area(UNKNOWN, area.shares), effective
        return area, effective

    def _effective(self, weights: np.ndarray, positive: np.ndarray) -> float:
        """Return the size of an unweighted cohort, with these shares of classes, whose AUC would be as precise."""
        tested = self.validation.tested
        groups = self.sample.groups
        weighted = [effective_count(weights * side, groups) for side in (positive, ~positive)]
        # Among the rest, every class must keep some weight, or two classes would never be compared.
        if not all(weighted) or set(self.sample.target[weights > 0]) != set(self.sample.target[tested]):
            return 0.0
        plain = [effective_count(1.0 * (tested & side), groups) for side in (positive, ~positive)]
        return effective_count(1.0 * tested, groups) * sum(1 / n for n in plain) / sum(1 / n for n in weighted)

    def _accuracies(self, rows: np.ndarray) -> dict[str, float]:
        classes = self.sample.classes
        labels = self.sample.target[rows]
        inflation = self.validation.inflation
        correct = predicted_labels(self.validation.scores[:, rows]) == labels
        members = [labels == label for label in range(len(classes))]
        recalls = np.array([correct[:, own].mean() if own.any() else np.nan for own in members])
        counts = np.array([effective_count(1.0 * own, self.sample.groups[rows]) or np.nan for own in members])
        row = {"accuracy": correct.mean()}
        row |= proportion(recalls.mean(), len(counts) ** 2 / (1 / counts).sum(), inflation).columns("balanced_accuracy")
        names = ["specificity", "sensitivity"] if len(classes) == 2 else [f"recall_{name}" for name in classes]
        for name, recall, count in zip(names, recalls, counts, strict=True):
            row |= proportion(recall, count, inflation).columns(name)
        return row | {"accuracy_sd": correct.mean(axis=1).std(ddof=1) if len(correct) > 1 else np.nan}

    @cached_property
    def _strata(self) -> np.ndarray:
        """The groups within which people are compared."""
        if self.sample.persons is not None:
            return np.where(self.validation.folds < 0, -1, self.sample.persons)
        return self._within_sites if self.validation.protocol == LEAVE_SITE_OUT else self.validation.folds

    @cached_property
    def _within_sites(self) -> np.ndarray:
        if self.sample.persons is not None:
            return self._strata
        folds = self.validation.folds
        return np.where(folds < 0, -1, folds * len(self.sample.site_names) + self.sample.sites)


def _threshold_holds(row: dict[str, Any]) -> bool:
    """Whether the classes are predicted at least half as well, above chance, as a good threshold would."""
    reachable = ndtr(ndtri(min(row["auc"], 0.999)) / np.sqrt(2))
    return bool(row["balanced_accuracy"] - 0.5 >= (reachable - 0.5) / 2)
