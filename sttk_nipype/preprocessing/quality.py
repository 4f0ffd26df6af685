"""How well an image lies on the template.

The brain's outline is there at any tissue contrast, so it decides for a run. The pattern of the tissues adds evidence
where an image shows one, and never counts against an image that does not.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from .programs import Volume
from .template import GRID, template

SCALES = (0.6, 1.35)
MAX_ANISOTROPY = 1.45
# Of less of the brain, a run's own outline does not fix its size, and a wrong size can match as well as the right one.
MIN_COVERAGE_WITHOUT_T1W = 0.8
_ACROSS = np.linspace(-7.5, 7.5, 11)  # mm from the brain's surface, outwards.
_FEWEST_SAMPLES = 100


@dataclass(frozen=True)
class Modality:
    """What is asked of one kind of image."""

    name: str
    """The template's image that it is registered to."""
    outline_weight: float
    least_match: float
    """Under it, a registration has failed."""
    good_match: float
    """From it on, no other start is tried."""
    least_coverage: float


EPI = Modality("epi", outline_weight=0.75, least_match=0.6, good_match=0.7, least_coverage=0.3)
# The scalp blurs a T1w's outline, but its tissues always differ. Its warp serves the whole brain, so it must show most.
T1W = Modality("t1w", outline_weight=0.5, least_match=0.47, good_match=0.6, least_coverage=0.75)


class Alignment(NamedTuple):
    match: float
    """From 0 to 1: a weighted mean of how well the outline and the tissues agree with the template's."""
    coverage: float
    """The share of the template's brain that is in the field of view."""
    scales: tuple[float, ...]

    def fault(self, modality: Modality) -> str:
        """Say why the alignment cannot be used, if it cannot."""
        if self.coverage < modality.least_coverage:
            return (
                f"it covers {self.coverage:.0%} of the brain, under the {modality.least_coverage:.0%} that are needed"
            )
        low = min(self.scales)
        high = max(self.scales)
        if low < SCALES[0] or high > SCALES[1] or high > MAX_ANISOTROPY * low:
            return f"the brain would be {low:.2f} to {high:.2f} times the template's size"
        if self.match < modality.least_match:
            return (
                f"its match with the template is {self.match:.2f}, under the {modality.least_match:.2f} that is needed"
            )
        return ""


def alignment(image: Volume, matrix: np.ndarray, modality: Modality = EPI) -> Alignment:
    """Judge a matrix from the template's to the image's millimetres.

    A non-linear warp is never judged: it makes a wrong alignment look right too.
    """
    seen = image.seen_on(GRID, matrix)
    outline = _outline_match(image, matrix)
    tissues = _tissue_match(image.on(GRID, matrix), seen, modality)
    match = modality.outline_weight * outline + (1 - modality.outline_weight) * max(tissues, 0)
    scales = np.linalg.svd(matrix[:3, :3], compute_uv=False)
    return Alignment(match, float(seen[template().brain].mean()), tuple(scales.tolist()))


def _outline_match(image: Volume, matrix: np.ndarray) -> float:
    """Return how much of the brightness across the template's surface a step down at that surface explains."""
    positions = apply_affine(np.linalg.solve(image.grid.affine, matrix), _surface_crossings())
    profiles = ndimage.map_coordinates(image.voxels, np.moveaxis(positions, 2, 0), float, order=1, cval=np.nan)
    profiles = profiles[np.isfinite(profiles).all(axis=1)]
    if len(profiles) < _FEWEST_SAMPLES:
        return 0
    profiles -= profiles.mean(axis=1, keepdims=True)
    step = -np.tanh(_ACROSS / 2)
    correlations = profiles @ step / (np.linalg.norm(profiles, axis=1) * np.linalg.norm(step) + 1e-6)
    return float(np.mean(correlations.clip(0) ** 2))


@cache
def _surface_crossings() -> np.ndarray:
    """Return short lines through the template's surface, in mm: line, point, axis."""
    brain = template().brain
    surface = brain & ~ndimage.binary_erosion(brain)
    slopes = np.gradient(ndimage.gaussian_filter(brain.astype(float), 1.5))
    outwards = -np.column_stack([slope[surface] for slope in slopes])
    outwards /= np.linalg.norm(outwards, axis=1, keepdims=True) + 1e-9
    points = apply_affine(GRID.affine, np.argwhere(surface) + 0.4 * outwards)
    # Above the sinuses and the ear canals, every run loses its signal.
    skull_base = (outwards[:, 2] < -0.3) & (points[:, 1] > -45)
    return points[~skull_base, None] + _ACROSS[:, None] * outwards[~skull_base, None]


def _tissue_match(voxels: np.ndarray, seen: np.ndarray, modality: Modality) -> float:
    """Return the correlation of the image's detail with the template's, well inside the brain."""
    region = ndimage.binary_erosion(template().brain, iterations=3) & seen
    if modality is EPI and region.any():  # Lost signal would outweigh all of the tissues' contrast.
        region &= voxels > 0.5 * np.median(voxels[region])
    if region.sum() < _FEWEST_SAMPLES:
        return 0
    weights = {sigma: ndimage.gaussian_filter(region.astype(np.float32), sigma)[region] for sigma in (0.8, 3)}

    def detail(image: np.ndarray) -> np.ndarray:
        fine, coarse = (ndimage.gaussian_filter(image * region, sigma)[region] / w for sigma, w in weights.items())
        # A few bright vessels or wide ventricles must not count for more than the rest of the brain.
        limited = np.tanh((fine - coarse) / (2 * np.median(np.abs(fine - coarse)) + 1e-6))
        return (limited - limited.mean()) / (limited.std() + 1e-6)

    return float(np.mean(detail(voxels) * detail(getattr(template(), modality.name))))
