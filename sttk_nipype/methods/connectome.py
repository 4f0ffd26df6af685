"""The baseline that the field uses: correlations between regions, under the matrix logarithm."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..errors import NotApplicable
from ..numerics.progress import map_with_progress
from ..numerics.shrinkage import ledoit_wolf
from ..scans.atlas import Atlas, cubes, read_atlas
from ..scans.coverage import coverage_grid
from ..scans.scan import Scan, Volumes
from ..settings import FeatureSettings
from .base import Arrays, Features, Parameters
from .kernel_method import KernelMethod

LEAST_COVERAGE = 0.25
SHRINKAGE = 0.5


class Connectome(KernelMethod):
    description = "correlations between region means, under the matrix logarithm"
    text = (
        "The connectome baseline (after Dadi et al., 2019) used the correlations between the means of {atlas}. Each "
        "matrix was shrunk halfway to the identity, and its logarithm entered a linear kernel."
    )
    references = (
        "Dadi K, et al. (2019). Benchmarking functional connectome-based predictive models for resting-state fMRI. "
        "NeuroImage 192, 115–134.",
    )
    uses = ("atlas",)
    rescaled = True

    def relevant(self, settings: FeatureSettings) -> dict[str, Any]:
        return {"atlas": None if settings.atlas is None else read_atlas(settings.atlas).digest}

    def describe(self, scan: Scan, volumes: Volumes | None, settings: FeatureSettings) -> Arrays:
        labels = cubes(scan.grid) if settings.atlas is None else read_atlas(settings.atlas).on(scan.grid)
        inside = labels.T[scan.mask.T]
        sizes = np.bincount(labels.ravel())
        regions = 1 + np.flatnonzero((np.bincount(inside, minlength=len(sizes)) > LEAST_COVERAGE * sizes)[1:])
        if len(regions) < 2:
            raise NotApplicable(f"fewer than two regions lie in the brain of {scan.name}; is the atlas in its space?")
        members = csr_array((np.ones(len(inside)), (inside, np.arange(len(inside)))), (len(sizes), len(inside)))
        series = scan.averages(members[regions])
        return {
            "regions": regions,
            "correlation": ledoit_wolf(series).astype(np.float32),
            "series": series.astype(np.float16),
            "volumes": scan.timeline.dropped + np.flatnonzero(scan.timeline.usable),
            "labels": Atlas(labels, scan.grid).on(coverage_grid(scan.grid)).astype(np.int16),
        }

    def without_gaps(self, run: Features, gaps: np.ndarray) -> Arrays:
        """A region goes if a quarter of it lies in the gaps."""
        labels = run.arrays["labels"]
        regions = run.arrays["regions"]
        sizes = np.bincount(labels.ravel(), minlength=regions.max() + 1)
        kept = (np.bincount(labels[gaps], minlength=len(sizes)) <= 0.25 * sizes)[regions]
        return {"regions": regions[kept], "correlation": run.arrays["correlation"][np.ix_(kept, kept)]}

    def kernels(self, a: Sequence[Features], b: Sequence[Features] | None, grid: Sequence[Parameters]) -> np.ndarray:
        regions = all_regions([*a, *(b or [])])
        rows = vectors((run.arrays for run in a), regions)
        return (rows @ (rows if b is None else vectors((run.arrays for run in b), regions)).T)[None]

    def rule(self, runs: Sequence[Features], weights: np.ndarray, parameters: Parameters) -> Arrays:
        """The decision is one weight for each pair of regions: a sum over people, and no one's own."""
        support = np.flatnonzero(weights.any(axis=1))
        used = [runs[int(index)] for index in support]
        regions = all_regions(used)
        return {
            "regions": regions,
            "weights": (vectors((run.arrays for run in used), regions).T @ weights[support]).astype(np.float32),
        }

    def scores(self, rule: Arrays, runs: Sequence[Features], parameters: Parameters) -> np.ndarray:
        if "whitener" not in rule:
            return vectors((run.arrays for run in runs), rule["regions"]) @ rule["weights"]
        # A model of format version 1 works in the tangent space at its training people's mean.
        whitener = rule["whitener"]
        identity = np.eye(len(whitener))
        own = (_placed(run.arrays["correlation"], run.arrays["regions"], rule["regions"], identity) for run in runs)
        rows = np.array([_lower(_logarithm(whitener @ matrix @ whitener)) for matrix in own])
        return (rows - rule["centre"]) / rule["scale"] @ rule["weights"]

    def machines(self, rule: Arrays) -> int:
        if 2 * len(rule["weights"]) != len(rule["regions"]) * (len(rule["regions"]) + 1):
            raise ValueError("its weights and regions do not match")
        return super().machines(rule)


def all_regions(runs: Sequence[Features]) -> np.ndarray:
    return np.unique(np.concatenate([run.arrays["regions"] for run in runs]))


def vectors(runs: Iterable[Arrays], regions: np.ndarray) -> np.ndarray:
    """Return a row for each run. A region that it lacks correlates with nothing."""

    def of_run(run: Arrays) -> np.ndarray:
        correlation = run["correlation"]
        logarithm = _logarithm((1 - SHRINKAGE) * correlation + SHRINKAGE * np.eye(len(correlation)))
        return _lower(_placed(logarithm, run["regions"], regions, np.zeros((len(regions),) * 2)))

    return np.array(map_with_progress(of_run, runs, "Connectomes"))


def _placed(matrix: np.ndarray, regions: np.ndarray, wanted: np.ndarray, default: np.ndarray) -> np.ndarray:
    _, source, target = np.intersect1d(regions, wanted, assume_unique=True, return_indices=True)
    result = default.copy()
    result[np.ix_(target, target)] = matrix[np.ix_(source, source)]
    return result


def _lower(symmetric: np.ndarray) -> np.ndarray:
    """Return the lower triangle, weighted so that inner products are those of the whole matrices."""
    return (np.sqrt(2 - np.eye(len(symmetric))) * symmetric)[np.tri(len(symmetric), dtype=bool)]


def _logarithm(symmetric: np.ndarray) -> np.ndarray:
    values, directions = np.linalg.eigh(symmetric)
    return directions * np.log(values.clip(1e-6)) @ directions.T
