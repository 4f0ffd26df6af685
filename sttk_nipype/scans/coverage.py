"""Where runs have data, and the part of the brain in which people can be compared."""

import numpy as np
from scipy import ndimage

from ..numerics.grids import Grid, resample
from .scan import Scan

_NEIGHBOURS = np.ones((3, 3, 3), bool)
_MARGIN = 8.0  # mm. Smoothing carries the edge of a field of view about so far.
_FEW = 0.05


def coverage_grid(grid: Grid) -> Grid:
    return grid.coarsened(min(6.0, (grid.voxel_sizes * grid.shape).max() / 30))


def covered(scan: Scan) -> np.ndarray:
    """Return the voxels of the coverage grid at which the run fluctuates. A mask may promise more than it has."""
    amplitude = np.abs(scan.cleaned(slice(None, None, max(1, scan.length // 8)))).mean(axis=0)
    alive = np.zeros(scan.grid.shape, bool)
    alive.T[scan.mask.T] = amplitude > 0.02 * np.median(amplitude[amplitude > 0])
    return resample(alive, scan.grid, coverage_grid(scan.grid)) > 0.5


def widened(brains: np.ndarray) -> np.ndarray:
    """Masks differ by a voxel at the edge of every brain, which is no difference in coverage. Space comes last."""
    for axis in (-3, -2, -1):
        narrow = np.moveaxis(brains, axis, 0)
        wide = narrow.copy(order="K")
        wide[1:] |= narrow[:-1]
        wide[:-1] |= narrow[1:]
        brains = np.moveaxis(wide, 0, axis)
    return brains


class Coverage:
    """Where each person of a cohort has data, on the coverage grid of ``grid``."""

    def __init__(self, brains: np.ndarray, grid: Grid) -> None:
        self._brains = brains
        self._grid = grid
        lacking = ~widened(brains)
        # Only these voxels can be a gap among any of the people, and a fold need not count the others.
        self._disputed = (lacking.sum(axis=0, dtype=np.int32) > 1) & (brains.sum(axis=0, dtype=np.int32) > 1)
        self._lacking = lacking[:, self._disputed]
        self._having = brains[:, self._disputed]

    def gaps(self, rows: np.ndarray) -> np.ndarray | None:
        """Return the voxels in which these people cannot be compared, or None if there are none.

        They are those that more than a few people lack, with a margin. The few with the poorest coverage
        do not count, or one slab would take most of the brain from everyone.
        """
        lacking = self._lacking[rows].sum(axis=0, dtype=np.int32)
        having = self._having[rows].sum(axis=0, dtype=np.int32)
        missing = np.zeros(self._disputed.shape, bool)
        missing[self._disputed] = (lacking > max(1, _FEW * len(rows))) & (having > max(1, 2 * _FEW * len(rows)))
        if not missing.any():
            return None
        steps = 1 + int(np.clip(round(_MARGIN / coverage_grid(self._grid).voxel_sizes.min()), 1, 2))
        found = ndimage.binary_dilation(missing, _NEIGHBOURS, steps)
        return found if share_compared(self._brains[rows], found) > 0.1 else None


def share_compared(brains: np.ndarray, found: np.ndarray | None) -> float:
    """Return the share of the people's usual brain that lies outside the gaps."""
    if found is None:
        return 1.0
    usual = 2 * brains.sum(axis=0, dtype=np.int32) >= len(brains)
    return float(np.mean(~found[usual])) if usual.any() else 0.0


def outside(found: np.ndarray, grid: Grid, target: Grid) -> np.ndarray:
    """Return the voxels of ``target`` that no gap touches. ``grid`` is that of the runs."""
    return resample(found, coverage_grid(grid), target) < 0.25
