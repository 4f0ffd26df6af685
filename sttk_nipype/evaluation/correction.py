"""Removing covariates from the features, fitted to the training people.

The features themselves are never needed. With Z the covariates and R = I − Z·pinv(Z[train]), their
kernel becomes R·K·Rᵀ, and a score loses the part that Z predicts of the training people's scores.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .covariates import is_number
from .sample import PERSON

# A new site is centred on its own scans, if it has so many. A smaller one counts as the average site.
LEAST_TO_CENTRE = 5


@dataclass(frozen=True, eq=False)
class Correction:
    levels: dict[str, list[str] | None]
    """Each covariate's categories among the training people, or None for a number."""
    means: np.ndarray
    slopes: np.ndarray
    """Columns of Z × machines."""
    centre: np.ndarray
    """The training people's mean score. What a model inherits from its prior has none, and centres no site."""

    @classmethod
    def of(cls, training: pd.DataFrame) -> Correction:
        """Return the encoding of these covariates, which corrects nothing until it is ``fitted``."""
        levels = {str(name): None if is_number(c) else sorted(set(c.dropna())) for name, c in training.items()}
        means = pd.DataFrame(_encoded(training, levels)).mean().fillna(0).to_numpy(float)
        return cls(levels, means, np.zeros((len(means), 1)), np.zeros(1))

    def design(self, covariates: pd.DataFrame) -> np.ndarray:
        """Return Z. A missing value and a new category stand at the training mean."""
        return np.nan_to_num(_encoded(covariates, self.levels) - self.means)

    def fitted(self, training: pd.DataFrame, scores: np.ndarray) -> Correction:
        return replace(self, slopes=_inverse(self.design(training)) @ scores, centre=scores.mean(axis=0))

    def residual_kernels(self, kernels: np.ndarray, covariates: pd.DataFrame, train: np.ndarray) -> np.ndarray:
        design = self.design(covariates)
        inverse = _inverse(design[train])
        half = kernels - design @ (inverse @ kernels[:, train])
        return half - half[:, :, train] @ inverse.T @ design.T

    def residual_coefficients(self, coefficients: np.ndarray, training: pd.DataFrame) -> np.ndarray:
        """Return the coefficients that act on the plain kernel as these act on the residual one."""
        design = self.design(training)
        return coefficients - _inverse(design).T @ (design.T @ coefficients)

    def apply(self, scores: np.ndarray, covariates: pd.DataFrame) -> np.ndarray:
        scores = scores - self.design(covariates) @ self.slopes
        for name in ("site", PERSON):
            if name in self.levels and self.centre.size:
                new = covariates[name].where(~covariates[name].isin(self.levels[name]))
                for rows in new.groupby(new.to_numpy()).indices.values():
                    if len(rows) >= (2 if name == PERSON else LEAST_TO_CENTRE):
                        scores[rows] += self.centre - scores[rows].mean(axis=0)
        return scores

    def without_persons(self) -> Correction:
        """Forget who trained a paired design. Its new people are centred on their own scans."""
        kept = len(self.means) - len(self.levels.get(PERSON) or [])
        levels = {name: [] if name == PERSON else own for name, own in self.levels.items()}
        return replace(self, levels=levels, means=self.means[:kept], slopes=self.slopes[:kept])


def _encoded(covariates: pd.DataFrame, levels: dict[str, list[str] | None]) -> np.ndarray:
    columns = [np.empty((len(covariates), 0))]
    for name, own in levels.items():
        if own is None:
            columns.append(pd.to_numeric(covariates[name], errors="coerce").to_numpy(float)[:, None])
        else:
            indicators = covariates[name].to_numpy(object)[:, None] == np.array(own, object)
            columns.append(np.where(indicators.any(axis=1, keepdims=True), indicators, np.nan))
    return np.hstack(columns)


def _inverse(design: np.ndarray) -> np.ndarray:
    """The pseudo-inverse, whatever the units of the columns. A constant column is left out."""
    norms = np.linalg.norm(design, axis=0)
    norms = np.where(norms > 1e-6, norms, np.inf)
    return np.linalg.pinv(design / norms, rcond=1e-8) / norms[:, None]
