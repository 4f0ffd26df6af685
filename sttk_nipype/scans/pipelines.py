"""What each known pipeline's files mean: which are runs, what has been done to them, and what belongs to them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from ..settings import NO_CLEANING, CleaningSettings
from .filenames import STRATEGY_ENTITIES, current_name, desc_of, entities, is_nifti, space_of, suffix


@dataclass(frozen=True)
class Treatment:
    """What has been done to an aligned image, and is therefore not done again."""

    smoothed: bool = False
    filtered: bool = False
    """Denoised and band-passed."""
    details: str = ""
    """The settings of those steps, as far as the pipeline records them."""

    @property
    def skipped_settings(self) -> list[str]:
        """The fields of ``CleaningSettings`` that do not apply to such an image."""
        temporal = ["high_pass", "low_pass", "detrend", "denoise_strategy", "dummy_scans"]
        return ["smoothing"] * self.smoothed + temporal * self.filtered

    def skip_completed_steps(self, settings: CleaningSettings, has_table: bool) -> CleaningSettings:
        names = self.skipped_settings + ["fd_thresh"] * (self.filtered and not has_table)
        return replace(settings, **{name: getattr(NO_CLEANING, name) for name in names})

    def __str__(self) -> str:
        smoothing = "smoothed" if self.smoothed else "unsmoothed"
        filtering = "filtered" if self.filtered else "unfiltered"
        return f"{smoothing} and {filtering}" + (f" ({self.details})" if self.details else "")


PLAIN = Treatment()
SMOOTHED = Treatment(smoothed=True)
FILTERED = Treatment(filtered=True)
CLEANED = Treatment(smoothed=True, filtered=True)


class Pipeline:
    """Any pipeline that follows BIDS's conventions for derivatives. The known ones say how they differ."""

    name: ClassVar[str] = ""
    """As in ``GeneratedBy``, where letter case and punctuation vary."""
    marks: ClassVar[str] = ""
    """A pattern of file names that no other pipeline writes, for a dataset without ``GeneratedBy``."""
    runs: ClassVar[dict[str, Treatment]] = {"preproc": PLAIN, "": PLAIN}
    """What has been done to the image of each ``desc``."""
    by_products: ClassVar[tuple[str, ...]] = ()
    """The ``desc`` of files that end in ``_bold``, but are not meant for analysis."""
    masks: ClassVar[tuple[str, ...]] = ("brain",)
    """The ``desc`` of a run's brain mask."""
    tables: ClassVar[str] = r"_(desc-confounds_(timeseries|regressors)|confounds)\.tsv$"
    """A pattern of the name of the table that holds a run's motion."""
    concatenates: ClassVar[bool] = False
    """Whether it writes a task's runs once more in one file, named without ``run`` and ``dir``."""

    def treatment(self, image: Path, metadata: Mapping[str, Any]) -> Treatment | None:
        """Return what has been done to an image, or None if that is not known."""
        return self.runs.get(desc_of(image))

    def mask(self, image: Path, beside: Sequence[Path]) -> Path | None:
        """Choose among the files of an image's run, by preference at its resolution."""
        masks = [
            path
            for path in beside
            if suffix(path) == "mask"
            and is_nifti(path)
            and desc_of(path) in self.masks
            and space_of(path) == space_of(image)
            and _fits(path, image)
        ]
        resolution = entities(image).get("res")
        return max(masks, key=lambda path: entities(path).get("res") == resolution, default=None)

    def table(self, image: Path, beside: Sequence[Path]) -> Path | None:
        return _select_table(self.tables, image, beside)

    def select_censoring_table(self, image: Path, beside: Sequence[Path]) -> Path | None:
        """Return a table of censored volumes that is independent of the table of confounds."""
        return None


class Unknown(Pipeline):
    def treatment(self, image: Path, metadata: Mapping[str, Any]) -> Treatment | None:
        # SoftwareFilters also lists what the scanner did, so a band-pass there only raises the question.
        if desc_of(image) not in self.runs or re.search("(?i)band.?pass", str(metadata.get("SoftwareFilters"))):
            return None
        return replace(SMOOTHED, details=f"FWHM {metadata['FWHM']}") if metadata.get("FWHM") else PLAIN


class FMRIPrep(Pipeline):
    name = "fMRIPrep"
    marks = "_desc-smoothAROMAnonaggr_"
    runs: ClassVar = {"preproc": PLAIN, "smoothAROMAnonaggr": SMOOTHED}


class XcpD(Pipeline):
    """Its ``_outliers.tsv`` lies beside the motion table, and is read with it."""

    name = "XCP-D"
    marks = r"_(motion|outliers|design)\.tsv$|_desc-(denoisedSmoothed|linc)_"
    runs: ClassVar = {"denoisedSmoothed": CLEANED, "denoised": FILTERED, "interpolated": FILTERED, "residual": FILTERED}
    tables = r"_motion\.tsv$"
    concatenates = True

    def treatment(self, image: Path, metadata: Mapping[str, Any]) -> Treatment:
        usual = self.runs[desc_of(image)]
        filters = metadata.get("SoftwareFilters", {})
        settings = {key: metadata[key] for key in ("NuisanceParameters", "FWHM") if key in metadata}
        for step in filters.values() if isinstance(filters, dict) else ():
            settings |= step if isinstance(step, dict) else {}
        details = ", ".join(f"{key} {_plain(value)}" for key, value in sorted(settings.items()))
        # With --disable-bandpass-filter it sets the key to nothing. Early releases do not write the key.
        return replace(usual, filtered=filters is not None, details=details)


class CPac(Pipeline):
    """Its ``desc-preproc`` is the last stage of a run, and so is denoised if a strategy was configured."""

    name = "C-PAC"
    marks = r"_reg-[^_]+_|_desc-FD(Power|Jenkinson)_|_framewise-displacement-"
    runs: ClassVar = {"preproc": PLAIN, "cleaned": FILTERED, "denoisedNofilt": PLAIN, "head": PLAIN, "brain": PLAIN}
    by_products = ("head", "brain", "mean", "motion", "reorient", "sm", "stc", "scout")
    masks = ("bold", "brain")
    tables = r"_(desc-FDPower_motion|framewise-displacement-power)\.1D$"

    def treatment(self, image: Path, metadata: Mapping[str, Any]) -> Treatment | None:
        strategy = entities(image).get("reg", "Off")
        regressed = strategy != "Off" or ":nuisance_regression" in str(metadata.get("CpacProvenance"))
        if desc_of(image) in ("preproc", "cleaned") and regressed:
            return replace(FILTERED, details=self.name if strategy == "Off" else f"reg-{strategy}")
        return self.runs.get(desc_of(image))


class Tedana(Pipeline):
    """It combines echoes and removes noise components, but neither smooths nor filters."""

    name = "tedana"
    marks = "(^|_)desc-(optcom[A-Za-z]*|tedana|adaptiveGoodSignal)_"
    runs: ClassVar = dict.fromkeys(("denoised", "optcomDenoised", "optcomMIRDenoised", "optcom"), PLAIN)
    by_products = (
        *("Accepted", "Rejected", "Denoised", "optcomAccepted", "optcomRejected", "optcomAcceptedMIRDenoised"),
        *("optcomPCAReduced", "optcomWithGlobalSignal", "optcomNoGlobalSignal"),
    )
    masks = ("brain", "adaptiveGoodSignal")

    def table(self, image: Path, beside: Sequence[Path]) -> Path | None:
        """Return fMRIPrep's table. tedana writes one of the same name, which holds no motion."""
        tables = [path for path in beside if re.search(self.tables, current_name(path)) and _may_hold_motion(path)]
        return super().table(image, tables)

    def select_censoring_table(self, image: Path, beside: Sequence[Path]) -> Path | None:
        return _select_table(r"(^|_)desc-censoring_timeseries\.tsv$", image, beside)


class SttkImport(Pipeline):
    name = "sttk-import"
    runs: ClassVar = {"preproc": PLAIN, "smoothed": SMOOTHED, "denoised": FILTERED, "denoisedSmoothed": CLEANED}


PIPELINES = (XcpD(), CPac(), Tedana(), FMRIPrep(), SttkImport())


def identify(image: Path, beside: Sequence[Path], generated_by: Sequence[str]) -> Pipeline:
    """Return the pipeline that wrote an image: by the dataset's ``GeneratedBy``, else by the other files of its run."""
    desc = desc_of(image)
    possible = [pipeline for pipeline in PIPELINES if desc in pipeline.runs or desc in pipeline.by_products]
    for name in generated_by:
        for pipeline in possible:
            if _folded(name) == _folded(pipeline.name):
                return pipeline
    for pipeline in possible:
        if pipeline.marks and any(re.search(pipeline.marks, current_name(path)) for path in beside):
            return pipeline
    return Unknown()


def list_generators(description: Mapping[str, Any]) -> list[str]:
    """Return the pipelines that a ``dataset_description.json`` names. Before BIDS 1.4 the key was another."""
    entries = description.get("GeneratedBy", description.get("PipelineDescription"))
    entries = entries if isinstance(entries, list) else [entries]
    return [str(entry.get("Name") if isinstance(entry, dict) else entry) for entry in entries]


def _select_table(pattern: str, image: Path, beside: Sequence[Path]) -> Path | None:
    return max((path for path in beside if re.search(pattern, current_name(path)) and _fits(path, image)), default=None)


def _may_hold_motion(table: Path) -> bool:
    try:
        with table.open("rb") as stream:
            return b"framewise" in stream.readline(1 << 20).lower()
    except OSError:  # The reader of the table reports the error.
        return True


def _fits(companion: Path, image: Path) -> bool:
    """Whether a file is not of another strategy or hash."""
    own = entities(image)
    return all(own.get(key, value) == value for key, value in entities(companion).items() if key in STRATEGY_ENTITIES)


def _folded(name: str) -> str:
    return re.sub("[^a-z]", "", name.casefold())


def _plain(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
