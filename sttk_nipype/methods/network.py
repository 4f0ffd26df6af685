"""sttk-net: the tensor kernel's form, on whole-brain networks and their power spectra.

K(X, Y) = Σ_p Σ_q w_p w_q ⟨u_p, u_q⟩² ⟨f_p, f_q⟩, with u a pattern, f the root of its time course's
power in three bands, and w a power of its singular value.
"""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from ..errors import InputError
from ..numerics import quadratic_forms
from ..numerics.grids import Grid, pooling_weights
from ..numerics.progress import map_with_progress, with_progress
from ..numerics.threads import thread_map
from ..scans.coverage import outside
from ..scans.scan import Scan, Volumes
from ..settings import POWERS, FeatureSettings
from .base import Arrays, Features, Parameter, Parameters, People
from .kernel_method import KernelMethod

COMPONENTS = 32
VOXEL_SIZE = 9.0
BANDS = np.array([0.01, 0.045, 0.08])
BAND_WIDTH = 0.035
_LEAST_COVERAGE = 0.05
_BLOCK_RUNS = 48
MODEL_BYTES = 29_000_000

Block = tuple[slice, slice, np.ndarray, np.ndarray]


class NetworkKernel(KernelMethod):
    description = "whole-brain networks and their power spectra"
    text = (
        "For sttk-net, each run's 32 leading singular vectors on a 9 mm grid were compared by their spatial "
        "overlap and by their power in three frequency bands."
    )
    parameters = {  # noqa: RUF012
        "power": Parameter("Power of the singular values that weighs the networks", POWERS, simplest_is_largest=True)
    }
    rescaled = True

    def describe(self, scan: Scan, volumes: Volumes | None, settings: FeatureSettings) -> Arrays:
        if scan.t_r is None:
            raise InputError(f"{scan.name}: {self.name} needs the repetition time; state it with t_r")
        weights = pooling_weights(scan.grid, coarse_grid(scan.grid), scan.mask)
        coverage = weights.sum(axis=1)
        voxels = np.flatnonzero(coverage > _LEAST_COVERAGE * coverage.max())
        # Masks differ at the edge of the brain, so a voxel counts as far as it is covered.
        series = scan.averages(weights[voxels]) * coverage[voxels]
        courses, arrays = _components(series / np.sqrt(len(series)), voxels, scan.timeline.freedom)
        with_gaps = np.zeros((scan.length, courses.shape[1]))
        with_gaps[scan.timeline.usable] = courses
        windows = np.exp(-(((np.fft.rfftfreq(len(with_gaps), scan.t_r)[:, None] - BANDS) / BAND_WIDTH) ** 2))
        return arrays | {"band_power": np.abs(np.fft.rfft(with_gaps.T)) ** 2 @ windows / len(with_gaps)}

    def without_gaps(self, run: Features, gaps: np.ndarray) -> Arrays:
        """The components are found anew in what the run's own leave outside the gaps."""
        arrays = run.arrays
        kept = outside(gaps, run.grid, coarse_grid(run.grid)).ravel(order="F")[arrays["voxels"]]
        if not kept.any():
            return arrays
        rows = arrays["patterns"][:, kept] * arrays["strengths"][:, None]
        mixing, found = _components(rows, arrays["voxels"][kept], COMPONENTS)
        return found | {"band_power": mixing.T**2 @ arrays["band_power"]}

    def kernels(self, a: Sequence[Features], b: Sequence[Features] | None, grid: Sequence[Parameters]) -> np.ndarray:
        left = [run.arrays for run in a]
        right = [run.arrays for run in b or []]
        voxels = _union(left + right)
        rows, columns = (np.array([_loadings(run, grid) for run in runs]) for runs in (left, right or left))
        kernels = np.empty((len(grid), len(rows), len(columns)))

        def fill(block: Block) -> None:
            i, j, u, v = block
            overlaps = np.square(u @ v.T).reshape(len(rows[i]), COMPONENTS, -1)
            half = (rows[i].reshape(len(overlaps), -1, COMPONENTS) @ overlaps).reshape(
                *rows[i].shape[:3], -1, COMPONENTS
            )
            kernels[:, i, j] = np.einsum("igbjq,jgbq->gij", half, columns[j], dtype=float)

        map_with_progress(fill, _blocks(left, right, voxels), "Blocks of the network kernel")
        return kernels if right else np.triu(kernels) + np.triu(kernels, 1).mT

    def rule(self, runs: Sequence[Features], weights: np.ndarray, parameters: Parameters) -> Arrays:
        """The decision is one voxels × voxels matrix for each band and machine: a sum over people, and no one's own."""
        support = np.flatnonzero(weights.any(axis=1))
        arrays = [runs[int(index)].arrays for index in support]
        voxels = _union(arrays)
        matrices = np.zeros((weights.shape[1] * len(BANDS), len(voxels), len(voxels)), np.float32)
        for first in with_progress(range(0, len(arrays), _BLOCK_RUNS), "Blocks of the model"):
            block = slice(first, first + _BLOCK_RUNS)
            loadings = np.array([_loadings(run, [parameters])[0] for run in arrays[block]])
            terms = np.einsum("im,ibp->mbip", weights[support[block]], loadings).reshape(len(matrices), -1)
            quadratic_forms.add_outer_products(matrices, _patterns(arrays[block], voxels), terms)
        return {"voxels": voxels.astype(np.int32), **quadratic_forms.packed(matrices, MODEL_BYTES)}

    def scores(self, rule: Arrays, runs: Sequence[Features], parameters: Parameters) -> np.ndarray:
        if "voxels" not in rule:  # A model of format version 1 holds its training runs.
            return super().scores(rule, runs, parameters)
        evaluate = quadratic_forms.evaluator(rule)

        def of_run(run: Features) -> np.ndarray:
            values = evaluate(_patterns([run.arrays], rule["voxels"])).reshape(-1, len(BANDS), COMPONENTS)
            return (values * _loadings(run.arrays, [parameters])[0]).sum(axis=(1, 2), dtype=float)

        return np.array(thread_map(of_run, runs))

    def machines(self, rule: Arrays) -> int:
        if "voxels" not in rule:
            return super().machines(rule)
        # Otherwise a small file could claim matrices of any size.
        count, size = rule["scales"].shape
        basis = rule["basis"].shape if "basis" in rule else (size, size)
        if rule["triangles"].shape != (count, size * (size + 1) // 2) or basis != (size, len(rule["voxels"])):
            raise ValueError("its matrices are incomplete")
        return count // len(BANDS)

    def reordered(self, rule: Arrays, order: np.ndarray) -> Arrays:
        if "voxels" not in rule:
            return super().reordered(rule, order)
        matrices = (order[:, None] * len(BANDS) + np.arange(len(BANDS))).ravel()
        return rule | {name: rule[name][matrices] for name in ("triangles", "scales")}

    def merged(self, rules: Sequence[Arrays], weights: Sequence[float]) -> Arrays | None:
        if not all("voxels" in rule for rule in rules):
            return None
        voxels = _union(list(rules))
        total = np.zeros((len(rules[0]["scales"]), len(voxels), len(voxels)), np.float32)
        for rule, weight in zip(rules, weights, strict=True):
            places = np.searchsorted(voxels, rule["voxels"])
            total[:, places[:, None], places] += weight * quadratic_forms.unpacked(rule)
        return {"voxels": voxels.astype(np.int32), **quadratic_forms.packed(total, MODEL_BYTES)}

    def importance(self, people: People, parameters: Parameters, pairs: np.ndarray) -> tuple[np.ndarray, Grid]:
        """One of the two factors ⟨u_p, u_q⟩ is left as a product voxel by voxel, so the map adds up exactly."""
        runs = [run.arrays for run in people.runs]
        grid = coarse_grid(people.runs[0].grid)
        voxels = _union(runs)
        loadings = np.array([_loadings(run, [parameters])[0].T for run in runs])
        pairs = pairs + pairs.T
        volume = np.zeros(prod(grid.shape))

        def share(block: Block) -> np.ndarray:
            i, j, u, v = block
            terms = (u @ v.T) * (loadings[i].reshape(len(u), -1) @ loadings[j].reshape(len(v), -1).T)
            terms *= pairs[i, j].astype(np.float32).repeat(COMPONENTS, 0).repeat(COMPONENTS, 1)
            return np.einsum("pv,pv->v", u, terms @ v) / (2 if i == j else 1)

        shares = map_with_progress(share, _blocks(runs, [], voxels), "Blocks of the map of importance")
        volume[voxels] = np.sum(shares, axis=0, dtype=float)
        return volume.reshape(grid.shape, order="F"), grid


def coarse_grid(grid: Grid) -> Grid:
    # An array has no millimetres and an animal's brain is small: both keep 24 voxels along their longest side.
    return grid.coarsened(min(VOXEL_SIZE, (grid.voxel_sizes * grid.shape).max() / 24))


def _components(rows: np.ndarray, voxels: np.ndarray, most: float) -> tuple[np.ndarray, Arrays]:
    """Return the leading left singular vectors of a matrix, and the features that the rest of its SVD gives."""
    values, vectors = np.linalg.eigh(rows @ rows.T)
    count = int(np.min([COMPONENTS, most, np.count_nonzero(values > 1e-6 * values[-1])]))
    strengths = np.sqrt(values[::-1][:count])
    left = vectors[:, ::-1][:, :count]
    patterns = (left / strengths).T @ rows
    patterns *= np.sign(patterns[np.arange(count), np.abs(patterns).argmax(axis=1)])[:, None]
    return left, {"patterns": patterns.astype(np.float16), "strengths": strengths, "voxels": voxels.astype(np.int32)}


def _loadings(run: Arrays, grid: Sequence[Parameters]) -> np.ndarray:
    """Return grid × bands × components: w·f, and zero for components that the run does not have."""
    weights = run["strengths"] ** np.array([[point["power"]] for point in grid])
    spectra = np.sqrt(run["band_power"].T / (run["band_power"].sum(axis=1) + 1e-300))
    loadings = (weights / weights.sum(axis=1, keepdims=True))[:, None] * spectra
    return np.pad(loadings, ((0, 0), (0, 0), (0, COMPONENTS - loadings.shape[2]))).astype(np.float32)


def _union(runs: list[Arrays]) -> np.ndarray:
    return np.flatnonzero(np.bincount(np.concatenate([run["voxels"] for run in runs])))


def _patterns(runs: list[Arrays], voxels: np.ndarray) -> np.ndarray:
    patterns = np.zeros((len(runs), COMPONENTS, len(voxels)), np.float32)
    for own, run in zip(patterns, runs, strict=True):
        _, source, target = np.intersect1d(run["voxels"], voxels, assume_unique=True, return_indices=True)
        own[: len(run["patterns"]), target] = run["patterns"][:, source]
    return patterns.reshape(-1, len(voxels))


def _blocks(left: list[Arrays], right: list[Arrays], voxels: np.ndarray) -> Iterator[Block]:
    """Yield blocks of runs with their stacked patterns. Without ``right``, only the upper triangle of ``left``."""
    size = _BLOCK_RUNS
    others = [_patterns((right or left)[j : j + size], voxels) for j in range(0, len(right or left), size)]
    for row, i in enumerate(range(0, len(left), size)):
        u = _patterns(left[i : i + size], voxels) if right else others[row]
        for column in range(0 if right else row, len(others)):
            yield slice(i, i + size), slice(column * size, (column + 1) * size), u, others[column]
