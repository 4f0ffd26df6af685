"""The template: the symmetric MNI ICBM152 2009a that Nilearn ships, on the paper's 3 mm grid."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from ..numerics.grids import Grid, resample
from ..scans.images import Image

SPACE = "MNI152NLin2009aSym"
GRID = Grid.of((61, 73, 61), from_matvec(3 * np.eye(3), (-90, -126, -72)))
FINE_GRID = Grid.of((91, 109, 91), from_matvec(2 * np.eye(3), (-90, -126, -72)))


@dataclass(frozen=True, eq=False)
class Template:
    grid: Grid
    t1w: np.ndarray
    grey: np.ndarray
    white: np.ndarray
    fluid: np.ndarray

    @property
    def brain(self) -> np.ndarray:
        return self.grey + self.white + self.fluid > 0.5

    @property
    def epi(self) -> np.ndarray:
        """The contrast of a T2*-weighted image: fluid is brightest and white matter darkest."""
        return self.fluid + 0.8 * self.grey + 0.6 * self.white


def original(kind: str) -> tuple[np.ndarray, Grid]:
    """Return the ``t1w``, ``grey`` or ``white`` image at 1 mm, scaled to a maximum of 1."""
    from nilearn import datasets

    paths = {
        "t1w": datasets.MNI152_FILE_PATH,
        "grey": datasets.GM_MNI152_FILE_PATH,
        "white": datasets.WM_MNI152_FILE_PATH,
    }
    image = Image(paths[kind], dimensions=3)
    volume = image.volume().astype(np.float32)
    return volume / volume.max(), image.grid


@cache
def template(grid: Grid = GRID) -> Template:
    (t1w, source), (grey, _), (white, _) = map(original, ("t1w", "grey", "white"))
    t1w, grey, white, inside = (resample(each, source, grid, antialias=True) for each in (t1w, grey, white, t1w > 0))
    inside[ndimage.binary_erosion(ndimage.binary_fill_holes(inside > 0.5))] = 1
    return Template(grid, t1w, grey, white, (inside - grey - white).clip(0))
