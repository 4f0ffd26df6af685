"""Slices of a volume as they are shown: the left of the brain on the left, about a pixel to a millimetre."""

from functools import cache
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine
from PIL import Image
from scipy import ndimage

from sttk_nipype.numerics.grids import Grid
from sttk_nipype.preprocessing.template import original

_PIXELS = 200
_template = cache(original)


class Cut(NamedTuple):
    grid: Grid
    axis: int
    position: int

    @property
    def name(self) -> str:
        middle = np.where(np.arange(3) == self.axis, self.position, np.array(self.grid.shape) / 2)
        return f"{'xyz'[self.axis]} = {round(apply_affine(self.grid.affine, middle)[self.axis])}"

    @property
    def size(self) -> tuple[int, int]:
        lengths = self.grid.voxel_sizes * self.grid.shape
        width, height = np.maximum(np.delete(lengths, self.axis) * _PIXELS / lengths.max(), 1).round().astype(int)
        return int(width), int(height)

    def of(self, volume: np.ndarray) -> np.ndarray:
        return self.enlarged(volume[(slice(None),) * self.axis + (self.position,)])

    def enlarged(self, plane: np.ndarray) -> np.ndarray:
        upright = Image.fromarray(np.ascontiguousarray(plane.T[::-1], np.float32))
        return np.asarray(upright.resize(self.size, Image.Resampling.BILINEAR))

    def of_template(self, kind: str) -> np.ndarray:
        volume, source = _template(kind)
        across, up = (axis for axis in range(3) if axis != self.axis)
        steps = np.array([self.grid.shape[across], self.grid.shape[up]]) / self.size
        to_grid = np.zeros((4, 4))  # From a pixel's row and column.
        to_grid[across, [1, 3]] = steps[0], steps[0] / 2 - 0.5
        to_grid[up, [0, 3]] = -steps[1], self.grid.shape[up] - steps[1] / 2 - 0.5
        to_grid[[self.axis, 3], 3] = self.position, 1
        mapping = np.linalg.solve(source.affine, self.grid.affine @ to_grid)
        return ndimage.affine_transform(volume, mapping[:3], output_shape=(*self.size[::-1], 1), order=1)[..., 0]


def cuts_through(mask: np.ndarray, grid: Grid, shares: dict[int, tuple[float, ...]]) -> list[Cut]:
    """Return slices along each axis, at these shares of the way through the mask."""
    cuts = []
    for axis, along in shares.items():
        inside = np.flatnonzero(mask.any(axis=tuple({0, 1, 2} - {axis})))
        cuts += [Cut(grid, axis, int(inside[int(share * len(inside))])) for share in along]
    return list(dict.fromkeys(cuts))


def edge(region: np.ndarray) -> np.ndarray:
    return region & ~ndimage.binary_erosion(region)
