"""The start and the alternating least squares of shifted CP.

Tensors here have unit norm and the axes time, slice, b, a: NIfTI's order in memory. Factors have
one row per component. Only products with the tensor are float32; all that is small is float64.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from .delays import DelayGrid

START_SWEEPS = 15


@dataclass(frozen=True)
class Model:
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray
    """Spectra of the time courses."""
    steps: np.ndarray
    """Each component's delay in each slice, as an index into the delay grid."""


@dataclass(frozen=True)
class Whole:
    """The tensor before it was compressed, and the rows that its mode b was projected on."""

    data: np.ndarray
    basis_b: np.ndarray


def unit_rows(matrix: np.ndarray) -> np.ndarray:
    return matrix / (np.sqrt(np.vecdot(matrix, matrix).real)[:, None] + 1e-30)


def compress(data: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Project the two undelayed modes on their leading singular vectors, which are returned too."""
    length, slices, n_b, n_a = data.shape
    basis_a = _leading_directions(data.reshape(-1, n_a), size)[1].astype(np.float32)
    half = (data.reshape(-1, n_a) @ basis_a.T).reshape(length, slices, n_b, -1)
    basis_b = _leading_directions(half.swapaxes(2, 3).reshape(-1, n_b), size)[1].astype(np.float32)
    return basis_b @ half, basis_a, basis_b


def leading_planes(data: np.ndarray, count: int) -> np.ndarray:
    """Return the in-plane patterns that explain most of the tensor, scaled by their singular values."""
    values, directions = _leading_directions(_unfolded(data), count)
    return (values[:, None] * directions).reshape(-1, *data.shape[2:])


def start(data: np.ndarray, planes: np.ndarray, rank: int, grid: DelayGrid) -> Model:
    """Find a and b first, then each component's time course and delays on their own.

    Delays do not touch a and b: the leading planes are mixtures of the products a_r ⊗ b_r whatever
    the delays are. So a small plain CP of those planes separates the components.
    """
    a, b = _separate(planes, rank)
    projections = _project(data, a, b, grid)
    courses = _solve((a @ a.T) * (b @ b.T), projections.reshape(rank, -1)).reshape(projections.shape)
    c, d, steps = zip(*(_one_course(spectra, grid) for spectra in courses), strict=True)
    return Model(a, b, np.array(c), np.array(d), np.array(steps))


def sweep(data: np.ndarray, model: Model, grid: DelayGrid, whole: Whole | None = None) -> tuple[Model, float]:
    """Update every factor once, by two products with the tensor. Returns the new residual too.

    With ``whole``, the new a and b are fitted to that. The old ones see the same in both tensors.
    """
    a = unit_rows(model.a)
    b = unit_rows(model.b)
    scale = np.linalg.norm(model.a, axis=1) * np.linalg.norm(model.b, axis=1)
    overlap = (a @ a.T) * (b @ b.T)
    projections = _project(data, a, b, grid)

    d = unit_rows(model.d)
    steps = _update_delays(projections, overlap, model, scale, grid)
    ramps = grid.ramps[steps]
    c = _least_squares(ramps * d[:, None], projections, overlap, real=True)
    c = unit_rows(c)
    loadings = c[..., None] * ramps
    d = _least_squares(loadings.swapaxes(1, 2), projections.swapaxes(1, 2), overlap, real=False)
    d = unit_rows(d)

    spectra = np.ascontiguousarray(loadings * d[:, None])
    courses = np.ascontiguousarray(grid.series(spectra).transpose(2, 0, 1), np.float32)
    flat = spectra.view(float).reshape(len(d), -1)
    if whole:
        data = whole.data
        b = b @ whole.basis_b
    planes = (courses @ _by_volume(data)).sum(axis=0).reshape(-1, *data.shape[2:])
    a, b, explained = _update_plane_factors(planes.astype(float), flat @ flat.T, b)
    return Model(a, b, c, d, steps), float(np.sqrt(max(1 - explained, 0)))


def _update_delays(
    projections: np.ndarray, overlap: np.ndarray, model: Model, scale: np.ndarray, grid: DelayGrid
) -> np.ndarray:
    """Align each component in turn with what the others leave unexplained."""
    steps = model.steps.copy()
    if len(grid.delays) == 1:
        return steps
    fitted = (scale[:, None] * model.c)[..., None] * grid.ramps[steps] * model.d[:, None]
    flat = fitted.reshape(len(fitted), -1).view(float)
    for r, course in enumerate(model.d):
        fitted[r] = 0
        others = (overlap[r] @ flat).view(complex).reshape(fitted[r].shape)
        loadings, steps[r] = grid.align(projections[r] - others, course)
        fitted[r] = loadings[:, None] * grid.ramps[steps[r]] * course
    return steps


def _least_squares(design: np.ndarray, projections: np.ndarray, overlap: np.ndarray, real: bool) -> np.ndarray:
    """Solve an R×R system for each index of the middle axis: per slice for c, per frequency for d."""
    design = np.ascontiguousarray(design.swapaxes(0, 1))
    projections = projections.swapaxes(0, 1)
    gram = overlap * (design.conj() @ design.mT)
    moments = np.vecdot(design, projections)[..., None]
    return (_solve(gram.real, moments.real) if real else _solve(gram, moments))[..., 0].T


def _update_plane_factors(planes: np.ndarray, gram: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Solve for a, then b, given the other modes' Gram matrix and their product with the tensor."""
    a = unit_rows(_solve(gram * (b @ b.T), (b[:, None] @ planes)[:, 0]))
    gram = gram * (a @ a.T)
    moments = (planes @ a[..., None])[..., 0]
    b = _solve(gram, moments)
    return a, b, float(np.vdot(2 * moments - gram @ b, b))


def _separate(planes: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Plain CP of a few planes, from rank-one terms peeled off one at a time."""
    flat = planes.reshape(len(planes), -1)
    rest = flat.copy()
    peeled = []
    for _ in range(rank):
        mixture = np.linalg.eigh(rest @ rest.T)[1][:, -1]
        left, _, right = np.linalg.svd((mixture @ rest).reshape(planes.shape[1:]), full_matrices=False)
        peeled.append((right[0], left[:, 0]))
        product = np.outer(left[:, 0], right[0]).ravel()
        rest -= np.outer(rest @ product, product)
    a, b = map(np.array, zip(*peeled, strict=True))
    for _ in range(START_SWEEPS):
        mixing = unit_rows(_solve((a @ a.T) * (b @ b.T), _products(a, b) @ flat.T))
        a, b, _ = _update_plane_factors((mixing @ flat).reshape(rank, *planes.shape[1:]), mixing @ mixing.T, b)
        b = unit_rows(b)
    return a, b


def _one_course(spectra: np.ndarray, grid: DelayGrid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit slices × frequencies by one delayed time course, starting from the strongest slice."""
    course = spectra[np.linalg.norm(spectra, axis=1).argmax()]
    for _ in range(3):
        loadings, steps = grid.align(spectra, course)
        shares = unit_rows(loadings[None])[0]
        course = shares @ (spectra * grid.ramps[steps].conj())
        course = course * grid.ramps[round(shares**2 @ steps)]  # Keeps the delays centred.
    loadings, steps = grid.align(spectra, course)
    return loadings, course, steps


def _project(data: np.ndarray, a: np.ndarray, b: np.ndarray, grid: DelayGrid) -> np.ndarray:
    """Return components × slices × frequencies: the tensor seen through each a_r ⊗ b_r."""
    seen = _by_volume(data) @ _products(a, b).astype(np.float32).T
    return grid.spectra(np.ascontiguousarray(seen.T, float))


def _products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (b[:, :, None] * a[:, None]).reshape(len(a), -1)


def _by_volume(data: np.ndarray) -> np.ndarray:
    """With so few components, a product for each volume stays in the cache and beats a single large one."""
    return data.reshape(*data.shape[:2], -1)


def _unfolded(data: np.ndarray) -> np.ndarray:
    return data.reshape(data.shape[0] * data.shape[1], -1)


def _solve(gram: np.ndarray, moments: np.ndarray) -> np.ndarray:
    # Factors have unit norm, so this ridge only matters where the rank exceeds the tensor's own.
    return np.linalg.solve(gram + 1e-8 * np.eye(gram.shape[-1]), moments)


def _leading_directions(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading singular values and right singular vectors, as rows."""
    n = matrix.shape[1]
    values, vectors = eigh((matrix.T @ matrix).astype(float), subset_by_index=(max(n - count, 0), n - 1))
    return np.sqrt(values[::-1].clip(0)), vectors.T[::-1]
