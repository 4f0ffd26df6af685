"""Finding the transforms to the template. A matrix maps the template's millimetres to the image's."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.linalg import polar
from scipy.spatial.transform import Rotation

from ..errors import Excluded, InputError
from ..numerics.boxes import Box, bounding_box
from ..numerics.grids import Grid, resample
from ..scans.images import Image
from .programs import Volume, Workspace
from .quality import EPI, MIN_COVERAGE_WITHOUT_T1W, T1W, Alignment, Modality, alignment
from .template import FINE_GRID, GRID, template

CENTRE = np.array([0.0, -22.0, 10.0])  # Of the template's brain.
_SEARCH_VOXEL_SIZE = 3.3
_NARROWEST_T1W = 70  # mm
_BRIGHT = 99.5  # The percentile that stands for an image's gain.
_FULL_COVERAGE = 0.95  # Squeezing can overstate a coverage of 0.8 as 0.9.
_MAX_REFINEMENTS = 4
_CONVERGED_DISTANCE = 1.5  # mm
_MIN_CUT_AREA = 0.25  # Of the head's largest section. A masked brain ends in smaller ones.


@dataclass(frozen=True, eq=False)
class Registration:
    image: Volume
    """The image that was registered, without its bias field. Of a T1w, the brain alone."""
    matrix: np.ndarray
    quality: Alignment
    warp: np.ndarray | None = None
    """Displacements on the template's grid, as greedy writes them. They come before the matrix."""


def register_t1w(image: Image, workspace: Workspace) -> Registration:
    """Find a T1w's matrix and warp, or raise ``Excluded``."""
    width = (image.grid.voxel_sizes * image.grid.shape).min()
    if width < _NARROWEST_T1W:
        raise Excluded(image.name, f"it is a slab of {width:.0f} mm, which cannot hold a brain")
    grid = image.grid.coarsened(2)
    head = Volume(resample(Volume.of(image).voxels, image.grid, grid, antialias=True), grid)
    if np.percentile(head.voxels, _BRIGHT) <= 0:
        raise Excluded(image.name, "the image is empty")
    head = without_bias(head, workspace)
    found = register_affine(head, T1W, workspace)
    if fault := found.quality.fault(T1W):
        raise Excluded(image.name, fault)
    fine = Volume(template(FINE_GRID).t1w, FINE_GRID)
    warp = _deformable(found, fine, _around_brain(FINE_GRID, 1), "-n 40x30x10 -s 2vox 0.7vox", workspace)
    on_grid = np.stack([resample(warp[..., axis], FINE_GRID, GRID) for axis in range(3)], axis=-1)
    brain = Volume(_around_brain(GRID, 2), GRID).on(grid, np.linalg.inv(found.matrix)) > 0.5
    return replace(found, image=_crop(Volume(head.voxels * brain, grid), bounding_box(brain)), warp=on_grid)


def register_bold(reference: Volume, t1w: Registration | None, workspace: Workspace) -> Registration:
    """Find the matrix of a run's reference volume. Its quality tells whether it can be used.

    A run that fits a registered T1w rigidly takes that T1w's warp. Any other goes straight to the template, and has no
    warp yet.
    """
    reference = without_bias(reference, workspace)
    acquired = _crop_padding(reference)
    straight = cache(lambda: refine_in_view(register_affine(acquired, EPI, workspace), workspace))
    if t1w:
        found = _coregister(acquired, t1w, straight, workspace)
        if not found.quality.fault(EPI):
            return replace(found, image=reference)
    return replace(straight(), image=reference)


def _crop_padding(image: Volume) -> Volume:
    """Remove the slices of zeros where they cut the head, since their edge would pass for the brain's outline."""
    head = image.voxels > image.voxels.mean()
    box = []
    for axis, filled in enumerate(bounding_box(image.voxels > 0)):
        areas = np.moveaxis(head, axis, 0).sum(axis=(1, 2))
        is_cut = areas > _MIN_CUT_AREA * areas.max()
        box.append(slice(filled.start if is_cut[filled.start] else 0, filled.stop if is_cut[filled.stop - 1] else None))
    return _crop(image, tuple(box))


def _crop(image: Volume, box: Box) -> Volume:
    voxels = image.voxels[box]
    corner = from_matvec(np.eye(3), [side.start for side in box])
    return Volume(voxels, Grid.of(voxels.shape, image.grid.affine @ corner))


def get_exclusion_reason(found: Registration) -> str:
    """Say why a result of ``register_bold`` cannot be used, if it cannot."""
    if found.warp is None and found.quality.coverage < MIN_COVERAGE_WITHOUT_T1W:
        return (
            f"it shows only {int(100 * found.quality.coverage)}% of the brain, and under "
            f"{MIN_COVERAGE_WITHOUT_T1W:.0%} a registration cannot be verified without a usable T1w"
        )
    return found.quality.fault(EPI)


def refine_in_view(found: Registration, workspace: Workspace) -> Registration:
    """Refine the matrix of a run that lacks part of the brain, on the part that is in view.

    greedy's metric grows with the overlap, so it squeezes the template into the field of view, which also overstates
    the coverage. With the region fixed beforehand, squeezing gains nothing.
    """
    # A failed registration gets no second chance: it would only match better, and stay wrong.
    if found.quality.match < EPI.least_match or not EPI.least_coverage <= found.quality.coverage < _FULL_COVERAGE:
        return found
    matrix = found.matrix
    for _ in range(_MAX_REFINEMENTS):
        start = matrix
        in_view = ndimage.binary_erosion(found.image.seen_on(GRID, start), iterations=2, border_value=1)
        matrix = refine_affine(found.image, EPI, start, workspace, in_view)
        if compute_mean_distance(matrix, start, in_view) < _CONVERGED_DISTANCE:
            break
    return Registration(found.image, matrix, alignment(found.image, matrix))


def compute_mean_distance(matrix: np.ndarray, other: np.ndarray, region: np.ndarray | bool = True) -> float:
    """Return the mean distance in mm between where two matrices put the template's brain, within ``region``."""
    points = apply_affine(GRID.affine, np.argwhere(template().brain & region))
    return float(np.linalg.norm(apply_affine(matrix, points) - apply_affine(other, points), axis=1).mean())


def with_warp(found: Registration, workspace: Workspace) -> Registration:
    """Add the non-linear step where no T1w gave one. It is stiff, so that lost signal is not filled by stretching."""
    if found.warp is not None:
        return found
    # The edge of the field of view looks like the edge of the brain, and would be pulled there.
    region = _around_brain(GRID, 2) & ndimage.binary_erosion(found.image.seen_on(GRID, found.matrix), iterations=2)
    schedule = "-n 15x15 -s 3vox 1.5vox -e 0.5"
    return replace(found, warp=_deformable(found, Volume(template().epi, GRID), region, schedule, workspace))


def refine_rigid(
    fixed: Volume,
    region: np.ndarray,
    moving: Volume,
    start: np.ndarray,
    workspace: Workspace,
    iterations: str = "40x20",
) -> np.ndarray:
    """Return the rigid matrix near ``start`` from one image of a head to another, judged in a region of the first."""
    return _refined(f"{_pair(fixed, region, moving, workspace)} -dof 6 -m NMI -n {iterations}", start, workspace)


def refine_affine(
    image: Volume, modality: Modality, start: np.ndarray, workspace: Workspace, region: np.ndarray | bool = True
) -> np.ndarray:
    """Return the best matrix near ``start``, judged on the template's brain within ``region``."""
    brain = _around_brain(GRID, 1 if modality is T1W else 2)
    pair = _pair(Volume(getattr(template(), modality.name), GRID), brain & region, image, workspace)
    return _refined(f"{pair} -dof 12 -m WNCC 3x3x3 -n 40x15", start, workspace)


def register_affine(image: Volume, modality: Modality, workspace: Workspace) -> Registration:
    """Find the matrix of an image without a bias field, from as many starts as it takes."""

    def searched(*seed: str) -> np.ndarray:
        # The fast search fails on voxels a hair over 2 or 4 mm, and its fallback takes a minute.
        steps = _SEARCH_VOXEL_SIZE / image.grid.voxel_sizes
        grid = Grid.of((image.grid.shape / steps).tolist(), np.array(image.grid.affine) @ np.diag([*steps, 1]))
        source = workspace.put("searched.nii", resample(image.voxels, image.grid, grid, antialias=True), grid)
        target = workspace.put("target.nii", getattr(template(), modality.name), GRID)
        workspace.niimath(source, "-allineate", target, "-cost", "fast", *seed, "-savemat", "start.json", "start.nii")
        return np.array(json.loads((workspace.folder / "start.json").read_text())["fixed_to_moving"])

    def starts() -> Iterator[np.ndarray]:
        with suppress(InputError):  # It gives up on some images that the other starts can place.
            yield searched("-com")
        centre = apply_affine(image.grid.affine, ndimage.center_of_mass(image.voxels > image.voxels.mean()))
        # Slices follow the head more closely than the scanner's axes do.
        slices = polar(np.array(image.grid.affine)[:3, :3])[0]
        for pitch in (0, 25, -25):
            rotation = slices @ Rotation.from_euler("x", pitch, degrees=True).as_matrix()
            yield from_matvec(rotation, centre - rotation @ CENTRE)
        with suppress(InputError):
            yield searched()

    return _best(image, starts(), lambda start: refine_affine(image, modality, start, workspace), modality)


def _coregister(
    reference: Volume, t1w: Registration, straight: Callable[[], Registration], workspace: Workspace
) -> Registration:
    def starts() -> Iterator[np.ndarray]:
        yield np.eye(4)
        between = straight().matrix @ np.linalg.inv(t1w.matrix)
        rotation = polar(between[:3, :3])[0]
        centre = apply_affine(t1w.matrix, CENTRE)
        yield from_matvec(rotation, apply_affine(between, centre) - rotation @ centre)

    def refine(start: np.ndarray) -> np.ndarray:
        brain = ndimage.binary_fill_holes(t1w.image.voxels > 0)
        return refine_rigid(t1w.image, brain, reference, start, workspace) @ t1w.matrix

    return replace(_best(reference, starts(), refine, EPI), warp=t1w.warp)


def _best(
    image: Volume, starts: Iterable[np.ndarray], refine: Callable[[np.ndarray], np.ndarray], modality: Modality
) -> Registration:
    """Refine one start after another, until a result is good."""
    tried = []
    for start in starts:
        try:
            matrix = refine(start)
        except InputError:  # greedy fails where a start leaves the images apart.
            continue
        quality = alignment(image, matrix, modality)
        tried.append(Registration(image, matrix, quality))
        if quality.match >= modality.good_match and not quality.fault(modality):
            break
    if not tried:
        return Registration(image, np.eye(4), Alignment(match=0, coverage=1, scales=(1,)))
    return max(tried, key=lambda each: (not each.quality.fault(modality), each.quality.match))


def _refined(arguments: str, start: np.ndarray, workspace: Workspace) -> np.ndarray:
    np.savetxt(workspace.folder / "start.mat", start)
    workspace.greedy(f"-a {arguments} -jitter 0 -ia start.mat -o refined.mat")
    matrix = np.loadtxt(workspace.folder / "refined.mat")
    return matrix if np.isfinite(matrix).all() and np.linalg.det(matrix) > 0 else start


def _deformable(
    found: Registration, target: Volume, region: np.ndarray, schedule: str, workspace: Workspace
) -> np.ndarray:
    pair = _pair(target, region, found.image, workspace)
    np.savetxt(workspace.folder / "start.mat", found.matrix)
    workspace.greedy(f"{pair} -it start.mat -m WNCC 2x2x2 {schedule} -wp 0 -o warp.nii")
    return workspace.get("warp.nii")[:, :, :, 0]


def _pair(fixed: Volume, region: np.ndarray, moving: Volume, workspace: Workspace) -> str:
    """Write two images, and return greedy's arguments for them. What is outside the field of view is unknown."""
    workspace.put("fixed.nii", fixed.voxels, fixed.grid)
    workspace.put("region.nii", region, fixed.grid)
    workspace.put("moving.nii", moving.voxels, moving.grid)
    workspace.put("seen.nii", np.ones(moving.grid.shape), moving.grid)
    return "-i fixed.nii moving.nii -gm region.nii -mm seen.nii"


def _around_brain(grid: Grid, margin: int) -> np.ndarray:
    return ndimage.binary_dilation(template(grid).brain, iterations=margin)


def without_bias(image: Volume, workspace: Workspace) -> Volume:
    """Remove the bias field and the scanner's gain."""
    bright = np.percentile(image.voxels, _BRIGHT)
    if bright <= 0:
        raise InputError(f"{workspace.name}: the image is empty")
    workspace.niimath(
        workspace.put("biased.nii", image.voxels.clip(0) * (1000 / bright), image.grid), "-n4", "unbiased.nii"
    )
    return Volume(np.nan_to_num(workspace.get("unbiased.nii")) / 1000, image.grid)
