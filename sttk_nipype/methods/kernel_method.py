"""Comparing people by a kernel between their runs."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import xxhash

from ..numerics.grids import Grid
from ..numerics.progress import with_progress
from .base import Arrays, Features, Method, Parameters, People


class KernelMethod(Method):
    """Two people's kernel value is the mean over all pairs of their runs, so each person counts once."""

    rescaled: ClassVar[bool] = False
    """Whether the kernel is divided by the training people's variance, which makes one grid of C fit every cohort."""

    @abstractmethod
    def kernels(self, a: Sequence[Features], b: Sequence[Features] | None, grid: Sequence[Parameters]) -> np.ndarray:
        """Return grid × a × b kernel values between runs. ``b=None`` means ``a``."""

    @abstractmethod
    def without_gaps(self, run: Features, gaps: np.ndarray) -> Arrays:
        """Return a run's features as if it had no data in ``gaps``, which is on the coverage grid."""

    def outside(self, people: People, gaps: np.ndarray | None) -> People:
        if gaps is None:
            return people
        runs = with_progress(people.runs, f"Features of {self.name} outside the gaps in coverage")
        return replace(people, runs=[replace(run, arrays=self.without_gaps(run, gaps)) for run in runs])

    def summary(self, people: People, grid: Sequence[Parameters]) -> Arrays:
        kernels = self.kernels(people.runs, None, grid)
        if not np.array_equal(people.owner, np.arange(len(people.owner))):
            kernels = np.array([people.mean_of(people.mean_of(kernel).T) for kernel in kernels])
        return {"kernels": kernels}

    def scale(self, kernels: np.ndarray, train: np.ndarray) -> np.ndarray:
        """Return what each kernel of a stack is divided by."""
        if not self.rescaled:
            return np.ones(len(kernels))
        variance = np.array([kernel[train, train].mean() - kernel[np.ix_(train, train)].mean() for kernel in kernels])
        return np.where(variance > 0, variance, 1)

    def fold_kernels(self, summary: Arrays, train: np.ndarray) -> np.ndarray:
        kernels = summary["kernels"]
        return kernels / self.scale(kernels, train)[:, None, None] if self.rescaled else kernels

    def stored_part(self, arrays: Arrays, parameters: Parameters) -> Arrays:
        """Return the part of a run's features that the kernel reads at these parameters."""
        return arrays

    def rule(self, runs: Sequence[Features], weights: np.ndarray, parameters: Parameters) -> Arrays:
        """Return what a model keeps to compute Σ weights[i] · K(run i, new run). ``weights`` is runs × machines."""
        support = {int(i): self.stored_part(runs[int(i)].arrays, parameters) for i in np.flatnonzero(weights.any(1))}
        # A weight's sign is a diagnosis, so the order must say nothing of who it is.
        order = sorted(support, key=lambda index: _digest(support[index]))
        stored = {f"{place}.{name}": array for place, i in enumerate(order) for name, array in support[i].items()}
        return {"weights": weights[order], **stored}

    def scores(self, rule: Arrays, runs: Sequence[Features], parameters: Parameters) -> np.ndarray:
        """Return runs × machines."""
        stored = defaultdict[str, Arrays](dict)
        for key in rule.keys() - {"weights"}:
            place, _, name = key.partition(".")
            stored[place][name] = rule[key]
        support = [replace(runs[0], arrays=stored[str(place)]) for place in range(len(rule["weights"]))]
        return self.kernels(runs, support, [parameters])[0] @ rule["weights"]

    def machines(self, rule: Arrays) -> int:
        return rule["weights"].shape[1]

    def reordered(self, rule: Arrays, order: np.ndarray) -> Arrays:
        """Return the rule with its machines in another order."""
        return rule | {"weights": rule["weights"][:, order]}

    def merged(self, rules: Sequence[Arrays], weights: Sequence[float]) -> Arrays | None:
        """Return one rule whose scores are the weighted sum of theirs, if that saves room."""
        return None

    def importance(self, people: People, parameters: Parameters, pairs: np.ndarray) -> tuple[np.ndarray, Grid] | None:
        """Spread Σ pairs[i, j] · K(run i, run j) over the brain, if the method can."""
        return None


def _digest(arrays: Arrays) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(array.tobytes() for array in arrays.values()))
