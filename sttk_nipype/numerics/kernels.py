"""The tensor kernel: a sum over pairs of components of a Gaussian kernel in every mode."""

from collections.abc import Sequence

import numpy as np

from .cp import ShiftedCP, with_standard_signs
from .progress import map_with_progress

_BLOCK_PAIRS = 1 << 17  # Component pairs per block: small enough to stay in the CPU's cache.
_LEAST_RUNS = 8  # Each block reads all of the other runs.


def sttk_kernel(a: Sequence[ShiftedCP], b: Sequence[ShiftedCP] | None = None, *, sigma: float) -> np.ndarray:
    """Return the kernel matrix between two sequences of factorised tensors, or within one.

    Parameters
    ----------
    a, b : list of ShiftedCP
        The rows and the columns, from tensors of one shape. By default ``b`` is ``a``.
    sigma : float
        The width of the Gaussian between factors.

    Examples
    --------
    >>> from sttk_nipype import shifted_cp
    >>> tensors = np.random.default_rng(0).standard_normal((3, 5, 6, 4, 12))
    >>> sttk_kernel([shifted_cp(tensor, 1) for tensor in tensors], sigma=1).diagonal().round(3)
    array([1., 1., 1.])
    """
    return component_kernels(
        [components(model) for model in a], None if b is None else [components(model) for model in b], [sigma]
    )[0]


def components(model: ShiftedCP) -> np.ndarray:
    """Return one row per component: its factors end to end, scaled as for a tensor of unit norm.

    A product of Gaussians over the modes is one Gaussian between such rows.
    """
    factors = model.factors
    if len(factors[3]) == 1:  # A single volume is a tensor of three modes.
        factors = (*factors[:2], factors[2] * factors[3])
    scales = (model.weights / model.tensor_norm) ** (1 / len(factors))
    return (np.vstack(with_standard_signs(factors)) * scales).T


def component_kernels(a: Sequence[np.ndarray], b: Sequence[np.ndarray] | None, sigmas: Sequence[float]) -> np.ndarray:
    """Return sigmas × a × b kernels between results of :func:`components`. ``b=None`` means ``a``."""
    others = a if b is None else b
    if len({rows.shape[1] for rows in (*a, *others)}) > 1:
        raise ValueError("the tensors differ in shape, so their factors cannot be compared")
    right = np.vstack(others)
    starts = np.cumsum([0, *map(len, others)])
    kernels = np.empty((len(sigmas), len(a), len(others)))
    block = max(_LEAST_RUNS, _BLOCK_PAIRS // (len(right) * len(a[0])))

    def fill(first: int) -> None:
        group = a[first : first + block]
        column = first if b is None else 0
        distances = squared_distances(np.vstack(group), right[starts[column] :])
        row_starts = np.cumsum([0, *map(len, group[:-1])])
        for kernel, sigma in zip(kernels, sigmas, strict=True):
            by_row = np.add.reduceat(gaussian(distances, sigma), row_starts, axis=0)
            summed = np.add.reduceat(by_row, starts[column:-1] - starts[column], axis=1)
            kernel[first : first + block, column:] = summed

    map_with_progress(fill, range(0, len(a), block), "Blocks of the tensor kernel")
    if b is None:
        for kernel in kernels:
            kernel[:] = np.triu(kernel) + np.triu(kernel, 1).T
    return kernels


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the squared Euclidean distances between the rows of two matrices."""
    return (np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T).clip(0)


def gaussian(distances: np.ndarray, sigma: float) -> np.ndarray:
    """Return exp(−distances / 2σ²)."""
    if sigma <= 0:
        raise ValueError(f"sigma must be positive, got {sigma}")
    # The floor keeps out subnormal numbers, which slow every later step a hundredfold.
    return np.exp(np.maximum(distances * (-0.5 / sigma**2), -200))
