"""What is computed of each run."""

from dataclasses import dataclass
from pathlib import Path

from sttk_nipype.methods import DEFAULT_METHODS, METHODS
from sttk_nipype.settings import DENOISE_STRATEGIES, CleaningSettings, FeatureSettings

from .declaration import option
from .selection import SelectionOptions


@dataclass(frozen=True, kw_only=True)
class FeatureOptions(SelectionOptions):
    # fmt: off
    smoothing: float = option("Preprocessing", CleaningSettings.smoothing, float,
        "Smooth with a Gaussian of this full width at half maximum. 0 turns smoothing off.", metavar="MM")
    high_pass: float = option("Preprocessing", CleaningSettings.high_pass, float,
        "Remove frequencies below this one. 0 turns the high-pass filter off.", metavar="HZ")
    low_pass: float = option("Preprocessing", CleaningSettings.low_pass, float,
        "Remove frequencies above this one. 0 turns the low-pass filter off.", metavar="HZ")
    denoise_strategy: str = option("Preprocessing", CleaningSettings.denoise_strategy, str,
        "Choose the nuisance signals that are regressed out of each run. With auto, the strategy is basic (motion, "
        "white matter and CSF) if the runs have these signals, and wm_csf after ICA-AROMA.",
        choices=tuple(DENOISE_STRATEGIES))
    dummy_scans: int | None = option("Preprocessing", None, int,
        "Drop this many volumes from the start of each run. By default, the non-steady-state volumes are dropped.",
        metavar="COUNT")
    fd_thresh: float = option("Preprocessing", CleaningSettings.fd_thresh, float,
        "Censor the volumes whose framewise displacement is above this limit. 0 turns that off.", metavar="MM")
    extraction_rate: float = option("Features", FeatureSettings.extraction_rate, float,
        "Set how many volumes the method sttk extracts from every run, as a share of the median run's length.",
        metavar="RATE")
    timepoints: int | None = option("Features", None, int,
        "Extract this many volumes from every run, in place of a share.", metavar="COUNT")
    ranks: tuple[int, ...] = option("Features", FeatureSettings.ranks, int,
        "Factorise each run with these numbers of components, among which the inner folds choose.", metavar="RANK")
    keep_mean: bool = option("Features", FeatureSettings.keep_mean, bool,
        "Add the mean image back before a run is factorised. The factors then describe mostly anatomy.")
    atlas: Path | None = option("Features", None, Path,
        "Take the regions of the method connectome from this label image, which is in the scans' space. By default "
        "they are about 200 cubes. A label table beside the image names the regions in the results.", metavar="FILE")
    methods: tuple[str, ...] = option("Evaluation", DEFAULT_METHODS, str,
        f"Evaluate these methods: any of {', '.join(METHODS)}, or all.", choices=(*METHODS, "all"), metavar="NAME")
    sensitivity: bool = option("Evaluation", False, bool,
        "Also evaluate the method sttk at each extraction rate and rank, and draw the figures of the STTK paper.")
    skip_failed: bool = option("Evaluation", False, bool,
        "Leave out the runs that failed, and list them. Without this, group and predict stop.")
    save_preprocessed: bool = option("Other", False, bool,
        "Keep each raw run in template space, before smoothing.")
    # fmt: on
