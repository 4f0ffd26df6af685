"""The quality of a run's signal before cleaning, from a few of its slices, which costs no second reading."""

from dataclasses import dataclass

import numpy as np

from ..numerics.grids import Grid, resample
from .images import Image
from .noise import estimate_noise_sd

_CARPET_ROWS = 150
_SLICE_SHARES = (0.2, 0.34, 0.48, 0.62, 0.76, 0.9)
_FINEST_SPACING = 2.9  # mm


@dataclass(frozen=True, eq=False)
class SignalQuality:
    tsnr: np.ndarray
    """The mean over the SD about a linear trend, in some axial slices: x, y, slice. Zero outside the brain."""
    dvars: np.ndarray
    """For every volume of the file, in per cent of the median brightness. NaN for the first."""
    carpet: np.ndarray
    """Voxels from the top to the bottom of the brain × every volume of the file, z-scored by the usable volumes."""
    noise_level: float = np.nan
    """The SD of thermal noise in per cent of the median brightness; of a demeaned run, in the image's unit."""

    def summary(self) -> dict[str, float | None]:
        """Return the medians. They are unknown for an image whose mean has been removed."""
        noise = {"NoiseLevel": float(f"{self.noise_level:.4g}") if np.isfinite(self.noise_level) else None}
        if not self.tsnr.any():
            return noise | {"TemporalSNR": None, "MedianDVARS": None}
        return noise | {
            "TemporalSNR": round(float(np.median(self.tsnr[self.tsnr > 0])), 1),
            "MedianDVARS": round(float(np.nanmedian(self.dvars)), 3),
        }


class SliceRecorder:
    """Keeps six axial slices of every volume that is read, within ``region``, which is on ``region_grid``."""

    def __init__(self, grid: Grid, length: int, region: np.ndarray, region_grid: Grid) -> None:
        self._grid = grid
        inside = resample(region, region_grid, grid) > 0.5
        heights = np.nonzero(inside)[2] if inside.any() else np.array([0, grid.shape[2] - 1])
        slices = np.unique(np.round(heights.min() + np.ptp(heights) * np.array(_SLICE_SHARES)).astype(int))
        step = int(np.ceil(_FINEST_SPACING / grid.voxel_sizes[:2].max()))
        self._index = (slice(None, None, step), slice(None, None, step), slices)
        self._kept = inside[self._index].T
        self._columns = np.flatnonzero(self._kept)
        self._series = np.empty((length, len(self._columns)), np.float32)
        self._done = 0

    def add(self, chunk: np.ndarray) -> None:
        """Take the next volumes, with the axes x, y, z, time."""
        x, y, heights = self._index
        slices = np.stack([chunk[x, y, height].T for height in heights], axis=1)
        rows = slices.reshape(chunk.shape[3], -1).take(self._columns, axis=1)
        self._series[self._done : self._done + len(rows)] = rows
        self._done += len(rows)

    def quality(self, brain: np.ndarray, brain_grid: Grid, usable: np.ndarray) -> SignalQuality:
        """Measure inside ``brain``. ``usable`` marks the volumes that count, from the end of the run."""
        inside = self._kept & (resample(brain, brain_grid, self._grid) > 0.5)[self._index].T
        inside[self._kept] &= np.isfinite(self._series).all(axis=0)
        tsnr = np.zeros(inside.shape, np.float32)
        dvars = np.full(len(self._series), np.nan)
        if not inside.any() or usable.sum() < 3:
            return SignalQuality(tsnr.T, dvars, np.zeros((0, len(dvars))))
        series = self._series if inside[self._kept].all() else np.compress(inside[self._kept], self._series, axis=1)
        times = np.flatnonzero(usable) + len(series) - len(usable)
        kept = series[times]
        mean = kept.mean(axis=0)
        kept -= mean
        trend = ((times - times.mean()) / np.linalg.norm(times - times.mean())).astype(np.float32)
        kept -= np.outer(trend, trend @ kept)
        deviation = np.sqrt(np.einsum("tv,tv->v", kept, kept) / (len(times) - 2))
        noise_level = estimate_noise_sd(series, inside, times)
        if np.median(mean) > np.median(deviation):
            noise_level *= 100 / float(np.median(mean))
            tsnr[inside] = np.divide(mean, deviation, out=np.zeros_like(mean), where=deviation > 0).clip(0)
            changes = np.diff(series, axis=0)
            dvars[1:] = 100 * np.sqrt(np.einsum("tv,tv->t", changes, changes) / len(mean)) / np.median(mean)
        return SignalQuality(tsnr.T, dvars, carpet(series, times), noise_level)


def carpet_voxels(count: int) -> np.ndarray:
    """Return which of so many voxels a carpet shows."""
    return np.linspace(count - 1, 0, _CARPET_ROWS).astype(int)[::-1]


def carpet(series: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Return some voxels of volumes × voxels as rows, the last first, z-scored by the ``counted`` volumes."""
    rows = series[:, carpet_voxels(series.shape[1])[::-1]]
    return ((rows - rows[counted].mean(axis=0)) / (rows[counted].std(axis=0) + 1e-20)).T


def survey(image: Image, mask: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, SignalQuality]:
    """Read a run that is not going to be cleaned. Return its mean, its mask or else its bright part, and its signal."""
    recorder = SliceRecorder(image.grid, image.length, np.ones(image.grid.shape) if mask is None else mask, image.grid)
    mean = np.zeros(image.grid.shape)
    for chunk in image.chunks():
        recorder.add(chunk)
        mean += np.nan_to_num(chunk, posinf=0, neginf=0).sum(axis=3, dtype=float) / image.length
    if mask is None:
        mask = np.abs(mean) >= np.abs(mean).mean()
    return mean, mask, recorder.quality(mask, image.grid, np.ones(image.length, bool))
