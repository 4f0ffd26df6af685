"""STTK: shifted CP of the extracted volumes, compared by the tensor kernel."""

from collections.abc import Sequence
from itertools import groupby
from typing import ClassVar

import numpy as np

from ..errors import InputError
from ..numerics.boxes import Box
from ..numerics.cp import MAX_DELAY, MAX_SWEEPS, ShiftedCP, nearest_rank_one, shifted_cp_ranks
from ..numerics.grids import Grid
from ..numerics.kernels import component_kernels, components, gaussian, squared_distances
from ..numerics.progress import map_with_progress
from ..scans.coverage import coverage_grid, outside
from ..scans.scan import Scan, Volumes
from ..settings import FeatureSettings
from .base import RANK, SIGMA, Arrays, Features, Parameters, People
from .kernel_method import KernelMethod

_BLOCK_RUNS = 16
MA_2016 = (
    "Ma G, et al. (2016). Spatio-temporal tensor analysis for whole-brain fMRI classification. "
    "SIAM International Conference on Data Mining."
)
MORUP_2008 = (
    "Mørup M, et al. (2008). Shift-invariant multilinear decomposition of neuroimaging data. NeuroImage 42, 1439–1450."
)


class STTK(KernelMethod):
    description = "shifted CP of the extracted volumes"
    text = (
        "For the spatio-temporal tensor kernel (sttk; Ma et al., 2016), the {timepoints} volumes at which most "
        "voxels had an extremum were taken from each run and factorised by shifted CP (Mørup et al., 2008) at "
        "rank {ranks}."
    )
    references: ClassVar[tuple[str, ...]] = (MA_2016, MORUP_2008)
    parameters = {"rank": RANK, "sigma": SIGMA}  # noqa: RUF012
    uses: ClassVar[tuple[str, ...]] = ("timepoints", "ranks", "keep_mean")
    max_delay: ClassVar[float] = MAX_DELAY

    def rows(self, scan: Scan, volumes: Volumes | None, settings: FeatureSettings) -> np.ndarray:
        """Return the volumes × voxels to factorise."""
        return scan.fluctuations(volumes, keep_mean=settings.keep_mean)

    def describe(self, scan: Scan, volumes: Volumes | None, settings: FeatureSettings) -> Arrays:
        if max(settings.ranks) > scan.timeline.freedom:
            raise InputError(
                f"{scan.name}: it has {scan.timeline.freedom:.0f} degrees of freedom; ask for no rank above that"
            )
        tensor = scan.tensor(self.rows(scan, volumes, settings))
        return self.factorised(tensor, scan.box, scan.grid, settings.ranks)

    def factorised(self, tensor: np.ndarray, box: Box, grid: Grid, ranks: Sequence[int]) -> Arrays:
        """Return the features of a tensor that fills ``box`` of the grid."""
        cropped = shifted_cp_ranks(tensor, ranks, max_delay=self.max_delay)
        return _packed([model.uncropped(box, grid.shape) for model in cropped.values()])

    def unpack(self, arrays: Arrays) -> dict[int, ShiftedCP]:
        models = {}
        first = 0
        for rank, residuals in zip(arrays["ranks"].tolist(), arrays["residuals"], strict=True):
            own = slice(first, first + rank)
            models[rank] = ShiftedCP(
                arrays["weights"][own],
                tuple(arrays[mode][:, own] for mode in "abcd"),
                arrays["delays"][:, own],
                float(arrays["tensor_norm"]),
                residuals[~np.isnan(residuals)],
            )
            first += rank
        return models

    def kernels(self, a: Sequence[Features], b: Sequence[Features] | None, grid: Sequence[Parameters]) -> np.ndarray:
        left, right = ([self.unpack(run.arrays) for run in runs] for runs in (a, b or []))
        kernels = np.empty((len(grid), len(a), len(b or a)))
        for rank, points in groupby(range(len(grid)), key=lambda point: grid[point]["rank"]):
            indices = list(points)
            rows, columns = ([components(models[rank]) for models in runs] for runs in (left, right))
            kernels[indices] = component_kernels(rows, columns or None, [grid[i]["sigma"] for i in indices])
        return kernels

    def without_gaps(self, run: Features, gaps: np.ndarray) -> Arrays:
        """Each component becomes the rank-one term that is nearest to its part outside the gaps."""
        kept = outside(gaps, run.grid, run.grid)
        a, b, c = (run.arrays[mode] for mode in "abc")
        *factors, sizes = nearest_rank_one(kept, a, b, c)
        brain = np.ones(coverage_grid(run.grid).shape, bool) if run.brain is None else run.brain
        norm = run.arrays["tensor_norm"] * np.sqrt(np.mean(~gaps[brain]) + 1e-6)
        changed = dict(zip("abc", factors, strict=True))
        return run.arrays | changed | {"weights": run.arrays["weights"] * sizes, "tensor_norm": norm}

    def stored_part(self, arrays: Arrays, parameters: Parameters) -> Arrays:
        return _packed([self.unpack(arrays)[parameters["rank"]]])

    def importance(self, people: People, parameters: Parameters, pairs: np.ndarray) -> tuple[np.ndarray, Grid]:
        """Each component's share of the sum is spread over its own squared pattern."""
        rank = parameters["rank"]
        models = [self.unpack(run.arrays)[rank] for run in people.runs]
        everyone = np.vstack([components(model) for model in models])

        def shares(first: int) -> np.ndarray:
            distances = squared_distances(everyone[first * rank : (first + _BLOCK_RUNS) * rank], everyone)
            by_run = gaussian(distances, parameters["sigma"]).reshape(-1, rank, len(models), rank).sum(axis=3)
            return np.vecdot(by_run, pairs[first : first + _BLOCK_RUNS, None])

        blocks = map_with_progress(shares, range(0, len(models), _BLOCK_RUNS), "Blocks of the map of importance")
        grid = people.runs[0].grid
        volume = np.zeros(grid.shape)
        for model, own in zip(models, np.vstack(blocks), strict=True):
            a, b, c = (factor**2 for factor in model.factors[:3])
            volume += a[:, None] * b * own @ c.T
        return volume, grid


def _packed(models: Sequence[ShiftedCP]) -> Arrays:
    residuals = np.full((len(models), MAX_SWEEPS), np.nan)
    for row, model in zip(residuals, models, strict=True):
        row[: len(model.residuals)] = model.residuals
    return {
        "ranks": np.array([len(model.weights) for model in models]),
        "weights": np.hstack([model.weights for model in models]),
        **{mode: np.hstack([model.factors[i] for model in models]) for i, mode in enumerate("abcd")},
        "delays": np.hstack([model.delays for model in models]),
        "tensor_norm": np.array(models[0].tensor_norm),
        "residuals": residuals,
    }
