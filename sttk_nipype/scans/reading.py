"""One pass over a run's file, which brings each volume to the grid and smooths it."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import DTypeLike

from ..numerics.boxes import bounding_box
from ..numerics.grids import Grid, Resampler
from .images import Image
from .signal import SliceRecorder

_LARGEST = np.sqrt(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Reading:
    series: np.ndarray
    """Smoothed differences from the first volume, which keep float32's digits for the fluctuations."""
    baseline: np.ndarray
    """The first volume, smoothed."""
    first: np.ndarray
    """The first volume as it is. This and the following are on the image's own grid."""
    varying: np.ndarray
    non_finite: np.ndarray
    """It may lack voxels that are too far from the mask to be smoothed into it."""
    slices: SliceRecorder


def read_run(image: Image, grid: Grid, mask: np.ndarray, fwhm: float) -> Reading:
    """Read the voxels of ``mask``, which is on ``grid``. A voxel that is not always finite counts as zero."""
    reading = _read(image, grid, mask, fwhm, np.zeros(image.grid.shape, bool))
    if reading is None:
        reading = _read(image, grid, mask, fwhm, _ever_non_finite(image))
    if reading is None:
        raise image.error("its values are too large to compute with")
    return reading


def _ever_non_finite(image: Image) -> np.ndarray:
    """Values that overflow when they are squared count too."""
    found = np.zeros(image.grid.shape, bool)
    for chunk in image.chunks():
        found |= ~(np.abs(chunk) < _LARGEST).all(axis=3)
    return found


def _read(image: Image, grid: Grid, mask: np.ndarray, fwhm: float, left_out: np.ndarray) -> Reading | None:
    """Returns None as soon as a voxel that has turned non-finite is smoothed into the mask."""
    box = bounding_box(mask)
    resampler = Resampler(image.grid, grid, box, fwhm)
    inside = np.flatnonzero(mask[box].T)
    series = np.empty((image.length, len(inside)), np.float32)
    slices = SliceRecorder(image.grid, image.length, mask, grid)
    _keep_freed_memory()
    chunks = image.chunks()
    opening = next(chunks)
    changes = _Changes(opening, left_out)
    done = 0
    for chunk in chain([opening], chunks):
        slices.add(chunk)
        with np.errstate(all="ignore"):
            smoothed = resampler(changes.of(chunk).T).reshape(chunk.shape[3], -1)
        rows = np.take(smoothed, inside, axis=1, out=series[done : done + len(smoothed)], mode="clip")
        if not -_LARGEST < rows.min() <= rows.max() < _LARGEST:
            return None
        done += len(smoothed)
    baseline = resampler(changes.first.T.astype(np.float32)).ravel()[inside]
    return Reading(series, baseline, changes.first[..., 0], changes.varying, changes.left_out[..., 0], slices)


class _Changes:
    """Subtracts the first volume from the others, and notes which voxels change.

    Its arrays are reused, and lie in memory as the chunks do, so that NumPy's loops run straight through them.
    """

    def __init__(self, opening: np.ndarray, left_out: np.ndarray) -> None:
        first = opening[..., :1]
        self.left_out = _zeros_like(first, bool)
        self.left_out[:] = left_out[..., None] | ~np.isfinite(first)
        self.first = _zeros_like(first, np.result_type(first, np.float32))
        np.copyto(self.first, first, where=~self.left_out)
        self.varying = _zeros_like(first[..., 0], bool)
        self._changed = _zeros_like(self.varying, bool)
        self._any_left_out = self.left_out.any()
        self._changes = _zeros_like(opening, np.float32)

    def of(self, chunk: np.ndarray) -> np.ndarray:
        """Return the changes in the next volumes. The next call overwrites them."""
        changes = np.subtract(chunk, self.first, out=self._changes[..., : chunk.shape[3]], casting="same_kind")
        if self._any_left_out:
            np.copyto(changes, 0, where=self.left_out)
        for volume in np.moveaxis(changes, 3, 0):
            self.varying |= np.not_equal(volume, 0, out=self._changed)
        return changes


def _zeros_like(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Return zeros whose axes also run in the same directions."""
    ways = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)
    return np.zeros_like(array, dtype)[ways]


def _keep_freed_memory() -> None:
    """Having freed a large block once, glibc stops returning each volume's temporaries to the system."""
    np.empty(30 << 20, np.uint8)
