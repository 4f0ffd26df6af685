"""Reading a field map: the unit of its values, and which of them were measured."""

from typing import NamedTuple

import numpy as np

from ..scans.images import Image
from .acquisition import GYROMAGNETIC_RATIO, check_echo_time_difference
from .programs import Volume

HERTZ_PER_UNIT = {"Hz": 1.0, "rad/s": 1 / (2 * np.pi), "T": GYROMAGNETIC_RATIO * 1e6}
_PERIODS = {"rad": 2 * np.pi, "radian": 2 * np.pi, "radians": 2 * np.pi, "deg": 360, "degree": 360, "degrees": 360}
_ARBITRARY_UNITS = ("", "arbitrary", "a.u.", "au", "n/a")
_MAX_PERIOD_COUNT = 16  # An unwrapped head spans a few periods.
_MIN_WRAP_COUNT = 10  # Fewer can be noise at the edge of a mask.
_MIN_FILL_FRACTION = 0.05


class _PhaseRange(NamedTuple):
    """The values that stand for -π and π."""

    low: float
    high: float
    min_fraction: float = 1 / 8
    """How much of it a head must span. A smaller span suggests another unit."""

    def fits(self, values: np.ndarray) -> bool:
        """The scanner tunes to the head's median field, so the median phase lies near the centre."""
        low, median, high = (np.percentile(values, [0, 50, 100]) - self.low) / (self.high - self.low)
        return bool(low > -0.001 and high < 1.001 and abs(median - 0.5) < 0.25 and high - low >= self.min_fraction)


_STANDARD_RANGES = (
    # A span under 1 fits none of the first three, since it could be a weak field in any of them.
    _PhaseRange(0, 1, min_fraction=0.5),
    _PhaseRange(-1, 1, min_fraction=0.5),
    _PhaseRange(-np.pi, np.pi, min_fraction=0.5 / np.pi),
    _PhaseRange(0, 2 * np.pi),
    _PhaseRange(-180, 180),
    _PhaseRange(0, 360),
    _PhaseRange(0, 4096),
    _PhaseRange(-4096, 4096),
)


def check_same_grid(fieldmap: Image, magnitude: Image) -> None:
    """Refuse a field map whose header shows that it does not belong to its magnitude image."""
    if not fieldmap.grid.matches(magnitude.grid):
        raise fieldmap.error(f"it does not lie on the grid of its magnitude image, {magnitude.name}")


def load_phase(phase: Image, echo_time_difference: float, units: object = None) -> Volume:
    """Return a phase difference in radians, with NaN where it was masked.

    ``units`` is BIDS's ``Units``. Where that is missing or arbitrary, the range of the values is one period.
    """
    check_echo_time_difference(phase, echo_time_difference)
    voxels = _mask_fill_value(phase.volume().astype(np.float64))
    values = voxels[~np.isnan(voxels)]
    if not values.size:
        raise phase.error("the phase difference is empty or constant")
    periods = _PERIODS | {name: 1 / (hertz * echo_time_difference) for name, hertz in HERTZ_PER_UNIT.items()}
    extent = f"its values run from {values.min():.4g} to {values.max():.4g}"
    if units is None or str(units).lower() in _ARBITRARY_UNITS:
        phase_range = _infer_phase_range(voxels, values)
        if not phase_range:
            raise phase.error(f"the unit of its phase is unknown without Units, such as rad: {extent} and never wrap")
        period = phase_range.high - phase_range.low
        voxels -= (phase_range.low + phase_range.high) / 2
    elif str(units) in periods:
        period = periods[str(units)]
        if np.ptp(values) > _MAX_PERIOD_COUNT * period:
            raise phase.error(f"Units is {units!r}, but {extent}, which suggests 'arbitrary'")
    else:
        raise phase.error(f"Units of a phase difference must be rad, deg, Hz, rad/s, T or arbitrary, got {units!r}")
    return Volume(2 * np.pi * voxels / period, phase.grid)


def _mask_fill_value(voxels: np.ndarray) -> np.ndarray:
    """Replace by NaN what is not finite, and the constant that a mask left outside the head."""
    is_measured = np.isfinite(voxels)
    values, counts = np.unique(voxels[is_measured], return_counts=True)
    if counts.size and counts.max() >= _MIN_FILL_FRACTION * voxels.size:
        is_measured &= voxels != values[counts.argmax()]
    return np.where(is_measured, voxels, np.nan)


def _infer_phase_range(voxels: np.ndarray, values: np.ndarray) -> _PhaseRange | None:
    """A map that wraps, as noise does, shows its whole range. A masked one may show only part of it."""
    wrap_count = sum(np.count_nonzero(np.abs(np.diff(voxels, axis=axis)) > 0.9 * np.ptp(values)) for axis in range(3))
    if wrap_count >= _MIN_WRAP_COUNT:
        return _PhaseRange(values.min(), values.max())
    return next((phase_range for phase_range in _STANDARD_RANGES if phase_range.fits(values)), None)
