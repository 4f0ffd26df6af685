"""Numbers that describe a run whatever the method: its covariates, and what tells a brain's signal from noise."""

import numpy as np

from .coverage import coverage_grid
from .scan import Scan


def measure(scan: Scan, brain: np.ndarray) -> dict[str, float]:
    """Return what is known of a run. ``brain`` is where it has data, on the coverage grid."""
    sizes = coverage_grid(scan.grid).voxel_sizes
    facts = {
        "motion": scan.timeline.mean_fd,
        "usable_volumes": scan.timeline.usable_count,
        "repetition_time": scan.t_r,
        "coverage": np.count_nonzero(brain) * sizes.prod() / 1000,
        "coverage_height": np.nonzero(brain)[2].mean() * sizes[2] if brain.any() else None,
        "noise_level": scan.signal.summary()["NoiseLevel"] if scan.signal else None,
        "structure": _structure(scan),
        "dark": _dark_share(scan),
    }
    return {name: round(float(value), 6) for name, value in facts.items() if value is not None}


def _structure(scan: Scan) -> float | None:
    """Return the mean correlation of voxels that lie too far apart for smoothing to join them. Noise has none."""
    distance = max(18.0, 2 * scan.timeline.cleaning.smoothing)
    numbers = np.full(scan.grid.shape, -1, np.int32)
    numbers.T[scan.mask.T] = np.arange(len(scan.mean))
    found = []
    for axis, size in enumerate(scan.grid.voxel_sizes):
        along = np.moveaxis(numbers, axis, 0)
        steps = max(1, min(round(distance / size), len(along) // 5))
        both = (along[steps:] >= 0) & (along[:-steps] >= 0)
        found.append(np.column_stack([along[steps:][both], along[:-steps][both]]))
    pairs = np.vstack(found)
    if len(pairs) < 100:
        return None
    voxels = pairs[:: max(1, len(pairs) // 500)].ravel()
    series = scan.cleaned(voxels=voxels)[scan.timeline.usable].astype(float)
    series -= series.mean(axis=0)
    series /= series.std(axis=0) + 1e-30
    return float(np.mean(series[:, ::2] * series[:, 1::2]))


def _dark_share(scan: Scan) -> float | None:
    """Return the share of the mask that is as dark as the background, unless the run has been demeaned."""
    mean = scan.mean[::7]
    bright = np.percentile(mean, 75)
    some = slice(None, None, max(7, len(scan.mean) // 500))
    if bright < 10 * np.abs(scan.cleaned([scan.length // 2], some)).mean():
        return None
    return float(np.mean(mean < 0.25 * bright))
