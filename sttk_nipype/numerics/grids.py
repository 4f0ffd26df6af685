"""Voxel grids, and resampling and smoothing as three small matrix products."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse

from .boxes import Box, bounding_box

_SAME_POSITION = 1e-3  # In voxels. Headers hold their geometry as float32.
_BAND_ROWS = 8


@dataclass(frozen=True)
class Grid:
    """A shape and a voxel-to-world matrix, as plain tuples that compare, hash and store."""

    shape: tuple[int, ...]
    affine: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, shape: Sequence[int], affine: Sequence[Sequence[float]] | np.ndarray) -> Grid:
        rounded = np.round(np.asarray(affine, float), 4) + 0.0
        return cls(tuple(int(n) for n in shape[:3]), tuple(map(tuple, rounded.tolist())))

    @property
    def voxel_sizes(self) -> np.ndarray:
        return np.linalg.norm(np.array(self.affine)[:3, :3], axis=0)

    @property
    def whole(self) -> Box:
        return tuple(slice(0, n) for n in self.shape)

    def matches(self, other: Grid) -> bool:
        return self.shape == other.shape and np.allclose(self.affine, other.affine, rtol=0, atol=1e-2)

    def coarsened(self, voxel_size: float) -> Grid:
        """Return the grid with every axis that is finer than ``voxel_size`` brought to it."""
        steps = np.where(self.voxel_sizes < 0.99 * voxel_size, voxel_size / self.voxel_sizes, 1)
        shape = np.floor((np.array(self.shape) - 1) / steps + _SAME_POSITION).astype(int) + 1
        return Grid.of(shape.tolist(), np.array(self.affine) @ np.diag([*steps, 1]))

    def __str__(self) -> str:
        sizes = "×".join(f"{size:.3g}" for size in self.voxel_sizes)
        return f"{'×'.join(map(str, self.shape))} voxels of {sizes} mm"


def commonest_grid(grids: Sequence[Grid]) -> Grid:
    """Return the most frequent grid; a tie is settled by geometry, never by the order given."""
    counts = Counter(grids)
    return max(counts, key=lambda grid: (counts[grid], grid.shape, grid.affine))


class Resampler:
    """Interpolates volumes linearly to a box of another grid, and smooths them there."""

    def __init__(
        self, source: Grid, target: Grid, box: Box | None = None, fwhm: float = 0, *, antialias: bool = False
    ) -> None:
        mapping = np.eye(4) if source.matches(target) else np.linalg.solve(source.affine, target.affine)
        steps = np.diag(mapping)[:3]
        offsets = mapping[:3, 3]
        tilt = np.abs(mapping[:3, :3] - np.diag(steps)) @ target.shape
        self._oblique = (mapping, target.shape) if tilt.max() > 10 * _SAME_POSITION else None
        self._bands = []
        for axis, side in enumerate(box or target.whole):
            matrix = _smoothing_matrix(target.shape[axis], fwhm / target.voxel_sizes[axis])[side]
            if self._oblique is None:
                positions = offsets[axis] + steps[axis] * np.arange(target.shape[axis])
                matrix = matrix @ _interpolation_matrix(positions, source.shape[axis])
                if antialias and steps[axis] > 1:
                    matrix = matrix @ _smoothing_matrix(source.shape[axis], np.sqrt(steps[axis] ** 2 - 1))
            self._bands.append(_Band(matrix.astype(np.float32)))

    def __call__(self, volumes: np.ndarray) -> np.ndarray:
        """Take float32 volumes with the axes time, z, y, x. Reversed axes, as of an LAS file, cost no copy."""
        if self._oblique is not None:
            mapping, shape = self._oblique
            volumes = np.stack([ndimage.affine_transform(v.T, mapping, output_shape=shape, order=1).T for v in volumes])
        ways = [-1 if stride < 0 else 1 for stride in volumes.strides[1:]]
        volumes = np.ascontiguousarray(volumes[:, :: ways[0], :: ways[1], :: ways[2]])
        (x, y, z) = self._bands
        (count, n_z, n_y, n_x) = volumes.shape
        volumes = z.times(volumes.reshape(count, n_z, -1), ways[0])
        volumes = y.times(volumes.reshape(-1, n_y, n_x), ways[1])
        rows = volumes.reshape(-1, n_x) @ np.ascontiguousarray(x.matrix[:, :: ways[2]].T)
        return rows.reshape(count, len(z.matrix), len(y.matrix), -1)


class _Band:
    """A matrix that is zero away from its diagonal, multiplied a few rows at a time to skip the zeros."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix
        self._blocks: dict[int, list[tuple[slice, slice, np.ndarray]]] = {1: [], -1: []}
        for way, blocks in self._blocks.items():
            for first in range(0, len(matrix), _BAND_ROWS):
                rows = matrix[first : first + _BAND_ROWS, ::way]
                used = bounding_box(rows != 0)[1] if rows.any() else slice(0, 1)
                blocks.append((slice(first, first + _BAND_ROWS), used, rows[:, used].copy()))

    def times(self, stack: np.ndarray, way: int) -> np.ndarray:
        """Multiply each matrix of a stack, whose rows run forwards or backwards."""
        product = np.empty((len(stack), len(self.matrix), stack.shape[2]), np.float32)
        for rows, columns, block in self._blocks[way]:
            np.matmul(block, stack[:, columns], out=product[:, rows])
        return product


def resample(volume: np.ndarray, source: Grid, target: Grid, *, antialias: bool = False) -> np.ndarray:
    """Interpolate one whole volume, with the axes x, y, z, to another grid."""
    volume = np.asarray(volume, np.float32)
    return volume if source.matches(target) else Resampler(source, target, antialias=antialias)(volume.T[None])[0].T


def pooling_weights(grid: Grid, coarse: Grid, mask: np.ndarray) -> sparse.csr_array:
    """Return coarse voxels × mask voxels, both x fastest: the weights of means that taper linearly."""
    count = np.count_nonzero(mask)
    rows = np.zeros(1, np.int32)
    weights = np.ones(1)
    steps = coarse.voxel_sizes / grid.voxel_sizes
    for index, step, size, fine in zip(np.nonzero(mask.T), steps[::-1], coarse.shape[::-1], mask.T.shape, strict=True):
        neighbours, tents = _tents(np.arange(fine) / step, size)
        rows = (rows * size + neighbours.take(index, axis=1)[:, None]).reshape(-1, count)
        weights = (weights * tents.take(index, axis=1)[:, None]).reshape(-1, count)
    weights *= weights > 1e-3 / steps.prod()
    starts = np.arange(0, rows.size + 1, len(rows), dtype=np.int32)
    by_voxel = sparse.csc_array((weights.T.ravel(), rows.T.ravel(), starts), (np.prod(coarse.shape), count))
    by_voxel.eliminate_zeros()
    return by_voxel.tocsr()


def _tents(positions: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the two coarse voxels on either side of each position along an axis, and its weight in each."""
    neighbours = np.floor(positions + _SAME_POSITION).astype(np.int32) + np.array([[0], [1]], np.int32)
    # Where the step is not whole, some tents hold more voxels than others.
    totals = (1 - np.abs(positions - np.arange(size + 1)[:, None])).clip(1e-9).sum(axis=1)
    tents = (1 - np.abs(positions - neighbours)) * (neighbours < size) / totals[neighbours]
    return neighbours.clip(max=size - 1), tents


def _smoothing_matrix(size: int, fwhm: float) -> np.ndarray:
    sigma = fwhm / np.sqrt(8 * np.log(2))
    return ndimage.gaussian_filter1d(np.eye(size), sigma, axis=0) if fwhm else np.eye(size)


def _interpolation_matrix(positions: np.ndarray, size: int) -> np.ndarray:
    nearest = np.round(positions)
    positions = np.where(np.abs(positions - nearest) < _SAME_POSITION, nearest, positions)
    inside = (positions >= 0) & (positions <= size - 1)
    return (1 - np.abs(positions[:, None] - np.arange(size))).clip(0) * inside[:, None]
