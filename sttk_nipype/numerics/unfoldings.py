"""What the mode unfoldings of a 4D tensor say about it, without building one."""

import numpy as np


def mode_grams(tensor: np.ndarray) -> list[np.ndarray]:
    """Return X₍ₙ₎ X₍ₙ₎ᵀ for each of the four modes, in float64."""
    grams = [np.zeros((n, n)) for n in tensor.shape]
    for k in range(tensor.shape[2]):
        slab = tensor[:, :, k].astype(float)
        for mode, axis in ((0, 0), (1, 1), (3, 2)):
            rows = np.moveaxis(slab, axis, 0).reshape(slab.shape[axis], -1, order="F")
            grams[mode] += rows @ rows.T
    for t in range(tensor.shape[3]):
        columns = tensor[..., t].astype(float).reshape(-1, tensor.shape[2], order="F")
        grams[2] += columns.T @ columns
    return grams
