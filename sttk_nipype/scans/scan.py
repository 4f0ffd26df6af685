"""A run, held as the time series of its brain voxels and the matrix that cleans them.

Cleaning in time is linear, so only what is asked for is cleaned: some volumes, some voxels, or their averages.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import nibabel as nb
import numpy as np
from scipy.sparse import csr_array

from ..numerics.boxes import Box, bounding_box
from ..numerics.extraction import BLOCK_VOXELS, volume_energy
from ..numerics.grids import Grid
from ..numerics.threads import thread_map
from .history import write_history
from .signal import SignalQuality
from .timeline import Timeline

Volumes = Sequence[int] | np.ndarray
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Scan:
    uncleaned: np.ndarray
    """Smoothed, and otherwise to be read through ``cleaned``: time × voxels, float32, with x running fastest."""
    matrix: np.ndarray | None
    """Time × time. It turns ``uncleaned`` into the fluctuations, and is None where they are the same."""
    mean: np.ndarray
    """The mean image at the same voxels."""
    mask: np.ndarray
    grid: Grid
    timeline: Timeline
    name: str
    """What messages call the run."""
    non_finite_voxels: int = 0
    """Voxels of the given brain mask that were left out because they hold NaN or infinity."""
    signal: SignalQuality | None = None
    """Of the run as it was read, before cleaning."""

    @property
    def t_r(self) -> float | None:
        return self.timeline.t_r

    @property
    def length(self) -> int:
        return len(self.uncleaned)

    def cleaned(self, volumes: Volumes | slice = _ALL, voxels: np.ndarray | slice = _ALL) -> np.ndarray:
        """Return some volumes × some voxels of the fluctuations."""
        columns = self.uncleaned[:, voxels] if isinstance(voxels, slice) else self.uncleaned.take(voxels, axis=1)
        return self._in_time(columns, volumes)

    def energy(self) -> tuple[np.ndarray, np.ndarray]:
        """Count the voxels that have a maximum, and a minimum, in each volume."""
        blocks = [slice(first, first + BLOCK_VOXELS) for first in range(0, len(self.mean), BLOCK_VOXELS)]
        e_max, e_min = np.sum(thread_map(lambda block: volume_energy(self.cleaned(voxels=block).T), blocks), axis=0)
        return e_max, e_min

    def reordered(self, order: np.ndarray) -> Scan:
        """Return the run with its cleaned volumes in another order."""
        timeline = replace(self.timeline, censored=tuple(np.flatnonzero(~self.timeline.usable[order])))
        return replace(self, uncleaned=self.cleaned(order), matrix=None, timeline=timeline)

    @cached_property
    def box(self) -> Box:
        return bounding_box(self.mask)

    def quality(self) -> dict[str, Any]:
        return {
            "Volumes": self.timeline.volumes,
            "DroppedVolumes": self.timeline.dropped,
            "CensoredVolumes": len(self.timeline.censored),
            "VolumesWithoutSignal": self.timeline.blank,
            "UsableVolumes": self.timeline.usable_count,
            "Regressors": list(self.timeline.regressors),
            "DegreesOfFreedom": round(min(self.timeline.freedom, self.timeline.usable_count - 1), 1),
            "MeanFramewiseDisplacement": self.timeline.mean_fd,
            "BrainVoxels": len(self.mean),
            "NonFiniteVoxels": self.non_finite_voxels,
            "ExampleVoxel": [float(f"{value:.4g}") for value in self.example_voxel()],
            **(self.signal.summary() if self.signal else {}),
        }

    def example_voxel(self) -> np.ndarray:
        """Return a lively voxel's series, for figures. The very liveliest are mostly artefacts."""
        some = self.cleaned(voxels=slice(None, None, max(1, len(self.mean) // 500)))
        return some[:, np.argsort(some.std(axis=0))[int(0.9 * some.shape[1])]]

    def signature(self) -> np.ndarray:
        """Return the few values by which a model of format version 1 knows the runs that trained it."""
        voxels = np.linspace(0, len(self.mean) - 1, 10).astype(int)[1:-1]
        values = self.cleaned(np.linspace(0, self.length - 1, 6).astype(int), voxels).ravel()
        return values / (np.linalg.norm(values) or 1)

    def fluctuations(self, volumes: Volumes | None = None, *, keep_mean: bool = False) -> np.ndarray:
        """Return some volumes, or all, as a new time × voxels array."""
        wanted = _ALL if volumes is None else np.asarray(volumes)
        # A filter leaves a trace of a mean. Removing it makes a scan equal to its saved image read again.
        if self.matrix is None:
            rows = self.uncleaned[wanted] - self.uncleaned.mean(axis=0)
        else:
            rows = (self.matrix[wanted] - self.matrix.mean(axis=0)) @ self.uncleaned
        if keep_mean:
            rows += self.mean
        return rows

    def averages(self, weights: csr_array) -> np.ndarray:
        """Return the usable volumes × the weighted sums that the rows of ``weights`` describe, z-scored."""
        weights = weights.astype(np.float32)
        # One product with all volumes would copy the run, to transpose it.
        by_volume = np.array([weights @ volume for volume in self.uncleaned])
        sums = self._in_time(by_volume, self.timeline.usable).astype(float)
        sums -= sums.mean(axis=0)
        return sums / (sums.std(axis=0) + 1e-300)

    def tensor(self, rows: np.ndarray, box: Box | None = None) -> np.ndarray:
        """Put rows of voxel values in their place: x, y, z, time, cropped to the brain by default."""
        return unmask(rows, self.mask[box or self.box])

    def uncropped(self, by_mode: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Pad a vector or a square matrix for each mode of ``tensor`` out to the whole grid."""
        pads = [(side.start, n - side.stop) for side, n in zip(self.box, self.grid.shape, strict=True)]
        return [np.pad(array, pad) for array, pad in zip(by_mode, [*pads, (0, 0)], strict=True)]

    def image(self, rows: np.ndarray) -> nb.Nifti1Image:
        """Return rows of voxel values as a 4D image on the whole grid, or one row as a 3D image."""
        data = self.tensor(np.atleast_2d(rows), self.grid.whole)
        image = nb.Nifti1Image(data if rows.ndim == 2 else data[..., 0], np.array(self.grid.affine))
        image.header.set_xyzt_units("mm", "sec")
        if rows.ndim == 2:
            image.header.set_zooms((*self.grid.voxel_sizes, self.t_r or 0))
        return image

    def cleaned_image(self, *, keep_mean: bool = False) -> nb.Nifti1Image:
        """Return the whole run, with a header that says how it was cleaned and which volumes are censored."""
        image = self.image(self.cleaned() + self.mean if keep_mean else self.cleaned())
        write_history(image, self.timeline)
        return image

    def _in_time(self, columns: np.ndarray, volumes: Volumes | slice) -> np.ndarray:
        """Clean voxels, or sums of them, and return some volumes."""
        return columns[volumes] if self.matrix is None else self.matrix[volumes] @ columns


def unmask(rows: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return x, y, z, time from rows of the values inside ``mask``."""
    volumes = np.zeros((len(rows), *mask.shape[::-1]), rows.dtype)
    inside = np.ascontiguousarray(mask.T)
    for volume, row in zip(volumes, rows, strict=True):
        volume[inside] = row
    return volumes.T
