"""From the features of runs to what cross-validation needs of a cohort."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
from cachetools import LRUCache

from ..errors import NotApplicable
from ..numerics.progress import with_progress
from ..scans.coverage import Coverage
from ..settings import FeatureSettings
from . import get_kernel_method, get_method
from .base import Arrays, Parameters, People

_FEATURES_MB = 3000
_KERNELS_MB = 1000
_KEPT_FOLDS = 8  # Permutations come back to the same few.
_lock = Lock()


@dataclass(frozen=True, eq=False)
class KernelStack:
    """One method's participants × participants kernel at every point of its grid."""

    method: str
    settings: dict[str, Any]
    participants: list[str]
    parameters: list[Parameters]
    summary: Arrays
    not_applicable: str = ""
    facts: list[dict[str, float]] = field(default_factory=list)
    """What each participant's runs say of them."""
    brains: np.ndarray | None = None
    """Where each participant has data in all of their runs."""
    people: People | None = None
    """The features, from which the kernels are computed again where coverage differs."""
    covariates: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Of a method that sees no image: those that came with its features."""

    @property
    def deferred(self) -> bool:
        """Whether the kernels are too large to be held together, and so are computed when some are asked for."""
        return "kernels" in self.summary and not len(self.summary["kernels"])

    def gaps(self, train: np.ndarray) -> np.ndarray | None:
        """Return where the training people cannot be compared."""
        if self.brains is None or self.people is None:
            return None
        return self._remembered(train.tobytes(), self._gaps, lambda: self._coverage.gaps(train))

    def summary_for(self, train: np.ndarray) -> Arrays:
        found = self.gaps(train)
        if found is None and not self.deferred:
            return self.summary

        def computed() -> Arrays:
            method = get_kernel_method(self.method)
            return method.summary(method.outside(self._loaded, found), self.parameters)

        return self._remembered(None if found is None else np.packbits(found).tobytes(), self._summaries, computed)

    def kernels(self, train: np.ndarray) -> np.ndarray:
        """Return grid × everyone × everyone, shaped by the training people alone."""
        return get_method(self.method).fold_kernels(self.summary_for(train), train)

    def where(self, **values: Any) -> KernelStack:
        """Return the points of the grid that have these values."""
        points = [index for index, point in enumerate(self.parameters) if values.items() <= point.items()]
        parameters = [self.parameters[index] for index in points]
        if self.deferred:
            return replace(self, parameters=parameters, people=self._loaded)
        return replace(self, parameters=parameters, summary={"kernels": self.summary["kernels"][points]})

    def among(self, rows: np.ndarray) -> KernelStack:
        """Return a deferred stack for some of its people, whose ``rows`` rise."""
        people = self._loaded
        kept = np.flatnonzero(np.isin(people.owner, rows))
        some = People.of([people.runs[index] for index in kept.tolist()], people.owner[kept].tolist())
        brains = None if self.brains is None else self.brains[rows]
        return replace(self, participants=some.ids, facts=[], brains=brains, people=some)

    def _remembered(self, key: Hashable, cache: LRUCache, compute: Callable[[], Any]) -> Any:
        with _lock:
            if key in cache:
                return cache[key]
        found = compute()
        with _lock:
            cache[key] = found
        return found

    @cached_property
    def _loaded(self) -> People:
        assert self.people is not None
        return _in_memory(self.people)

    @cached_property
    def _gaps(self) -> LRUCache:
        return LRUCache(_KEPT_FOLDS)

    @cached_property
    def _coverage(self) -> Coverage:
        assert self.brains is not None and self.people is not None
        return Coverage(self.brains, self.people.runs[0].grid)

    @cached_property
    def _summaries(self) -> LRUCache:
        megabytes = _megabytes(len(self.parameters), len(self.participants))
        return LRUCache(int(np.clip(_KERNELS_MB // megabytes, 1, _KEPT_FOLDS)))


def participant_kernels(people: People, chosen: Mapping[str, Sequence[float]] | None = None) -> KernelStack:
    """Compare everyone with everyone. ``chosen`` replaces the values of some of the method's parameters."""
    first = people.runs[0]
    method = get_method(first.method)
    loaded = _in_memory(people)
    try:
        method.check_comparable(loaded.runs)
    except NotApplicable as reason:
        return KernelStack(method.name, first.settings, people.ids, [], {}, str(reason))
    grid = method.grid(FeatureSettings(**first.settings), chosen)
    if len(grid) > 2 and _megabytes(len(grid), len(people.ids)) > _KERNELS_MB:
        summary = {"kernels": np.empty((0, 0, 0))}
    else:
        summary = method.summary(loaded, grid)
    brains = brains_of(loaded) if "kernels" in summary else None
    return KernelStack(method.name, first.settings, people.ids, grid, summary, "", facts_of(loaded), brains, people)


def facts_of(people: People) -> list[dict[str, float]]:
    means = pd.DataFrame([run.facts for run in people.runs]).groupby(people.owner).mean()
    rows = means.assign(runs=np.bincount(people.owner)).to_dict("records")
    return [{name: value for name, value in row.items() if pd.notna(value)} for row in rows]


def brains_of(people: People) -> np.ndarray | None:
    brains = [[run.brain for run in runs] for runs in people]
    if any(brain is None for own in brains for brain in own):
        return None
    return np.array([np.all(np.array(own), axis=0) for own in brains])


def _in_memory(people: People) -> People:
    """Read the features once, unless they are too large to hold."""
    first = people.runs[0]
    if len(people.runs) * get_method(first.method).megabytes(first.grid, first.length) > _FEATURES_MB:
        return people
    return replace(people, runs=list(with_progress(people.runs, f"Features of {first.method}")))


def _megabytes(points: int, participants: int) -> float:
    return 8e-6 * points * participants**2
