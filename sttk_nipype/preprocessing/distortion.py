"""Susceptibility distortion: from a field map to the shift of each voxel along the phase-encoding axis."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..errors import InputError
from .programs import Volume, Workspace
from .registration import refine_rigid, without_bias

_LEAST_OVERLAP = 0.3
_FIELD_SMOOTHING = 2.0  # mm, the SD of a Gaussian.
_HEAD_FRACTION = 0.08  # Of the brightness of bright tissue.


@dataclass(frozen=True, eq=False)
class Shifts:
    """How many voxels along ``axis`` from its true place the signal of each voxel of a run was recorded."""

    volume: Volume
    axis: int

    def arguments(self, workspace: Workspace) -> list[str]:
        """Return what makes niimath's resampling undo them."""
        return ["-vsm", workspace.put("shifts.nii", self.volume.voxels, self.volume.grid), "ijk"[self.axis]]

    def undo(self, volume: Volume, workspace: Workspace) -> Volume:
        source = workspace.put("distorted.nii", volume.voxels, volume.grid)
        workspace.niimath(source, "-resample", source, *self.arguments(workspace), "-jacobian", "unwarped.nii")
        return Volume(workspace.get("unwarped.nii").reshape(volume.grid.shape), volume.grid)


@dataclass(frozen=True, eq=False)
class Distortion:
    """Everything is on the grid of the run's reference volume."""

    shifts: Shifts
    usual_shift: float
    """The shift in mm that 95% of the brain stay under."""
    magnitude: np.ndarray
    """The field map's magnitude image, which is not distorted."""
    match_before: float
    """The correlation of the reference volume's detail with the magnitude image's."""
    match_after: float


def unwrap_field(phase: Volume, magnitude: Volume, echo_time_difference: float, workspace: Workspace) -> Volume:
    """Unwrap a phase difference in radians to a field in Hz. Both are NaN where the phase was masked."""
    is_measured = ~np.isnan(phase.voxels)
    workspace.put("phase.nii", np.angle(np.exp(1j * np.nan_to_num(phase.voxels))), phase.grid)
    workspace.put("magnitude.nii", magnitude.voxels, phase.grid)
    workspace.put("brain.nii", _brain(magnitude, workspace) & is_measured, phase.grid)
    workspace.niimath("phase.nii", "-romeo", "magnitude.nii", "-k", "brain.nii", "-no-phase-rescale", "unwrapped.nii")
    hertz = workspace.get("unwrapped.nii") / (2 * np.pi * echo_time_difference)
    return Volume(np.where(is_measured, hertz, np.nan), phase.grid)


def estimate_distortion(
    reference: Volume, field: Volume, magnitude: Volume, axis: int, seconds: float, workspace: Workspace
) -> Distortion:
    """Bring a field in Hz to the reference volume. ``seconds`` is the readout time, with the sign of the direction."""
    shifts = Volume(_smooth_field(field, _brain(magnitude, workspace), workspace) * seconds, field.grid)
    magnitude = without_bias(magnitude, workspace)
    distorted = without_bias(reference, workspace)
    brain = _brain(distorted, workspace)
    region = ndimage.binary_dilation(brain, iterations=3)

    def placed(matrix: np.ndarray) -> Shifts:
        return Shifts(Volume(shifts.on(reference.grid, matrix, "nearest"), reference.grid), axis)

    # The head has moved since the field map. How far is best seen once the distortion is nearly gone.
    rough = refine_rigid(distorted, region, magnitude, np.eye(4), workspace)
    corrected = placed(rough).undo(distorted, workspace)
    # greedy can leave a good start by several degrees, so its coarse level is skipped and its result is checked.
    refined = refine_rigid(corrected, region, magnitude, rough, workspace, "40")
    shared = region & ndimage.binary_erosion(magnitude.seen_on(reference.grid, rough))
    matrix = max(
        (refined, rough),
        key=lambda start: _match(corrected.voxels, magnitude.on(reference.grid, start, "nearest"), shared),
    )
    final = placed(matrix)

    seen = ndimage.binary_erosion(magnitude.seen_on(reference.grid, matrix))
    if seen[brain].mean() < _LEAST_OVERLAP:
        raise _flaw(workspace, f"its field map covers {seen[brain].mean():.0%} of its brain")
    region &= seen
    before = _match(distorted.voxels, magnitude.on(reference.grid, rough, "nearest"), region)
    after = _match(final.undo(distorted, workspace).voxels, magnitude.on(reference.grid, matrix, "nearest"), region)
    usual = np.percentile(np.abs(final.volume.voxels[brain]), 95) * reference.grid.voxel_sizes[axis]
    return Distortion(final, float(usual), magnitude.on(reference.grid, matrix), before, after)


def _brain(image: Volume, workspace: Workspace) -> np.ndarray:
    """Return the largest bright part of a head, without the thin scalp."""
    sizes = image.grid.voxel_sizes
    head = image.voxels > _HEAD_FRACTION * np.percentile(image.voxels, 98)
    # Brightness is judged locally, because the middle of a head is far darker than what lies near the coils.
    nearby, weight = (ndimage.gaussian_filter(each, 12 / sizes) for each in (image.voxels * head, 1.0 * head))
    bright = head & (image.voxels * weight > 0.55 * nearby)
    depth = max(1, round(6 / sizes.mean()))
    parts, count = ndimage.label(ndimage.binary_erosion(bright, iterations=depth))
    if not count:
        raise _flaw(workspace, "it or its field map's magnitude image shows no brain")
    core = parts == 1 + np.bincount(parts[parts > 0] - 1).argmax()
    return ndimage.binary_dilation(core, iterations=depth, mask=bright)


def _flaw(workspace: Workspace, cause: str) -> InputError:
    return InputError(f"{workspace.name}: {cause}; correct the field map, or give --ignore fieldmaps")


def _smooth_field(field: Volume, brain: np.ndarray, workspace: Workspace) -> np.ndarray:
    """Continue the field past the brain, where it is noise, and remove its median, to which the scanner tunes."""
    sizes = field.grid.voxel_sizes
    brain = ndimage.binary_erosion(ndimage.binary_fill_holes(brain), border_value=1) & brain  # The rim holds fat.
    is_measured = ~np.isnan(field.voxels)
    if (fraction := is_measured[brain].mean()) < _LEAST_OVERLAP:
        raise _flaw(workspace, f"its field map is masked to {fraction:.0%} of the brain")
    brain &= is_measured
    nearest = ndimage.distance_transform_edt(~brain, sizes, return_distances=False, return_indices=True)
    despiked = ndimage.median_filter(field.voxels[tuple(nearest)], 3, mode="nearest")
    return ndimage.gaussian_filter(despiked, _FIELD_SMOOTHING / sizes, mode="nearest") - np.median(field.voxels[brain])


def _match(one: np.ndarray, other: np.ndarray, region: np.ndarray) -> float:
    details = [(each - ndimage.gaussian_filter(each, 3))[region] for each in (one, other)]
    return float(np.corrcoef(details)[0, 1])
