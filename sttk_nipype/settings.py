"""Every setting of the analysis, with its default."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from .errors import InputError

MAX_RANK = 32
COSTS = tuple(2.0**power for power in range(-5, 6))
SIGMAS = COSTS
# In sttk-net, weights s² compare correlation matrices, and weights √s come near to comparing their logarithms.
POWERS = (2.0, 0.5)
PROTOCOLS = ("nested", "paper")
PAPER_REPEATS = 50
PAPER_SHUFFLES = 3

_BASIC = {"motion": "basic", "wm_csf": "basic"}
_SIMPLE = {"motion": "full", "wm_csf": "basic"}
# In the terms of Nilearn's ``load_confounds``. ``auto`` is ``basic`` where there are confounds, else ``none``.
DENOISE_STRATEGIES: dict[str, dict[str, Any]] = {
    "auto": _BASIC,
    "none": {},
    "wm_csf": {"wm_csf": "basic"},
    "basic": _BASIC,
    "basic_gsr": {**_BASIC, "global_signal": "basic"},
    "simple": _SIMPLE,
    "simple_gsr": {**_SIMPLE, "global_signal": "basic"},
    "scrubbing": {"motion": "full", "wm_csf": "full", "scrub": 5},
    "compcor": {"motion": "full", "compcor": "anat_separated"},
    "compcor_combined": {"motion": "full", "compcor": "anat_combined"},
    "ica_aroma": {"wm_csf": "basic", "ica_aroma": "basic"},
}


def require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)


@dataclass(frozen=True)
class CleaningSettings:
    """How a run is cleaned. The parameters are those of :func:`sttk_nipype.clean_bold`."""

    smoothing: float = 8.0
    high_pass: float = 0.01
    low_pass: float = 0.08
    detrend: bool = True
    denoise_strategy: str = "auto"
    dummy_scans: int | None = None
    """The volumes to drop at the start. None finds them."""
    fd_thresh: float = 0.5

    def __post_init__(self) -> None:
        require(self.denoise_strategy in DENOISE_STRATEGIES, f"the strategies are {', '.join(DENOISE_STRATEGIES)}")
        require((self.dummy_scans or 0) >= 0 and self.fd_thresh >= 0, "dummy-scans and fd-thresh must not be negative")
        require(0 <= self.smoothing <= 50, f"smoothing must be 0 to 50 mm, not {self.smoothing}")
        require(self.high_pass >= 0 and self.low_pass >= 0, "high-pass and low-pass must not be negative")
        require(
            not 0 < self.low_pass <= self.high_pass,
            f"the low-pass ({self.low_pass} Hz) must lie above the high-pass ({self.high_pass} Hz)",
        )


NO_CLEANING = CleaningSettings(
    smoothing=0, high_pass=0, low_pass=0, detrend=False, denoise_strategy="none", dummy_scans=0
)


@dataclass(frozen=True)
class FeatureSettings:
    """What the methods keep of a run.

    Parameters
    ----------
    timepoints : int, optional
        The number of volumes to extract from every run.
    extraction_rate : float
        Without ``timepoints``, their share of the median run.
    ranks : tuple of int
        The ranks to factorise at.
    keep_mean : bool
        Whether the mean image is added back.
    random_seed : int
        The seed of a method that shuffles volumes.
    length : int, optional
        A method that needs runs of equal length describes only so many volumes, the last.
    atlas : path or NiBabel image, optional
        The regions of ``connectome``.
    """

    timepoints: int | None = None
    extraction_rate: float = 0.2
    ranks: tuple[int, ...] = (1, 2, 3, 4, 5, 6, 7, 8)
    keep_mean: bool = False
    random_seed: int = 0
    length: int | None = None
    atlas: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "ranks", tuple(sorted({int(rank) for rank in self.ranks})))
        require(self.timepoints is None or self.timepoints >= 2, "timepoints must be at least 2")
        require(0 < self.extraction_rate <= 1, "the extraction rate must be above 0 and at most 1")
        require(
            bool(self.ranks) and self.ranks[0] >= 1 and self.ranks[-1] <= MAX_RANK,
            f"ranks must be 1 to {MAX_RANK}",
        )

    def for_lengths(self, lengths: Sequence[int]) -> FeatureSettings:
        """Settle ``timepoints``, the number of volumes that is taken from each of these runs."""
        if self.timepoints is not None:
            return self
        # Up to the default rate, half of the shortest run is left as room for censoring.
        cap = min(lengths) // (2 if self.extraction_rate <= FeatureSettings.extraction_rate else 1)
        return replace(self, timepoints=max(2, min(round(self.extraction_rate * median(lengths)), cap)))


@dataclass(frozen=True)
class Recipe:
    """A method with its settings. ``variant`` tells several recipes of one method apart."""

    method: str
    settings: FeatureSettings
    variant: str = ""

    @property
    def label(self) -> str:
        """A name of letters and digits, for a node or a file."""
        return self.method.replace("-", "") + self.variant


@dataclass(frozen=True)
class EvaluationSettings:
    """How performance is estimated.

    Parameters
    ----------
    protocol : tuple of str
        ``nested``, ``paper`` or both.
    folds : int
        The number of outer and of inner folds.
    repeats : int, optional
        The number of splits into folds. By default it falls from 10 to 1 as the cohort grows.
    permutations : int, optional
        The number of repetitions with shuffled labels.
    random_seed : int
        The seed of the folds and the permutations.
    drop_covariates : tuple of str
        Covariates not to adjust for.
    regress_out : tuple of str
        Covariates to remove from the features, inside the training folds.
    learning_curve : bool
        Whether to train on fewer participants too.
    """

    protocol: tuple[str, ...] = ("nested",)
    folds: int = 5
    repeats: int | None = None
    permutations: int | None = None
    random_seed: int = FeatureSettings.random_seed
    drop_covariates: tuple[str, ...] = ()
    regress_out: tuple[str, ...] = ()
    learning_curve: bool = False

    def __post_init__(self) -> None:
        require(set() < set(self.protocol) <= set(PROTOCOLS), f"the protocols are {' and '.join(PROTOCOLS)}")
        object.__setattr__(self, "protocol", tuple(name for name in PROTOCOLS if name in self.protocol))
        require(self.folds >= 2, "there must be at least 2 folds")
        require(self.repeats is None or self.repeats >= 1, "there must be at least 1 repeat")
        require((self.permutations or 0) >= 0, "the number of permutations must not be negative")
        require(self.random_seed >= 0, "the random seed must not be negative")

    def repeats_of(self, protocol: str, participants: int) -> int:
        # The luck of one split matters less in a large cohort, where a repeat also costs more.
        return self.repeats or (PAPER_REPEATS if protocol == "paper" else min(max(round(1000 / participants), 1), 10))

    def permutations_of(self, protocol: str) -> int:
        if self.permutations is None:
            return PAPER_SHUFFLES if protocol == "paper" else 0
        return self.permutations


# The standard covariates, which are adjusted for wherever they are known.
COVARIATES = {
    "site": "site",
    "age": "age",
    "sex": "sex",
    "acq_time": "date of the scan in years",
    "motion": "mean framewise displacement in mm",
    "usable_volumes": "usable volumes of each run",
    "runs": "number of runs",
    "coverage": "volume of brain with data in ml",
    "coverage_height": "height of that volume's centre in mm",
    "noise_level": "thermal noise in per cent of the brightness",
    "repetition_time": "repetition time in s",
    "voxel_size": "voxel size of the input in mm",
    "distortion_correction": "share of runs corrected for distortion",
}
_SPELLINGS = {
    "mean_fd": "motion",
    "gender": "sex",
    "tr": "repetition_time",
    "repetitiontime": "repetition_time",
    "t_r": "repetition_time",
    "volumes": "usable_volumes",
    "usable_data": "usable_volumes",
}


def covariate_name(name: str, known: Iterable[str] = COVARIATES) -> str:
    """Return the known covariate that a name means in any letter case, or else the name."""
    by_key = {_key(each): each for each in known}
    return by_key.get(_key(name)) or by_key.get(_SPELLINGS.get(_key(name), ""), name)


def check_covariate_names(settings: EvaluationSettings, own: Iterable[str]) -> None:
    known = list(dict.fromkeys([*COVARIATES, *own]))
    for name in (*settings.drop_covariates, *settings.regress_out):
        require(covariate_name(name, known) in known, f"no covariate is called {name}; they are {', '.join(known)}")


def _key(name: str) -> str:
    return name.casefold().replace("-", "_").replace(" ", "_")
