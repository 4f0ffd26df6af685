"""The baseline that sees no image. What it can predict, an image method may have learnt from the same causes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..numerics.grids import Grid
from ..numerics.winsorizing import winsorize
from ..scans.scan import Scan, Volumes
from ..settings import FeatureSettings
from .base import Arrays, Method, Parameters, People


class Covariates(Method):
    description = "the covariates alone; no image"
    text = "The confounds baseline was a linear kernel on the covariates, and saw no image."
    selectable = False

    def megabytes(self, grid: Grid, length: int) -> float:
        return 0.02

    def describe(self, scan: Scan, volumes: Volumes | None, settings: FeatureSettings) -> Arrays:
        known = {"volumes": scan.timeline.usable_count, "t_r": scan.t_r, "mean_fd": scan.timeline.mean_fd}
        return {name: np.array(value) for name, value in known.items() if value is not None}

    def summary(self, people: People, grid: Sequence[Parameters]) -> Arrays:
        """The covariates come from the tables too, so the evaluation supplies them through ``summary_of``."""
        return {}

    def fold_kernels(self, summary: Arrays, train: np.ndarray) -> np.ndarray:
        numbers = pd.DataFrame(summary["numbers"])
        training = numbers.iloc[train].apply(lambda column: winsorize(column.to_numpy()))
        # A new site's TR or coverage can lie hundreds of SDs away, where a slope means nothing.
        numbers = numbers.clip(training.min(), training.max(), axis=1)
        deviations = training.std()
        scaled = ((numbers - training.mean()) / deviations.where(deviations > 1e-6)).fillna(0)
        levels = [2.0 * (column[:, None] == np.unique(column[train])) for column in summary["categories"].T]
        vectors = np.hstack([scaled.to_numpy(float), *levels])
        vectors -= vectors[train].mean(axis=0)
        return (vectors @ vectors.T)[None] / (np.vecdot(vectors, vectors)[train].mean() or 1.0)


def summary_of(covariates: pd.DataFrame) -> Arrays:
    numbers = covariates.select_dtypes("number")
    categories = covariates.drop(columns=numbers.columns).astype(object).fillna("")
    return {"numbers": numbers.to_numpy(float), "categories": categories.to_numpy().astype(str)}
