"""Shifted CP: X[i,j,k,t] ≈ Σ_r λ_r · a_r[i] · b_r[j] · c_r[k] · d_r[t − τ[k,r]]."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from .boxes import Box, bounding_box
from .cp_solver import Model, Whole, compress, leading_planes, start, sweep, unit_rows
from .delays import DelayGrid, phase_ramps
from .threads import thread_map

MAX_DELAY = 4.0
MAX_SWEEPS = 50
TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class ShiftedCP:
    """A factorised tensor. Components are in order of falling weight."""

    weights: np.ndarray
    """λ, in the units of the tensor."""
    factors: tuple[np.ndarray, ...]
    """a, b, c and d, with one unit-norm column per component."""
    delays: np.ndarray
    """τ in volumes, slices × components."""
    tensor_norm: float
    """The norm of the tensor that was factorised."""
    residuals: np.ndarray
    """‖X − model‖ / ‖X‖ after each sweep."""

    def to_tensor(self) -> np.ndarray:
        """Return the 4D array that the model describes."""
        a, b, c, d = self.factors
        courses = np.fft.irfft(np.fft.rfft(d.T) * phase_ramps(self.delays, len(d)), len(d))
        return np.einsum("ir,jr,krt->ijkt", a * self.weights, b, c[..., None] * courses, optimize=True)

    def uncropped(self, box: Box, shape: Sequence[int]) -> ShiftedCP:
        """Return this model of a cropped tensor as a model on the whole spatial ``shape``."""
        pads = [((side.start, n - side.stop), (0, 0)) for side, n in zip(box, shape, strict=True)]
        spatial = [np.pad(factor, pad) for factor, pad in zip(self.factors, pads, strict=False)]
        return replace(self, factors=(*spatial, self.factors[3]), delays=np.pad(self.delays, pads[2]))


def shifted_cp(
    tensor: ArrayLike,
    rank: int,
    *,
    max_delay: float = MAX_DELAY,
    max_sweeps: int = MAX_SWEEPS,
    tol: float = TOLERANCE,
) -> ShiftedCP:
    """Factorise a 4D array, time last, with one circular delay per component and slice of axis 2.

    The same tensor always gives the same factors.

    Parameters
    ----------
    tensor : array
        Its axes are x, y, z and time.
    rank : int
        The number of components.
    max_delay : float
        Delays are sought within so many volumes either way, and a quarter of the length. 0 gives plain CP.
    max_sweeps : int
        The fit stops after so many sweeps.
    tol : float
        It also stops when a sweep lowers the residual by less than this fraction.

    Examples
    --------
    >>> tensor = np.ones((4, 5, 3, 1)) * np.sin(np.arange(16))
    >>> np.allclose(shifted_cp(tensor, 1).to_tensor(), tensor, atol=1e-3)
    True
    """
    return shifted_cp_ranks(tensor, [rank], max_delay=max_delay, max_sweeps=max_sweeps, tol=tol)[rank]


def shifted_cp_ranks(
    tensor: ArrayLike,
    ranks: Sequence[int],
    *,
    max_delay: float = MAX_DELAY,
    max_sweeps: int = MAX_SWEEPS,
    tol: float = TOLERANCE,
) -> dict[int, ShiftedCP]:
    """Run :func:`shifted_cp` at several ranks, which share the preparation of the tensor."""
    tensor = np.asarray(tensor)
    if tensor.ndim != 4:
        raise ValueError(f"expected a 4D tensor with time last, got shape {tensor.shape}")
    if min(ranks) < 1 or max_sweeps < 1 or max_delay < 0:
        raise ValueError("rank and max_sweeps must be at least 1, and max_delay at least 0")
    data, box, norm = _cropped_unit_tensor(tensor)
    length, slices = data.shape[:2]
    grid = DelayGrid(length, min(max_delay, length // 4) if slices > 1 else 0)
    small, basis_a, basis_b = compress(data, max(20, 2 * max(ranks)))
    planes = leading_planes(small, max(10, *ranks))

    def fit(rank: int) -> ShiftedCP:
        model = start(small, planes[:rank], rank, grid)
        residuals: list[float] = []
        while len(residuals) < max_sweeps - 1 and not _converged(residuals, tol):
            model = _better(model, sweep(small, model, grid), residuals)
        # The last sweep sees the whole tensor, which frees a and b from the compressed bases.
        last = sweep(small, model, grid, Whole(data, basis_b))
        model = _better(replace(model, a=model.a @ basis_a, b=model.b @ basis_b), last, residuals)
        return _standard_form(model, grid, norm, residuals).uncropped(box, tensor.shape[:3])

    return dict(zip(ranks, thread_map(fit, ranks), strict=True))


def _cropped_unit_tensor(tensor: np.ndarray) -> tuple[np.ndarray, Box, float]:
    """Return the tensor as float32 with its axes reversed, where it was cut, and its norm."""
    peaks = np.maximum(np.abs(tensor.max(axis=3), dtype=float), np.abs(tensor.min(axis=3), dtype=float))
    peak = float(peaks.max())
    if not np.isfinite(peak) or peak == 0:
        raise ValueError("the tensor must be finite and not all zero")
    box = bounding_box(peaks > 0)
    data = np.multiply(tensor[box].T, 1 / peak, dtype=np.float32, order="C")
    rows = data.reshape(-1, data.shape[2] * data.shape[3])
    norm = float(np.sqrt(np.vecdot(rows, rows).sum(dtype=float)))
    data /= norm
    return data, box, norm * peak


def _better(model: Model, swept: tuple[Model, float], residuals: list[float]) -> Model:
    """Take a sweep and record its residual. At float32's floor a sweep can lose, and is then undone."""
    candidate, residual = swept
    if residuals and residual > residuals[-1]:
        candidate = model
        residual = residuals[-1]
    residuals.append(residual)
    return candidate


def _converged(residuals: list[float], tol: float) -> bool:
    return len(residuals) > 1 and residuals[-2] - residuals[-1] <= tol * residuals[-2]


def _standard_form(model: Model, grid: DelayGrid, norm: float, residuals: list[float]) -> ShiftedCP:
    """Centre the delays, and settle the scale, sign and order that the model leaves free."""
    delays = grid.delays[model.steps]
    # Only a move by whole volumes leaves the Nyquist frequency, and so the fit, exactly as it is.
    centres = np.round((unit_rows(model.c) ** 2 * delays).sum(axis=1))
    d = grid.series(model.d * phase_ramps(centres, grid.length))
    rows = [model.a, model.b, model.c, d]
    weights = norm * np.prod([np.linalg.norm(row, axis=1) for row in rows], axis=0)
    order = np.argsort(-weights, kind="stable")
    factors = with_standard_signs([unit_rows(row)[order].T for row in rows])
    delays = np.where(model.c == 0, 0, delays - centres[:, None])
    return ShiftedCP(weights[order], factors, delays[order].T, norm, np.array(residuals))


def with_standard_signs(factors: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """Make the largest entry of each column positive, in all factors but the last, which takes the sign."""
    signs = [
        np.where(factor[np.abs(factor).argmax(axis=0), np.arange(factor.shape[1])] < 0, -1, 1)
        for factor in factors[:-1]
    ]
    return tuple(factor * sign for factor, sign in zip(factors, [*signs, np.prod(signs, 0)], strict=True))


def nearest_rank_one(mask: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, ...]:
    """Approximate each mask · (a_r ⊗ b_r ⊗ c_r) by one such term. Returns its unit factors, and its size."""
    planes = mask.reshape(-1, mask.shape[2]).astype(float)
    x = a
    y = b
    z = c
    for _ in range(2):
        over_slices = (planes @ (c * z)).reshape(*mask.shape[:2], -1)
        x = unit_rows((a * np.einsum("ijr,jr->ir", over_slices, b * y)).T).T
        y = unit_rows((b * np.einsum("ijr,ir->jr", over_slices, a * x)).T).T
        z = c * (planes.T @ ((a * x)[:, None] * (b * y)).reshape(len(planes), -1))
        sizes = np.linalg.norm(z, axis=0)
        z = unit_rows(z.T).T
    return x, y, z, sizes
