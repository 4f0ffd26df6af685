"""Bounding boxes, by which every stage crops to the brain."""

import numpy as np

Box = tuple[slice, ...]


def bounding_box(mask: np.ndarray) -> Box:
    """Return the smallest box that holds every true element. There must be one."""
    axes = range(mask.ndim)
    filled = (np.flatnonzero(mask.any(axis=tuple(a for a in axes if a != axis))) for axis in axes)
    return tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in filled)
