"""One run with all that its features depend on, and what its header, sidecar and table show to be wrong."""

from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

from bids_app.inputs.dataset import Run
from bids_app.options.selection import SelectionOptions
from sttk_nipype.errors import InputError
from sttk_nipype.numerics.filters import effective_low_pass
from sttk_nipype.numerics.grids import Grid
from sttk_nipype.preprocessing.realignment import check_raw, slice_times
from sttk_nipype.preprocessing.template import GRID, SPACE
from sttk_nipype.scans.cleaning import check_cleanable, read_mask, settle_strategy
from sttk_nipype.scans.companions import read_run_tables
from sttk_nipype.scans.confounds import holds_regressors, outliers_file, read_confounds
from sttk_nipype.scans.filenames import stem
from sttk_nipype.scans.images import UNEVEN_SAMPLING, Image
from sttk_nipype.scans.regressors import signal_columns
from sttk_nipype.scans.timeline import Timeline
from sttk_nipype.settings import DENOISE_STRATEGIES, NO_CLEANING, CleaningSettings


@dataclass(frozen=True)
class Job:
    run: Run
    """With only those of its files that are used."""
    folder: Path
    """The dataset that its derivatives go to."""
    source: Grid
    grid: Grid
    length: int
    """In volumes, with those that an earlier pipeline removed from between the others."""
    t_r: float
    cleaning: CleaningSettings
    slice_timing: dict[str, object]
    """Inputs of ``init_preproc_wf``, if the slices are to be moved in time."""
    exclusion: str
    """Why it is excluded, as far as that is known without reading a voxel."""

    @property
    def stem(self) -> str:
        """How the names of its derivatives begin."""
        return f"{stem(self.run.bold, ('space', 'desc'))}_space-{SPACE}" if self.run.raw else self.run.stem

    @property
    def above_nyquist(self) -> bool:
        return self.cleaning.low_pass != effective_low_pass(self.t_r, self.cleaning.low_pass)

    @property
    def scratch_mb(self) -> int:
        copies = 2 * prod(self.source.shape) + prod(GRID.shape) if self.run.raw else 0
        return 1 + 4 * self.length * (copies + prod(self.grid.shape) // 2) // 10**6


class FlawedSidecar(InputError):
    """A wrong sidecar or table stops a call, because it can be put right in a minute. A bad image does not."""


def make_job(run: Run, folder: Path, options: SelectionOptions, cleaning: CleaningSettings, grid: Grid | None) -> Job:
    """Without a ``grid``, an aligned run keeps its own."""
    image = Image(run.bold)
    if run.raw:
        check_raw(image)
    try:
        _check_companions(run, image)
        t_r = image.repetition_time(run.metadata.get("RepetitionTime"))
        timeline = _foreseen_timeline(run, image, t_r, cleaning_for(run, cleaning))
        slice_timing = {} if "slicetiming" in options.ignore else _slice_timing(run, image, t_r)
    except InputError as error:
        raise FlawedSidecar(str(error)) from error
    check_cleanable(image, timeline.cleaning, t_r)
    grid = grid or (GRID if run.raw else image.grid).coarsened(options.voxel_size)
    return Job(
        run, folder, image.grid, grid, timeline.volumes, t_r, timeline.cleaning, slice_timing, timeline.exclusion()
    )


def acquired_length(run: Run, image: Image) -> int:
    """Count a run's volumes, with those that XCP-D removed."""
    if run.confounds and outliers_file(run.confounds):
        return len(read_confounds(run.confounds, replace(NO_CLEANING, fd_thresh=0), image.length).in_file)
    return image.length


def lacking_confounds(runs: list[Run]) -> list[Run]:
    """Return the runs without a table of confounds, or else of motion, if others have one."""
    aligned = [run for run in runs if not run.raw]
    if any(map(_has_regressors, aligned)):
        return [run for run in aligned if not _has_regressors(run)]
    return [run for run in aligned if not run.confounds] if any(run.confounds for run in aligned) else []


def cleaning_for(run: Run, cleaning: CleaningSettings) -> CleaningSettings:
    """Leave out what has been done to the image already."""
    return run.treatment.skip_completed_steps(cleaning, has_table=bool(run.confounds)) if run.treatment else cleaning


def _has_regressors(run: Run) -> bool:
    return run.raw or (run.confounds is not None and holds_regressors(run.confounds))


def _check_companions(run: Run, image: Image) -> None:
    if run.flaw:
        raise InputError(run.flaw)
    if "VolumeTiming" in run.metadata:
        raise image.error(UNEVEN_SAMPLING)
    if run.mask:
        read_mask(run.mask, image, image.grid)
    run.auxiliary.check()


def _foreseen_timeline(run: Run, image: Image, t_r: float, cleaning: CleaningSettings) -> Timeline:
    cleaning = settle_strategy(cleaning, image, _has_regressors(run))
    if run.raw:  # Its table is still to be made.
        strategy = DENOISE_STRATEGIES[cleaning.denoise_strategy]
        if strategy.keys() & {"compcor", "ica_aroma"}:
            raise image.error(
                f"--denoise-strategy {cleaning.denoise_strategy} needs components that only fMRIPrep computes; "
                "choose another strategy for raw input"
            )
        regressors = signal_columns(strategy)
        return replace(Timeline.of(image.length, t_r, cleaning, None), regressors=tuple(regressors))
    return Timeline.of(image.length, t_r, cleaning, read_run_tables(image, run.confounds, cleaning))


def _slice_timing(run: Run, image: Image, t_r: float) -> dict[str, object]:
    timing = run.metadata.get("SliceTiming")
    direction = run.metadata.get("SliceEncodingDirection")
    if not (run.raw and timing):
        return {}
    slice_times(image, timing, direction, t_r)
    return {"slice_timing": timing} | ({"slice_encoding_direction": direction} if direction else {})
