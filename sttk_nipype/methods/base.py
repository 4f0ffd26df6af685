"""What every method is: the features of a run, a grid of parameters, and kernels between features."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..errors import InputError, NotApplicable
from ..numerics.extraction import select_timepoints
from ..numerics.grids import Grid
from ..scans.portrait import portrait_of
from ..scans.scan import Scan, Volumes
from ..settings import NO_CLEANING, SIGMAS, FeatureSettings

Arrays = dict[str, np.ndarray]
Parameters = dict[str, Any]


class Parameter(NamedTuple):
    """An axis of a method's grid. Ties go to the earlier value, so the simplest comes first."""

    description: str
    values: tuple[float, ...]
    simplest_is_largest: bool = False


RANK = Parameter("Rank of the factorisation", FeatureSettings.ranks)
SIGMA = Parameter("Width of the Gaussian", SIGMAS, simplest_is_largest=True)


class Extraction(NamedTuple):
    e_max: np.ndarray
    e_min: np.ndarray
    volumes: np.ndarray


@dataclass(frozen=True, eq=False)
class Features:
    """What one method keeps of one run."""

    method: str
    settings: dict[str, Any]
    grid: Grid
    length: int
    """The number of volumes that were described."""
    arrays: Arrays
    name: str
    cleaning: dict[str, Any]
    """The ``CleaningSettings`` that were applied."""
    signature: list[float]
    not_applicable: str = ""
    facts: dict[str, float] = field(default_factory=dict)
    """Its covariates and quality. Files of format version 1 lack this and the next two."""
    brain: np.ndarray | None = None
    """Where it has data, on the coverage grid."""
    fingerprint: np.ndarray | None = None

    @property
    def size(self) -> int:
        """About how many bytes it takes in memory."""
        return 10_000 + sum(array.nbytes for array in (*self.arrays.values(), self.brain) if array is not None)


@dataclass(frozen=True, eq=False)
class People:
    """One method's features of runs, grouped by participant in the order of the IDs."""

    ids: list[str]
    runs: Sequence[Features]
    owner: np.ndarray
    """Each run's index into ``ids``."""

    @classmethod
    def of(cls, runs: Sequence[Features], owners: Sequence[Any] | None = None) -> People:
        """Without ``owners``, each run is a person."""
        if owners is not None and len(runs) != len(owners):
            raise InputError(f"there are {len(runs)} runs, but participant IDs for {len(owners)}")
        ids, owner = np.unique(np.arange(len(runs)) if owners is None else owners, return_inverse=True)
        return cls(ids.tolist(), runs, owner)

    def mean_of(self, by_run: np.ndarray) -> np.ndarray:
        """Average the first axis over each person's runs, which has the same expectation for any number of them."""
        if np.array_equal(self.owner, np.arange(len(self.owner))):
            return by_run
        counts = np.bincount(self.owner)
        sums = np.add.reduceat(by_run[np.argsort(self.owner, kind="stable")], np.cumsum(counts) - counts)
        return (sums.T / counts).T

    def shared_among_runs(self, by_person: np.ndarray) -> np.ndarray:
        return (by_person.T / np.bincount(self.owner)).T[self.owner]

    def __iter__(self) -> Iterator[list[Features]]:
        for person in range(len(self.ids)):
            yield [self.runs[int(index)] for index in np.flatnonzero(self.owner == person)]


class Method(ABC):
    """What is kept of a run, and how people are compared. Most methods subclass ``KernelMethod``.

    Parameters
    ----------
    name : str
        The method's key in ``METHODS``.
    """

    description: ClassVar[str]
    """A few words for a table."""
    text: ClassVar[str]
    """Its sentences in a paper's methods section. ``{timepoints}``, ``{ranks}`` and ``{atlas}`` are filled in."""
    references: ClassVar[tuple[str, ...]] = ()
    """What those sentences cite."""
    uses: ClassVar[tuple[str, ...]] = ()
    """The fields of ``FeatureSettings`` that its features depend on."""
    parameters: ClassVar[dict[str, Parameter]] = {}
    """What the inner folds choose, besides C."""
    selectable: ClassVar[bool] = True
    """Whether it can be a part of ``selected``, and so of a saved model."""

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def describe(self, scan: Scan, volumes: Volumes | None, settings: FeatureSettings) -> Arrays:
        """Compute the features of some volumes of a run, or of all."""

    @abstractmethod
    def summary(self, people: People, grid: Sequence[Parameters]) -> Arrays:
        """Compute, without a label and without fitting anything, all that cross-validation needs."""

    @abstractmethod
    def fold_kernels(self, summary: Arrays, train: np.ndarray) -> np.ndarray:
        """Return grid × people × people, with whatever is fitted to a cohort fitted to ``train``."""

    def grid(self, settings: FeatureSettings, chosen: Mapping[str, Sequence[float]] | None = None) -> list[Parameters]:
        """List the points to search, simplest first. ``chosen`` replaces the values of some parameters."""
        given = {"rank": settings.ranks, **(chosen or {})}
        axes = [
            sorted(given.get(name, parameter.values), reverse=parameter.simplest_is_largest)
            for name, parameter in self.parameters.items()
        ]
        return [dict(zip(self.parameters, point, strict=True)) for point in product(*axes)]

    def unpack(self, arrays: Arrays) -> Any:
        """Return the features in the form that is handiest for a user."""
        return arrays

    @property
    def extracts(self) -> bool:
        return "timepoints" in self.uses

    @property
    def needs_equal_lengths(self) -> bool:
        return "length" in self.uses

    def extract(self, scan: Scan, settings: FeatureSettings) -> Extraction:
        """Choose the volumes to describe. Only called for a method that ``extracts``."""
        count = settings.for_lengths([scan.timeline.volumes]).timepoints or 0
        usable = np.flatnonzero(scan.timeline.usable)
        check_length(scan.name, len(usable), count)
        e_max, e_min = scan.energy()
        return Extraction(e_max, e_min, usable[select_timepoints(e_max[usable], e_min[usable], count)])

    def relevant(self, settings: FeatureSettings) -> dict[str, Any]:
        """Return the settings that the features depend on, as JSON would hold them."""
        values = {name: getattr(settings, name) for name in self.uses}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    def megabytes(self, grid: Grid, length: int) -> float:
        """Return about how large the features of one run are."""
        return 0.2

    def run_features(self, scan: Scan, settings: FeatureSettings) -> Features:
        """Extract, if the method does, and describe."""
        return self.features(scan, self.extract(scan, settings).volumes if self.extracts else None, settings)

    def features(self, scan: Scan, volumes: Volumes | None, settings: FeatureSettings) -> Features:
        """Describe a run, or record why this method cannot."""
        if scan.timeline.cleaning != NO_CLEANING:  # Other scans may be a task's blocks, of any length.
            scan.timeline.check(scan.name)
        if volumes is None and self.needs_equal_lengths and settings.length:
            volumes = np.arange(scan.length)[-settings.length :]
        length = scan.length if volumes is None else len(volumes)
        relevant = self.relevant(replace(settings, timepoints=length, length=None))
        cleaning = asdict(scan.timeline.cleaning)
        features = Features(self.name, relevant, scan.grid, length, {}, scan.name, cleaning, **vars(portrait_of(scan)))
        try:
            return replace(features, arrays=self.describe(scan, volumes, settings))
        except NotApplicable as reason:
            return replace(features, not_applicable=str(reason))

    def length_conflict(self, lengths: Sequence[int]) -> str:
        """Say why runs of these lengths cannot be compared, if they cannot."""
        if self.needs_equal_lengths and min(lengths) != max(lengths):
            return f"it needs runs of equal length, and these have {min(lengths)} to {max(lengths)} volumes"
        return ""

    def check_comparable(self, runs: Sequence[Features]) -> None:
        """Refuse features that were not made alike."""
        first = runs[0]
        lengths = []
        for run in runs:
            if (run.method, run.settings) != (first.method, first.settings):
                raise InputError(
                    f"{run.name} ({run.method}, {run.settings}) and {first.name} ({first.method}, "
                    f"{first.settings}) were made with different settings and cannot be compared"
                )
            if changed := [name for name in first.cleaning if run.cleaning[name] != first.cleaning[name]]:
                raise InputError(
                    f"{run.name} and {first.name} were cleaned with different settings ({', '.join(changed)}) "
                    "and cannot be compared"
                )
            if not run.grid.matches(first.grid):
                raise InputError(f"{run.name} and {first.name} are on different grids; clean both on one")
            if run.not_applicable:
                raise NotApplicable(run.not_applicable)
            lengths.append(run.length)
        if reason := self.length_conflict(lengths):
            raise NotApplicable(reason)


def check_length(name: str, length: int, timepoints: int) -> None:
    if length < timepoints:
        raise InputError(
            f"{name}: it has {length} usable volumes, fewer than the {timepoints} that are extracted from every run"
        )
