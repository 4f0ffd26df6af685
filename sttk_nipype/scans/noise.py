"""The level of thermal noise in a run: the part of the signal that is white in both space and time.

tSNR also follows the amplitude of neural activity, which a disease can change, so it is no safe covariate.
"""

import numpy as np
from scipy.ndimage import binary_erosion

_MAX_PATCH_COUNT = 800
_MIN_PATCH_COUNT = 10
_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32) / np.float32(np.sqrt(6))  # White noise keeps its variance.
_MIN_WHITENESS = 0.4


def estimate_noise_sd(series: np.ndarray, mask: np.ndarray, volumes: np.ndarray) -> float:
    """Return the median SD of the second differences along both in-plane axes and time.

    ``series`` is time × the voxels of ``mask``, whose first axis is the slice. Only ``volumes`` are used.
    The result is NaN for a run that is both smoothed and low-passed, where these differences hold neural signal.
    """
    centres = np.argwhere(binary_erosion(mask, np.ones((1, 3, 3))))
    times = volumes[1:-1][volumes[2:] - volumes[:-2] == 2]
    if len(centres) < _MIN_PATCH_COUNT or not len(times):
        return np.nan
    centres = centres[:: 1 + len(centres) // _MAX_PATCH_COUNT]
    columns = np.cumsum(mask).reshape(mask.shape) - 1
    patches = np.array([columns[*(centres + np.array([0, y - 1, x - 1])).T] for y, x in np.ndindex(3, 3)])
    values = series.take(patches, axis=1)
    values -= values[times[0]]
    spatial = np.outer(_SECOND_DIFFERENCE, _SECOND_DIFFERENCE).ravel() @ values

    def compute_temporal_difference(rows: np.ndarray) -> np.ndarray:
        return np.tensordot(_SECOND_DIFFERENCE, [rows[times - 1], rows[times], rows[times + 1]], 1)

    both, temporal_only, spatial_only = (
        float(np.median(rows.std(axis=0)))
        for rows in (compute_temporal_difference(spatial), compute_temporal_difference(values[:, 4]), spatial[times])
    )
    return both if both > _MIN_WHITENESS * min(temporal_only, spatial_only) else np.nan
