"""Which volumes of a run count, and whether enough of it is left."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from ..errors import Excluded
from ..numerics import filters
from ..settings import NO_CLEANING, CleaningSettings
from .confounds import Confounds

MIN_SECONDS = 120
MIN_DEGREES_OF_FREEDOM = 15


@dataclass(frozen=True)
class Timeline:
    """What became of each volume of a run."""

    volumes: int
    """Those in the file, and those that an earlier pipeline removed from between them."""
    t_r: float | None = None
    cleaning: CleaningSettings = NO_CLEANING
    dropped: int = 0
    """Non-steady-state volumes at the start."""
    censored: tuple[int, ...] = ()
    """Counted from the first volume that is kept."""
    regressors: tuple[str, ...] = ()
    mean_fd: float | None = None
    blank: int = 0
    """How many of the censored volumes hold no signal."""

    @classmethod
    def of(
        cls,
        length: int,
        t_r: float | None,
        cleaning: CleaningSettings,
        confounds: Confounds | None,
        bright: int = 0,
        blank: np.ndarray | None = None,
    ) -> Timeline:
        """Put together what a run's table says and what its voxels show.

        Parameters
        ----------
        length : int
            The number of volumes in the file.
        t_r : float or None
            The repetition time in seconds.
        cleaning : CleaningSettings
            What is done to the run.
        confounds : Confounds or None
            Its table.
        bright : int
            The number of non-steady-state volumes that the image shows.
        blank : array of bool, optional
            Which volumes of the file hold no signal.
        """
        in_file = confounds.in_file if confounds else np.ones(length, bool)
        volumes = len(in_file)
        found = max(bright, confounds.dummies if confounds else 0)
        dropped = min(found if cleaning.dummy_scans is None else cleaning.dummy_scans, volumes)
        no_signal = np.zeros(volumes, bool)
        if blank is not None:
            no_signal[in_file] = blank
        unusable = no_signal | confounds.censored if confounds else no_signal
        censored = tuple(np.flatnonzero(unusable[dropped:]).tolist())
        regressors = tuple(confounds.regressors.columns) if confounds else ()
        mean_fd = None
        if confounds and confounds.displacement is not None:
            # A step to or from a volume without signal is no movement of the head.
            moves = confounds.displacement[dropped + 1 :][~(no_signal[dropped + 1 :] | no_signal[dropped:-1])]
            mean_fd = float(np.nanmean(moves)) if np.isfinite(moves).any() else None
        return cls(volumes, t_r, cleaning, dropped, censored, regressors, mean_fd, int(no_signal[dropped:].sum()))

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Timeline:
        """Undo ``asdict``, and the trip through JSON."""
        fields: dict[str, Any] = {name: tuple(value) for name, value in plain.items() if isinstance(value, list)}
        fields["cleaning"] = CleaningSettings(**plain["cleaning"])
        return cls(**plain | fields)

    @property
    def usable(self) -> np.ndarray:
        """Whether each of the volumes that are kept is data, and not interpolated from its neighbours."""
        return ~np.isin(np.arange(self.volumes - self.dropped), self.censored)

    @property
    def usable_count(self) -> int:
        return self.volumes - self.dropped - len(self.censored)

    @property
    def freedom(self) -> float:
        """About how many independent values of a series survive the filter and the regression."""
        band = (self.cleaning.high_pass, self.cleaning.low_pass)
        if self.t_r is None or not (any(band) or self.regressors):
            return inf
        return max(filters.degrees_of_freedom(self.usable_count, self.t_r, *band) - len(self.regressors), 0)

    def check(self, name: str) -> None:
        """Raise ``Excluded`` if too little is left of the run of this name."""
        if reason := self.exclusion():
            raise Excluded(name, reason)

    def exclusion(self) -> str:
        """Say why the run holds too little to be classified, if it does."""
        count = self.usable_count
        blank = f", {self.blank} of them without signal" if self.blank else ""
        lost = (
            f" ({self.dropped} volumes dropped, {len(self.censored)} censored{blank})" if count < self.volumes else ""
        )
        if 2 * count < self.volumes:
            return f"under half of its {self.volumes} volumes are left{lost}"
        if self.t_r and count * self.t_r < MIN_SECONDS:
            return f"it has {count * self.t_r:.0f} s of data{lost}, under the {MIN_SECONDS} s that are needed"
        if self.freedom < MIN_DEGREES_OF_FREEDOM:
            return (
                f"{self.freedom:.1f} degrees of freedom survive the filter and {len(self.regressors)} regressors"
                f"{lost}, under the {MIN_DEGREES_OF_FREEDOM} that are needed"
            )
        return ""


def bright_volumes(brightness: np.ndarray) -> int:
    """Count the first volumes whose mean over the brain shows that magnetisation had not settled."""
    start = brightness[:50]
    level = np.median(start)
    noise = 1.4826 * np.median(np.abs(start - level))
    # Such volumes are several per cent too bright; no brain activity moves the whole mean by two.
    too_bright = start - level > max(0.02 * level, 4 * noise)
    return int(np.cumprod(too_bright).sum()) if level > 10 * noise else 0


def blank_volumes(values: np.ndarray) -> np.ndarray:
    """Find the volumes without signal: noise scans without excitation, and volumes that were set to zero.

    Parameters
    ----------
    values : array, volumes × voxels
        Some voxels of the run, as they are in the file.

    Returns
    -------
    array of bool
        An entry for each volume.
    """
    strength = np.sqrt(np.mean(np.square(values, dtype=float), axis=1))
    level = np.percentile(strength, 75)
    # A scanner's images all have about one brightness. Fluctuations about zero can be faint, and are data all the same.
    return strength < level * (0.5 if has_mean(values[strength >= level / 2]) else 1e-5)


def has_mean(values: np.ndarray) -> bool:
    """Whether volumes × voxels still hold their mean image, which is far stronger than any fluctuation."""
    return bool(np.mean(np.square(values.mean(axis=0), dtype=float)) > 0.9 * np.mean(np.square(values, dtype=float)))
