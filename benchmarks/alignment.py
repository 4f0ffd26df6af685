"""Whether the registration's quality measure tells good alignments from damaged ones.

python benchmarks/alignment.py CACHE [--epi FILE ...] [--t1w FILE ...]

Each head is registered as it is, with less tissue contrast, with enlarged ventricles and at a child's size. Each result
is then damaged in known ways. A second table is of cropped runs, whose error is their distance from the whole head.
Registrations are kept in the folder CACHE, so that a second call only judges.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import nibabel as nb
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation
from timing import row

from sttk_nipype.formats.registrations import load_registration, save_registration
from sttk_nipype.numerics.grids import Grid, resample
from sttk_nipype.preprocessing import registration
from sttk_nipype.preprocessing.programs import Volume, Workspace
from sttk_nipype.preprocessing.quality import EPI, T1W, alignment
from sttk_nipype.preprocessing.registration import CENTRE, compute_mean_distance, get_exclusion_reason
from sttk_nipype.preprocessing.template import GRID, template
from sttk_nipype.scans.images import Image


def about_centre(linear):
    return from_matvec(linear, CENTRE - linear @ CENTRE)


def turned(axis, degrees):
    return about_centre(Rotation.from_euler(axis, degrees, degrees=True).as_matrix())


DAMAGE = {
    "Shifted by 12 mm": [from_matvec(np.eye(3), 12 * sign * axis) for axis in np.eye(3) for sign in (1, -1)],
    "Rotated by 25°": [turned(axis, 25 * sign) for axis in "xyz" for sign in (1, -1)],
    "Upside down": [turned(axis, 180) for axis in "xy"],
    "Back to front": [turned("z", 180)],
    "Squeezed into a slab": [about_centre(np.diag([1, 1, share])) for share in (0.5, 0.75)],
    "Stretched over half a head": [from_matvec(np.diag([0.5, 1, 1]), [35, 0, 0])],
}
# The hardest to notice: the optimiser has made the best of a wrong start.
WRONG_STARTS = {"Upside down": turned("y", 180), "Back to front": turned("z", 180), "Nose down": turned("x", 90)}
# The axis in RAS order, and the millimetres of the brain that are cut from its low and its high end.
CROPS = [
    *((2, depth, 0) for depth in (30, 45, 60, 75)),
    *((2, 0, depth) for depth in (10, 20, 30, 45, 65)),
    *((2, depth, depth - 15) for depth in (25, 35, 45)),
    *((0, depth, 0) for depth in (30, 65)),
    *((1, 0, depth) for depth in (40, 80)),
    (1, 40, 0),
]
LOW_CONTRAST_CROPS = [(2, 40, 0), (2, 0, 25), (2, 0, 40), (1, 35, 0)]
MAX_ERROR = 6  # mm


def in_head(volume, found):
    """Bring a volume from the template's grid to that of a registered head."""
    return Volume(volume, GRID).on(found.image.grid, np.linalg.inv(found.matrix))


def with_contrast(found, share):
    """Keep a share of the differences between tissues, and add noise of 3%."""
    voxels = found.image.voxels
    inside = in_head(ndimage.binary_erosion(template().brain), found)
    level = np.median(voxels[inside > 0.5])
    noise = np.random.default_rng(0).normal(0, 0.03 * level, voxels.shape)
    tissue = inside * ndimage.binary_fill_holes(voxels > 0.5 * level)
    return Volume(np.abs(voxels + tissue * (1 - share) * (level - voxels) + noise), found.image.grid)


def with_large_ventricles(found):
    """Widen the ventricles by 6 mm on every side, which makes them about five times as large."""
    target = template()
    deep = ndimage.binary_erosion(target.brain, iterations=8)
    ventricles = deep & (target.fluid > 0.8)
    fluid = np.median(found.image.voxels[in_head(ventricles, found) > 0.9])
    widened = in_head(ndimage.distance_transform_edt(~ventricles) <= 2.5, found)
    return Volume(found.image.voxels * (1 - widened) + fluid * widened, found.image.grid)


def child_sized(found):
    """Shrink the head to 85% in length, which is 61% in volume."""
    grid = found.image.grid
    return Volume(found.image.voxels, Grid.of(grid.shape, np.diag([0.85, 0.85, 0.85, 1]) @ grid.affine))


VARIANTS = {
    "A third of the contrast": lambda found: with_contrast(found, 1 / 3),
    "No contrast": lambda found: with_contrast(found, 0),
    "Enlarged ventricles": with_large_ventricles,
    "Child-sized": child_sized,
}


def cached(file, compute, *arguments):
    if not file.exists():
        save_registration(file, compute(*arguments))
    return load_registration(file)


def from_wrong_start(found, start, modality, workspace):
    matrix = registration.refine_affine(found.image, modality, found.matrix @ start, workspace)
    return registration.Registration(found.image, matrix, alignment(found.image, matrix, modality))


def load_first_volume(path):
    image = Image(path, dimensions=nb.load(path).ndim)
    grid = image.grid.coarsened(2)
    return Volume(resample(next(image.chunks())[..., 0], image.grid, grid, antialias=True), grid)


def register(path, label, volume, modality, cache):
    """Return the affine registration, and the one that is used, which for a run is refined on the brain in view."""
    workspace = Workspace(cache, str(path))
    name = f"{path.name.split('.')[0]} {label}".strip()
    affine = cached(
        cache / f"{name}.npz",
        lambda: registration.register_affine(registration.without_bias(volume, workspace), modality, workspace),
    )
    if modality is T1W:
        return affine, affine
    return affine, cached(cache / f"{name} refined.npz", registration.refine_in_view, affine, workspace)


def cases(path, modality, cache):
    """Yield the variant, the damage (empty for none), the image and the matrix of every case of one head."""
    workspace = Workspace(cache, str(path))
    name = path.name.split(".")[0]
    heads = {"As scanned": register(path, "", load_first_volume(path), modality, cache)}
    for variant, change in VARIANTS.items():
        heads[variant] = register(path, variant, change(heads["As scanned"][0]), modality, cache)
    for variant, (found, refined) in heads.items():
        yield variant, "", found.image, refined.matrix
        for damage, matrices in DAMAGE.items():
            for matrix in matrices:
                yield variant, damage, found.image, found.matrix @ matrix
        half = in_head(np.indices(GRID.shape)[0] < GRID.shape[0] // 2, found)
        yield variant, "Half of the head blank", Volume(found.image.voxels * half, found.image.grid), found.matrix
        for damage, start in WRONG_STARTS.items():
            wrong = cached(
                cache / f"{name} {variant} {damage}.npz", from_wrong_start, found, start, modality, workspace
            )
            if compute_mean_distance(wrong.matrix, found.matrix) > 15:  # Or else the optimiser has found its way back.
                yield variant, f"{damage}, then optimised", found.image, wrong.matrix


class CropResult(NamedTuple):
    coverage: float
    """By the whole head's registration."""
    affine_error: float
    error: float
    is_kept: bool


def crop_volume(volume, matrix, axis, low, high):
    to_voxels = np.linalg.solve(volume.grid.affine, matrix @ GRID.affine)
    brain = apply_affine(to_voxels, np.argwhere(template().brain))[:, axis]
    size = volume.grid.voxel_sizes[axis]
    start = max(0, round(brain.min() + low / size)) if low else 0
    stop = round(brain.max() - high / size) + 1 if high else None
    voxels = volume.voxels[(slice(None),) * axis + (slice(start, stop),)]
    return Volume(voxels, Grid.of(voxels.shape, volume.grid.affine @ from_matvec(np.eye(3), start * np.eye(3)[axis])))


def register_crops(path, cache):
    volume = load_first_volume(path)
    whole, _ = register(path, "", volume, EPI, cache)
    heads = [("", volume, CROPS), ("low contrast ", with_contrast(whole, 1 / 3), LOW_CONTRAST_CROPS)]
    for prefix, head, crops in heads:
        for crop in crops:
            cropped = crop_volume(head, whole.matrix, *crop)
            affine, refined = register(path, prefix + " ".join(map(str, crop)), cropped, EPI, cache)
            in_view = cropped.seen_on(GRID, whole.matrix)
            errors = (compute_mean_distance(found.matrix, whole.matrix, in_view) for found in (affine, refined))
            yield CropResult(in_view[template().brain].mean(), *errors, not get_exclusion_reason(refined))


def print_crop_table(paths, cache):
    results = [result for path in paths for result in register_crops(path, cache)]
    misplaced = f"Over {MAX_ERROR} mm off"
    row("Brain in view", f"{misplaced}, unrefined", f"{misplaced}, refined", "Kept", "Largest error of those kept")
    row(*["---"] * 5)
    for low, high in [(0.9, 1), (0.82, 0.9), (0.75, 0.82), (0, 0.75)]:
        group = [result for result in results if low < result.coverage <= high]
        kept_errors = [result.error for result in group if result.is_kept]
        row(
            f"{low:.0%} to {high:.0%}",
            sum(result.affine_error > MAX_ERROR for result in group),
            sum(result.error > MAX_ERROR for result in group),
            f"{len(kept_errors)} of {len(group)}",
            f"{max(kept_errors):.1f} mm" if kept_errors else "",
        )


def judge(paths, modality, cache):
    results = defaultdict(list)
    for path in paths:
        for variant, damage, image, matrix in cases(path, modality, cache):
            results[bool(damage), damage or variant].append(alignment(image, matrix, modality))
    for (bad, name), found in sorted(results.items(), key=lambda item: item[0][0]):
        matches = [each.match for each in found]
        accepted = sum(not each.fault(modality) for each in found)
        span = f"{min(matches):.2f} to {max(matches):.2f}"
        row(modality.name, "Bad" if bad else "Good", name, span, f"{accepted} of {len(found)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--epi", type=Path, nargs="*", default=[], help="whole brains; of a run, the first volume")
    parser.add_argument("--t1w", type=Path, nargs="*", default=[])
    given = parser.parse_args()
    given.cache.mkdir(exist_ok=True)
    row("Image", "Alignment", "Case", "Match", "Accepted")
    row(*["---"] * 5)
    judge(given.epi, EPI, given.cache)
    judge(given.t1w, T1W, given.cache)
    print()
    print_crop_table(given.epi, given.cache)
