"""Cleaning: bring a run to the grid, smooth, mask, detrend and filter it, in one pass over the file."""

import os
from dataclasses import replace
from pathlib import Path

import nibabel as nb
import numpy as np
from nibabel.orientations import axcodes2ornt, ornt_transform
from scipy import ndimage

from ..errors import Excluded
from ..numerics import filters
from ..numerics.grids import Grid, resample
from ..numerics.threads import threads
from ..settings import NO_CLEANING, CleaningSettings
from .alignment import MAX_MISALIGNMENT, misalignment, outline
from .companions import find_companions, read_run_tables
from .confounds import Confounds, holds_regressors
from .filenames import desc_of
from .history import continued, read_history, treatment_by
from .images import Image, ImageLike
from .pipelines import CLEANED
from .reading import Reading, read_run
from .scan import Scan
from .timeline import Timeline, blank_volumes, bright_volumes, has_mean

MAX_HELD_VALUES = 3_000_000_000
BACKGROUND_FRACTION = 0.2
# The images of fMRIPrep and fMRIPost-AROMA from which ICA-AROMA has removed motion.
_AROMA_DESCS = ("smoothAROMAnonaggr", "nonaggrDenoised", "aggrDenoised", "orthaggrDenoised")
_FAINTEST_TISSUE = 0.05  # Of the bright voxels. Far from the coils, the brain can be very dark.


def clean_bold(
    image: ImageLike,
    *,
    mask: ImageLike | None = None,
    confounds: str | os.PathLike[str] | None = None,
    t_r: float | None = None,
    smoothing: float = CleaningSettings.smoothing,
    high_pass: float = CleaningSettings.high_pass,
    low_pass: float = CleaningSettings.low_pass,
    detrend: bool = CleaningSettings.detrend,
    denoise_strategy: str = CleaningSettings.denoise_strategy,
    dummy_scans: int | None = CleaningSettings.dummy_scans,
    fd_thresh: float = CleaningSettings.fd_thresh,
    keep_mean: bool = False,
    use_companions: bool = True,
) -> nb.Nifti1Image:
    """Smooth, detrend, band-pass and denoise a run.

    Parameters
    ----------
    image : path, NiBabel image or array
        The run, with time last.
    mask : path, NiBabel image or array, optional
        The brain. By default it is the mask beside the run, else the voxels that vary and are bright.
    confounds : path, optional
        fMRIPrep's confounds table; or, for motion alone, XCP-D's ``_motion.tsv`` or C-PAC's ``.1D`` file of
        framewise displacement. XCP-D's ``_outliers.tsv`` is read from beside its motion table.
        By default it is the table beside the run.
    t_r : float, optional
        The repetition time in seconds, in place of the sidecar's or the header's.
    smoothing : float
        The FWHM of the Gaussian in mm. 0 turns it off.
    high_pass, low_pass : float
        The edges of the band in Hz. 0 turns one off.
    detrend : bool
        Whether the linear trend is removed.
    denoise_strategy : str
        Which confounds are regressed out, as for ``--denoise-strategy``.
    dummy_scans : int, optional
        The volumes to drop at the start. By default, those that are not in a steady state.
    fd_thresh : float
        The framewise displacement in mm above which a volume is censored. 0 turns censoring off.
    keep_mean : bool
        Whether the mean image is added back.
    use_companions : bool
        Whether a ``*_bold`` file is treated as by the ``sttk`` command: its mask and confounds are found beside
        it, and the steps that its pipeline has done are skipped.

    Returns
    -------
    nibabel.Nifti1Image
        On the grid of ``image``, and zero outside the brain. Censored volumes are interpolated. The
        header lists them, and the estimators, the nodes and a model leave them out. Volumes without signal
        are censored too, and those that XCP-D removed are back in their places as censored ones.

    Examples
    --------
    >>> data = 1000 + np.random.default_rng(0).standard_normal((8, 8, 8, 80))
    >>> clean_bold(nb.Nifti1Image(data, np.diag([3, 3, 3, 1])), t_r=2, dummy_scans=5).shape
    (8, 8, 8, 75)
    """
    opened = Image(image)
    if opened.header is None and smoothing:
        raise opened.error("smoothing needs the voxel size; give an image, or smoothing=0")
    settings = CleaningSettings(smoothing, high_pass, low_pass, detrend, denoise_strategy, dummy_scans, fd_thresh)
    if use_companions:
        settings = skip_completed_steps(opened, settings, has_table=confounds is not None)
    with threads(1):
        scan = clean_scan(opened, settings, mask=mask, confounds=confounds, t_r=t_r, use_companions=use_companions)
        cleaned = scan.cleaned_image(keep_mean=keep_mean)
    return cleaned.as_reoriented(ornt_transform(axcodes2ornt("RAS"), opened.orientation))


def read_cleaned(
    image: Image,
    *,
    mask: ImageLike | None = None,
    confounds: str | os.PathLike[str] | None = None,
    t_r: float | None = None,
    grid: Grid | None = None,
) -> Scan:
    """Read a run that is cleaned already: only its mean is taken out, and no voxel that varies.

    The parameters are those of ``clean_scan``. Of ``confounds``, only the motion and the outliers are used.
    """
    history = read_history(image)
    companions = find_companions(image, CLEANED)
    mask = companions.mask if mask is None else mask
    table = None if history else confounds or companions.confounds
    scan = clean_scan(
        image, NO_CLEANING, mask=mask, confounds=table, t_r=t_r, grid=grid, background=0, use_companions=False
    )
    return replace(scan, timeline=replace(history, t_r=scan.t_r or history.t_r)) if history else scan


def skip_completed_steps(image: Image, settings: CleaningSettings, has_table: bool) -> CleaningSettings:
    """Turn off the steps that the pipeline of ``image`` has done. Refuse a non-default value for one of them."""
    companions = find_companions(image)
    if companions.treatment is None:
        return settings
    for name in companions.treatment.skipped_settings:
        value = getattr(settings, name)
        if value not in (getattr(CleaningSettings, name), getattr(NO_CLEANING, name)):
            raise image.error(
                f"{name}={value!r} does not apply, because the image comes {companions.treatment}; "
                f"omit {name}, or give use_companions=False"
            )
    return companions.treatment.skip_completed_steps(settings, has_table or companions.confounds is not None)


def check_cleanable(image: Image, settings: CleaningSettings, t_r: float | None) -> None:
    """Refuse a run whose header shows that it cannot be filtered, or that it would be cleaned twice."""
    if history := read_history(image):
        steps = zip(("smoothed", "filtered"), treatment_by(history.cleaning), treatment_by(settings), strict=True)
        if twice := [name for name, before, now in steps if before and now]:
            raise image.error(
                f"it has been {' and '.join(twice)} already; give the run as it was before, or use it as a "
                "cleaned one, as with --input-type cleaned"
            )
    if settings.high_pass or settings.low_pass:
        nyquist = 0.5 / image.repetition_time(t_r)
        if image.length < filters.MIN_FILTER_VOLUMES:
            raise image.error(f"{image.length} volumes are too few to filter ({filters.MIN_FILTER_VOLUMES} needed)")
        if settings.high_pass >= nyquist:
            raise image.error(f"the high-pass leaves nothing: the run holds no frequency above {nyquist:.3g} Hz")


def settle_strategy(settings: CleaningSettings, image: Image, has_regressors: bool) -> CleaningSettings:
    """Settle the strategy ``auto``, and refuse one that cannot be followed."""
    if settings.denoise_strategy == "auto":
        # The table's motion parameters would put back what ICA-AROMA has removed.
        strategy = "wm_csf" if desc_of(Path(image.name)) in _AROMA_DESCS else "basic"
        return replace(settings, denoise_strategy=strategy if has_regressors else "none")
    if settings.denoise_strategy != "none" and not has_regressors:
        raise image.error(
            f"the denoising strategy {settings.denoise_strategy} needs fMRIPrep's confounds table, and it has none"
        )
    return settings


def clean_scan(
    image: Image,
    settings: CleaningSettings,
    *,
    mask: ImageLike | None = None,
    confounds: str | os.PathLike[str] | None = None,
    t_r: float | None = None,
    grid: Grid | None = None,
    background: float = BACKGROUND_FRACTION,
    use_companions: bool = True,
) -> Scan:
    """Clean a run, and return the time series of its brain voxels.

    Parameters
    ----------
    image : Image
        The run.
    settings : CleaningSettings
        What is done to it.
    mask, confounds, t_r : optional
        As for ``clean_bold``.
    grid : Grid, optional
        The grid to bring it to. By default it keeps its own.
    background : float
        Without a mask, voxels under this share of the bright ones are left out.
    use_companions : bool
        Whether ``mask`` and ``confounds`` default to the files beside the run.

    Returns
    -------
    Scan
    """
    if use_companions:
        companions = find_companions(image)
        mask = companions.mask if mask is None else mask
        confounds = confounds or companions.confounds
    t_r = image.repetition_time(t_r) if t_r or settings.high_pass or settings.low_pass else image.known_t_r()
    check_cleanable(image, settings, t_r)
    settings = settle_strategy(settings, image, confounds is not None and holds_regressors(confounds))
    history = read_history(image)
    table = None if history and not confounds else read_run_tables(image, confounds, settings)
    grid = grid or image.grid
    given = np.ones(grid.shape, bool) if mask is None else read_mask(mask, image, grid)
    if image.length * np.count_nonzero(given) > MAX_HELD_VALUES:
        raise image.error(f"over {MAX_HELD_VALUES:,} values to hold; give a brain mask or larger voxels")

    reading = read_run(image, grid, given, settings.smoothing)
    sample = _sample(reading.series, reading.baseline)
    blank = blank_volumes(sample)
    anatomy = _anatomy(image, reading, sample, blank)
    inside = _guess_brain(reading, anatomy, background) if mask is None else ~reading.non_finite
    brain = given & (resample(inside, image.grid, grid) > 0.5)
    if not (brain & (resample(reading.varying, image.grid, grid) > 0)).any():
        raise image.error("no voxel of the brain varies over time; the image is empty or misses its mask")
    if mask is not None and image.header is not None:
        _check_position(image, reading, anatomy, given, grid)

    kept = brain.T[given.T]
    series = reading.series if kept.all() else np.compress(kept, reading.series, axis=1)
    baseline = reading.baseline[kept]
    bright = bright_volumes(_sample(series, baseline).mean(axis=1))
    timeline = Timeline.of(image.length, t_r, settings, table, bright, blank)
    if timeline.usable_count < timeline.volumes:  # What is left may be too little to interpolate or filter.
        timeline.check(image.name)
    in_file = table.in_file if table else np.ones(image.length, bool)
    series = _on_true_axis(series, in_file)[timeline.dropped :]
    drift = (timeline.usable / timeline.usable_count).astype(np.float32) @ series
    matrix = _time_matrix(image, timeline, table)
    if matrix is None:
        series -= drift
    lost = 0 if mask is None else np.count_nonzero(given & (resample(reading.non_finite, image.grid, grid) >= 0.5))
    signal = reading.slices.quality(brain, grid, timeline.usable[in_file[timeline.dropped :]])
    timeline = continued(timeline, history)
    return Scan(series, matrix, baseline + drift, brain, grid, timeline, image.name, int(lost), signal=signal)


def _sample(series: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Return volumes × up to two thousand voxels, at their true brightness."""
    # Even steps could all fall into one plane of the grid.
    some = np.unique(np.random.default_rng(0).integers(len(baseline), size=2000))
    return series.take(some, axis=1) + baseline[some]


def _on_true_axis(series: np.ndarray, in_file: np.ndarray) -> np.ndarray:
    """Make room for the volumes that an earlier pipeline removed."""
    if in_file.all():
        return series
    whole = np.zeros((len(in_file), series.shape[1]), series.dtype)
    whole[in_file] = series
    return whole


def _time_matrix(image: Image, timeline: Timeline, table: Confounds | None) -> np.ndarray | None:
    """Return the matrix that cleans a series, or None if only its mean is to be removed."""
    length = timeline.volumes - timeline.dropped
    settings = timeline.cleaning
    t_r = timeline.t_r
    low_pass = filters.effective_low_pass(t_r, settings.low_pass) if t_r else 0
    if not (settings.detrend or settings.high_pass or low_pass or timeline.censored or timeline.regressors):
        return None
    if (settings.high_pass or low_pass) and length < filters.MIN_FILTER_VOLUMES:
        raise Excluded(image.name, f"the {length} volumes in a steady state are too few to filter")
    matrix = filters.cleaning_matrix(length, t_r, settings.detrend, settings.high_pass, low_pass)
    if timeline.censored or timeline.regressors:
        regressors = table.regressors.to_numpy(float) if table else np.empty((timeline.volumes, 0))
        matrix = filters.denoising_matrix(matrix, timeline.usable, regressors[timeline.dropped :])
    return matrix


def read_mask(mask: ImageLike, image: Image, grid: Grid) -> np.ndarray:
    """Return a run's brain mask on ``grid``, as far as the run covers it."""
    if isinstance(mask, np.ndarray):  # It has no geometry of its own, so it takes the run's.
        if mask.shape != image.data.shape[:3]:
            raise image.error(f"the mask has shape {mask.shape}, but the run has {image.data.shape[:3]}")
        voxels = nb.apply_orientation(mask, image.orientation)
        source = image.grid
    elif image.header is None:
        raise image.error("an array has no position in space, so its mask must be an array too")
    else:
        opened = Image(mask, dimensions=3)
        voxels = opened.volume()
        source = opened.grid
    covered = resample(np.ones(image.grid.shape, np.float32), image.grid, grid) > 0.5
    brain = covered & (resample(np.nan_to_num(voxels) != 0, source, grid) >= 0.5)
    if not brain.any():
        raise image.error("its brain mask is empty, or lies outside the image")
    return brain


def _anatomy(image: Image, reading: Reading, sample: np.ndarray, blank: np.ndarray) -> np.ndarray | None:
    """Return the first volume with signal, or None if the run has been demeaned and so shows no anatomy."""
    if not reading.varying.any() or not has_mean(sample[~blank]):
        return None
    return image.volume_at(int(np.argmin(blank))) if blank[0] else reading.first


def _guess_brain(reading: Reading, anatomy: np.ndarray | None, background: float) -> np.ndarray:
    """Return the voxels that vary and are bright."""
    if anatomy is None or not background:
        return reading.varying
    level = np.percentile(anatomy[reading.varying], 98)
    return reading.varying & ndimage.binary_fill_holes(anatomy > background * level)


def _check_position(image: Image, reading: Reading, anatomy: np.ndarray | None, mask: np.ndarray, grid: Grid) -> None:
    """Exclude a run whose brain lies elsewhere than its mask, which is on ``grid``."""
    head = reading.varying
    if anatomy is not None:
        head = anatomy > _FAINTEST_TISSUE * np.percentile(anatomy[reading.varying][::7], 98)
    share = misalignment(outline(resample(head, image.grid, grid) > 0.5, grid), outline(mask, grid))
    if share > MAX_MISALIGNMENT:
        raise Excluded(image.name, f"it is not aligned to its brain mask: {share:.0%} of the brain is out of place")
