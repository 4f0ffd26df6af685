"""A few large symmetric matrices in a fixed number of bytes, for computing uᵀ·W·u.

Entries are rounded to one byte. That error is spread evenly over all directions, while the vectors
u lie in few, so little of it reaches a score. Matrices that are still too large are first
projected on their leading directions.
"""

from collections.abc import Callable

import numpy as np

from .threads import thread_map

Packed = dict[str, np.ndarray]
_BLOCK_ROWS = 256


def add_outer_products(matrices: np.ndarray, vectors: np.ndarray, weights: np.ndarray) -> None:
    """Add Σ weights[m, p] · v_p v_pᵀ to the lower triangle of each matrix m."""

    def add(first: int) -> None:
        end = first + _BLOCK_ROWS
        for matrix, own in zip(matrices, weights.astype(np.float32), strict=True):
            matrix[first:end, :end] += (own[:, None] * vectors[:, first:end]).T @ vectors[:, :end]

    thread_map(add, range(0, vectors.shape[1], _BLOCK_ROWS)[::-1])


def packed(matrices: np.ndarray, budget: int) -> Packed:
    """Pack matrices, of which only the lower triangles are read, into at most about ``budget`` bytes."""
    count, size, _ = matrices.shape
    thread_map(_mirror, matrices)
    arrays = {}
    if count * size * (size + 1) / 2 > budget:
        # The largest rank whose basis, at two bytes an entry, and triangles fit.
        rank = int((np.sqrt(4 * size**2 + 2 * count * budget) - 2 * size) / count) - 1
        basis = _leading_directions(matrices, rank).astype(np.float16)
        arrays["basis"] = basis
        matrices = basis.astype(np.float32) @ matrices @ basis.T.astype(np.float32)
    triangles, scales = zip(*thread_map(_rounded, matrices), strict=True)
    return arrays | {"triangles": np.array(triangles), "scales": np.array(scales)}


def _rounded(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower triangle as bytes, and the factor on each row and column that undoes that."""
    scale = np.sqrt(np.maximum(matrix.max(axis=1), -matrix.min(axis=1)) / 127) + np.float32(1e-18)
    rows = [np.rint(row[:end] / scale[:end] / scale[end - 1]).astype(np.int8) for end, row in enumerate(matrix, 1)]
    return np.concatenate(rows), scale


def unpacked(arrays: Packed) -> np.ndarray:
    if "basis" not in arrays:
        return _cores(arrays)
    basis = arrays["basis"].astype(np.float32)
    return basis.T @ _cores(arrays) @ basis


def evaluator(arrays: Packed) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function from rows u to matrices × rows of uᵀ·W·u."""
    cores = _cores(arrays)
    basis = arrays["basis"].astype(np.float32) if "basis" in arrays else None

    def evaluate(rows: np.ndarray) -> np.ndarray:
        rows = rows if basis is None else rows @ basis.T
        return np.vecdot(rows @ cores, rows)

    return evaluate


def _leading_directions(matrices: np.ndarray, count: int) -> np.ndarray:
    """Return, as rows, the directions that hold most of the matrices together."""
    from scipy.linalg import eigh  # Slow to load, and no run's job needs it.

    squares = sum(thread_map(lambda matrix: matrix @ matrix.T, matrices))
    return eigh(squares, driver="evd", overwrite_a=True)[1][:, -count:].T


def _cores(arrays: Packed) -> np.ndarray:
    count, size = arrays["scales"].shape
    cores = np.zeros((count, size, size), np.float32)
    lower = np.tri(size, dtype=bool)
    for core, triangle, scale in zip(cores, arrays["triangles"], arrays["scales"], strict=True):
        core[lower] = triangle
        _mirror(core)
        core *= scale
        core *= scale[:, None]
    return cores


def _mirror(matrix: np.ndarray) -> None:
    """Copy the lower triangle to the upper, in strips that stay in the CPU's cache."""
    for first in range(0, len(matrix), _BLOCK_ROWS):
        own = slice(first, first + _BLOCK_ROWS)
        matrix[:first, own] = matrix[own, :first].T
        matrix[own, own] = np.tril(matrix[own, own]) + np.tril(matrix[own, own], -1).T
