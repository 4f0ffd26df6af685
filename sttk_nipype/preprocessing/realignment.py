"""What is done to a run in its own space: a reference volume, head motion and slice timing."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..scans.images import Image
from ..scans.timeline import blank_volumes, bright_volumes
from .programs import Workspace

MOTION_COLUMNS = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]
MIN_SLICES = 12
MAX_VOXEL_SIZE = 8.0


def check_raw(image: Image) -> None:
    """Refuse a run whose header shows that it cannot be registered."""
    if min(image.grid.shape) < MIN_SLICES or image.grid.voxel_sizes.max() > MAX_VOXEL_SIZE:
        raise image.error(
            f"{image.grid} are too few or too coarse to register; if it is aligned, give --input-type preprocessed"
        )


class Prepared(NamedTuple):
    bold: Path
    """The run in RAS order. A blank volume is replaced by a neighbour, so that it misleads no later step."""
    reference: Path
    """Its most typical volume."""
    dummies: int
    """The number of non-steady-state volumes."""
    blank: list[int]
    """The volumes without signal."""


def prepare(image: Image, dummies: int | None, workspace: Workspace) -> Prepared:
    """Write a run and its reference volume. Without ``dummies``, the first volumes that are too bright are counted."""
    check_raw(image)
    data = np.empty((*image.grid.shape, image.length), np.float32, order="F")
    done = 0
    for chunk in image.chunks():
        data[..., done : done + chunk.shape[3]] = np.nan_to_num(chunk, posinf=0, neginf=0)
        done += chunk.shape[3]
    some = data[::2, ::2, ::2]
    mean = some.mean(axis=3)
    head = some[mean > mean.mean()]
    if not np.ptp(head, axis=1).any():
        raise image.error("no voxel of the brain varies over time; the image is empty")
    blank = blank_volumes(head.T)
    neighbours = _nearest_with_signal(blank)
    for volume in np.flatnonzero(blank):
        data[..., volume] = data[..., neighbours[volume]]
    head = head[:, neighbours]
    dummies = bright_volumes(head.mean(axis=0)) if dummies is None else min(dummies, image.length - 1)
    candidates = np.unique(neighbours[dummies:])
    steady = head[:, candidates]
    typical = candidates[np.abs(steady - np.median(steady, axis=1, keepdims=True)).mean(axis=0).argmin()]
    bold = workspace.folder / workspace.put("bold.nii", data, image.grid)
    reference = workspace.folder / workspace.put("reference.nii", data[..., typical], image.grid)
    return Prepared(bold, reference, dummies, np.flatnonzero(blank).tolist())


def _nearest_with_signal(blank: np.ndarray) -> np.ndarray:
    return ndimage.distance_transform_edt(blank, return_distances=False, return_indices=True)[0]


def estimate_motion(bold: Path, reference: Path, workspace: Workspace) -> Path:
    workspace.niimath(bold, "-moco", "-ref", reference, "-estimate", "motion.1D")
    return workspace.folder / "motion.1D"


def motion_parameters(file: Path) -> np.ndarray:
    """Return how the head has moved from the reference, in mm and radians along ``MOTION_COLUMNS``."""
    roll, pitch, yaw, superior, left, posterior = np.loadtxt(file, ndmin=2).T
    return np.column_stack([left, posterior, -superior, *np.radians([pitch, yaw, -roll])])


def slice_times(image: Image, timing: Sequence[float], direction: str | None, t_r: float) -> tuple[int, np.ndarray]:
    """Return the slice axis and the time of each slice, both in RAS order."""
    axes = {f"{name}{sign}": axis for axis, name in enumerate("ijk") for sign in ("", "-")}
    in_header = image.header.get_dim_info()[2] if hasattr(image.header, "get_dim_info") else None
    axis = axes.get(str(direction)) if direction else 2 if in_header is None else in_header
    if axis is None:
        problem = f"SliceEncodingDirection is {direction!r}, not one of {', '.join(axes)}"
    elif not isinstance(timing, Sequence) or not all(isinstance(time, int | float) for time in timing):
        problem = "SliceTiming is not a list of numbers"
    elif len(timing) != image.data.shape[axis]:
        problem = f"SliceTiming has {len(timing)} values for {image.data.shape[axis]} slices"
    elif not 0 <= min(timing) <= max(timing) <= t_r:
        problem = f"SliceTiming runs from {min(timing):g} to {max(timing):g}, which is not seconds within the TR"
    else:
        ras_axis, flip = image.orientation[axis].astype(int)
        return int(ras_axis), np.array(timing, float)[:: -flip if str(direction).endswith("-") else flip]
    raise image.error(f"{problem}; correct the sidecar, or give --ignore slicetiming")


def compute_start_time(times: np.ndarray) -> float:
    """Return the time in seconds that slice-timing correction moves every slice to: the middle of the acquisition."""
    return round(float(times.min() + times.max()) / 2, 6)


def correct_slice_timing(
    bold: Path, axis: int, times: np.ndarray, t_r: float, dummies: int, blank: Sequence[int], workspace: Workspace
) -> Path:
    """Move every slice to the middle of the acquisition.

    Non-steady-state volumes are left out, as they would ring, and so are blank volumes at either end.
    """
    data = workspace.get(str(bold))
    grid = Image(bold).grid
    counted = np.setdiff1d(np.arange(dummies, data.shape[3]), blank)
    if len(counted) < 2:
        return bold
    steady = np.moveaxis(
        data[..., counted[0] : counted[-1] + 1], axis, 2
    )  # niimath takes the third axis for the slices.
    workspace.put("slices.nii", steady, grid, t_r)
    listed = ",".join(f"{time:.6f}" for time in times)
    workspace.niimath("slices.nii", "-stc", "--slicetiming", listed, "-tzero", compute_start_time(times), "slices.nii")
    steady[:] = workspace.get("slices.nii")
    return workspace.folder / workspace.put("slices.nii", data, grid)
