"""What a method's features say of each place in one person's brain. No label is read here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..errors import NotApplicable
from ..methods import get_kernel_method
from ..methods.base import Arrays
from ..methods.connectome import LEAST_COVERAGE
from ..methods.network import coarse_grid
from ..methods.stack import KernelStack
from ..numerics.grids import Grid, Resampler, resample
from ..numerics.progress import map_with_progress
from ..scans.atlas import Atlas, cubes
from ..scans.coverage import coverage_grid, outside

AMPLITUDE = "amplitude"
CONNECTIVITY = "connectivity"
CONNECTIONS = "connections"
_LEAST_PRESENT = 0.95
_LARGEST_CORRELATION = 0.999


@dataclass(frozen=True, eq=False)
class Measure:
    """A number for each person at each voxel, or at each pair of regions."""

    method: str
    name: str
    values: np.ndarray
    """People × tests."""
    places: np.ndarray
    """For each test, the number of its voxel or the numbers of its two regions."""
    layout: Atlas
    """Where those numbers lie."""
    anatomical: bool = False
    """Whether they are an atlas's regions. Voxels and cubes are an arbitrary division of the brain."""


@dataclass(frozen=True, eq=False)
class _Source:
    """The features of the people who are tested, and the part of the brain in which they can be compared."""

    stack: KernelStack
    rows: np.ndarray
    grid: Grid
    presence: np.ndarray
    gaps: np.ndarray | None

    def brain(self, grid: Grid, share: float) -> np.ndarray:
        """Return the voxels of ``grid`` outside the gaps at which this share of the people have data."""
        inside = resample(self.presence >= share, coverage_grid(self.grid), grid) >= 0.5
        return inside if self.gaps is None else inside & outside(self.gaps, self.grid, grid)

    def table(self, of_run: Callable[[Arrays], np.ndarray], width: int) -> np.ndarray:
        """Return people × ``width``: the mean over each person's runs."""
        people = self.stack.people
        assert people is not None
        method = get_kernel_method(self.stack.method)
        values = np.empty((len(self.rows), width), np.float32)

        def fill(index: int) -> None:
            runs = [people.runs[int(run)] for run in np.flatnonzero(people.owner == self.rows[index])]
            arrays = [run.arrays if self.gaps is None else method.without_gaps(run, self.gaps) for run in runs]
            values[index] = np.mean([of_run(each) for each in arrays], axis=0)

        map_with_progress(fill, range(len(self.rows)), f"Participants' maps of {self.stack.method}")
        return values


def measures_of(stack: KernelStack, rows: np.ndarray, atlas: Atlas | None = None) -> list[Measure]:
    """Return a method's measures of these people, or raise ``NotApplicable`` with the reason why it has none."""
    if stack.method not in _MEASURES:
        raise NotApplicable(f"maps are made only from the features of {', '.join(_MEASURES)}")
    if stack.not_applicable:
        raise NotApplicable(stack.not_applicable)
    if stack.people is None or stack.brains is None:
        raise NotApplicable("its features do not record where each run has data; compute them again")
    source = _Source(stack, rows, stack.people.runs[0].grid, stack.brains[rows].mean(axis=0), stack.gaps(rows))
    if np.count_nonzero(source.brain(coarse_grid(source.grid), _LEAST_PRESENT)) < 2:
        raise NotApplicable("the participants have too little of the brain in common")
    measures = [measure for measure in _MEASURES[stack.method](source, atlas) if measure.values.size]
    if not measures:
        raise NotApplicable("the participants have fewer than two regions in common")
    return measures


def _of_sttk(source: _Source, atlas: Atlas | None) -> Iterator[Measure]:
    """A voxel's amplitude is the sum of its squares in the components of the highest rank, over the brain's mean."""
    grid = coarse_grid(source.grid)
    brain = source.brain(grid, _LEAST_PRESENT)
    coarsen = Resampler(source.grid, grid, antialias=True)
    method = get_kernel_method(source.stack.method)

    def of_run(arrays: Arrays) -> np.ndarray:
        model = method.unpack(arrays)[int(arrays["ranks"].max())]
        a, b, c = (factor**2 for factor in model.factors[:3])
        energy = (c[:, None] * b * model.weights**2 @ a.T).astype(np.float32)
        squares = coarsen(energy[None])[0].T[brain]
        # A separable component has faint streaks along the axes, which a plain logarithm would magnify.
        return np.where(squares > 0, np.log1p(squares / (squares.mean() + 1e-30)), np.nan)

    yield _voxelwise(source, AMPLITUDE, source.table(of_run, int(brain.sum())), brain, grid)


def _of_networks(source: _Source, atlas: Atlas | None) -> Iterator[Measure]:
    """The components give the correlation of any two voxels. A voxel's connectivity is the mean of their squares."""
    grid = coarse_grid(source.grid)
    brain = source.brain(grid, _LEAST_PRESENT)
    voxels = np.asarray(np.ravel_multi_index(np.nonzero(brain), grid.shape, order="F"))
    layout = _regions(source, atlas)
    labels = layout.on(grid)[brain]
    regions = np.unique(labels[labels > 0])
    members = (labels[:, None] == regions).astype(np.float32)
    pairs = np.triu_indices(len(regions), 1)

    def of_run(arrays: Arrays) -> np.ndarray:
        everywhere = np.zeros((brain.size, len(arrays["strengths"])), np.float32)
        everywhere[arrays["voxels"]] = arrays["patterns"].T * arrays["strengths"]
        loadings = _unit_rows(everywhere[voxels])
        connectivity = np.einsum("vp,vp->v", loadings @ (loadings.T @ loadings), loadings)
        of_regions = _unit_rows(members.T @ loadings)
        return np.r_[_relative(connectivity), _fisher((of_regions @ of_regions.T)[pairs])]

    values = source.table(of_run, len(voxels) + len(pairs[0]))
    yield _voxelwise(source, CONNECTIVITY, values[:, : len(voxels)], brain, grid)
    yield _measure(source, CONNECTIONS, values[:, len(voxels) :], regions[np.transpose(pairs)], layout, bool(atlas))


def _of_connectome(source: _Source, atlas: Atlas | None) -> Iterator[Measure]:
    if source.stack.settings.get("atlas") is None:
        atlas = None
    elif atlas is None or atlas.digest != source.stack.settings["atlas"]:
        raise NotApplicable("the atlas that its features were made with was not given")
    layout = _regions(source, atlas)
    regions = np.unique(layout.labels[layout.labels > 0])
    pairs = np.triu_indices(len(regions), 1)

    def of_run(arrays: Arrays) -> np.ndarray:
        _, own, wanted = np.intersect1d(arrays["regions"], regions, assume_unique=True, return_indices=True)
        matrix = np.full((len(regions),) * 2, np.nan, np.float32)
        matrix[np.ix_(wanted, wanted)] = arrays["correlation"][np.ix_(own, own)]
        return _fisher(matrix[pairs])

    values = source.table(of_run, len(pairs[0]))
    yield _measure(source, CONNECTIONS, values, regions[np.transpose(pairs)], layout, bool(atlas))


_MEASURES = {"sttk": _of_sttk, "sttk-net": _of_networks, "connectome": _of_connectome}


def _regions(source: _Source, atlas: Atlas | None) -> Atlas:
    labels = cubes(source.grid) if atlas is None else atlas.on(source.grid)
    inside = labels * source.brain(source.grid, 0.5)
    sizes = np.bincount(labels.ravel())
    covered = np.bincount(inside.ravel(), minlength=len(sizes)) > LEAST_COVERAGE * sizes
    return Atlas(inside * covered[inside], source.grid)


def _voxelwise(source: _Source, name: str, values: np.ndarray, brain: np.ndarray, grid: Grid) -> Measure:
    numbers = np.arange(1, values.shape[1] + 1)
    labels = np.zeros(grid.shape, int)
    labels[brain] = numbers
    return _measure(source, name, values, numbers[:, None], Atlas(labels, grid), anatomical=False)


def _measure(
    source: _Source, name: str, values: np.ndarray, places: np.ndarray, layout: Atlas, anatomical: bool
) -> Measure:
    """Keep the tests for which nearly everyone has a value. The few without one stand at the mean."""
    kept = np.isfinite(values).mean(axis=0) >= _LEAST_PRESENT
    values = values[:, kept]
    absent = ~np.isfinite(values)
    np.copyto(values, values.mean(axis=0, where=~absent), where=absent)
    return Measure(source.stack.method, name, values, places[kept], layout, anatomical)


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30)


def _fisher(correlations: np.ndarray) -> np.ndarray:
    """A correlation of exactly 0 is that of a region without data."""
    limited = correlations.clip(-_LARGEST_CORRELATION, _LARGEST_CORRELATION)
    return np.where(correlations == 0, np.nan, np.arctanh(limited))


def _relative(values: np.ndarray) -> np.ndarray:
    """Return the logarithm relative to the person's median voxel, so that what lifts a whole brain names no place."""
    present = values > 0
    if not present.any():
        return np.full(len(values), np.nan)
    return np.where(present, np.log(values / np.median(values[present]) + 0.1), np.nan)
