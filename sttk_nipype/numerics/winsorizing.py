"""Limiting the influence of extreme values, such as a cell in the wrong unit."""

import numpy as np

_TRIMMED_SHARE = 0.1
_MAX_DISTANCE = 2.0  # In ranges of the trimmed values. For normal data, the limits are 6.4 SDs from the mean.
MIN_DISTINCT_COUNT = 5  # Fewer values do not show which of them is extreme.


def winsorize(values: np.ndarray) -> np.ndarray:
    """Replace each extreme value by the nearest value that is not extreme. NaN stays NaN."""
    finite = np.sort(values[np.isfinite(values)])
    distinct = np.unique(finite)
    if len(distinct) < MIN_DISTINCT_COUNT:
        return values
    low, high = _get_trimmed_range(finite)
    if low == high:  # A majority of ties must not make all other values extreme.
        low, high = _get_trimmed_range(distinct)
    distance = _MAX_DISTANCE * (high - low)
    ordinary = distinct[(distinct >= low - distance) & (distinct <= high + distance)]
    return values.clip(ordinary[0], ordinary[-1])


def find_extreme_values(values: np.ndarray) -> np.ndarray:
    return np.abs(winsorize(values) - values) > 0


def _get_trimmed_range(ordered: np.ndarray) -> tuple[float, float]:
    trimmed_count = max(1, round(_TRIMMED_SHARE * len(ordered)))
    return ordered[trimmed_count], ordered[-1 - trimmed_count]
