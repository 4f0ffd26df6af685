"""What a participant's page shows of a run's voxels, kept so that the page can be drawn again without them.

Version 1 of the format lacks what is measured before cleaning.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from bids_app.planning.jobs import Job
from sttk_nipype.errors import InputError
from sttk_nipype.formats.archives import load_archive, save_archive
from sttk_nipype.numerics.grids import Grid, resample
from sttk_nipype.scans.cleaning import read_mask
from sttk_nipype.scans.companions import read_run_tables
from sttk_nipype.scans.confounds import Confounds
from sttk_nipype.scans.images import Image
from sttk_nipype.scans.scan import Scan
from sttk_nipype.scans.signal import SignalQuality, carpet, carpet_voxels, survey
from sttk_nipype.settings import CleaningSettings

from . import derivatives

CARPET_LIMIT = 2.5  # SDs


def _nothing() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True)
class Preview:
    """What is not known is empty. The arrays over time begin at the first volume that is not dropped."""

    grid: Grid
    volume: np.ndarray
    """The image before cleaning, as bytes."""
    mask: np.ndarray
    censored: np.ndarray
    carpet: np.ndarray = field(default_factory=_nothing)
    """Cleaned voxels × volumes, z-scored, as bytes."""
    displacement: np.ndarray = field(default_factory=_nothing)
    """Framewise, in mm."""
    carpet_before: np.ndarray = field(default_factory=_nothing)
    dvars: np.ndarray = field(default_factory=_nothing)
    tsnr: np.ndarray = field(default_factory=_nothing)
    raw: bool = False
    """Whether the run is shown as it was scanned, because it was excluded before it reached the template."""


def save_preview(path: Path, scan: Scan, bold: str, confounds: str | None) -> None:
    image = Image(bold)
    timeline = scan.timeline
    table = _read_motion(confounds, timeline.cleaning, image)
    early = next(image.chunks())[..., -1]
    volume = resample(np.nan_to_num(early, posinf=0, neginf=0), image.grid, scan.grid)
    if timeline.blank:  # It may be one of them.
        volume = scan.image(scan.mean).get_fdata()
    cleaned = _carpet_bytes(carpet(scan.cleaned(voxels=carpet_voxels(len(scan.mean))), timeline.usable))
    preview = Preview(scan.grid, _image_bytes(volume, scan.mask), scan.mask, np.array(timeline.censored, int), cleaned)
    _save(path, _with_time_courses(preview, scan.signal, table, timeline.dropped))


def publish_excluded_preview(job: Job, files: Mapping[str, Path | None], folder: Path) -> None:
    """Keep what shows why a run is excluded. ``files`` are its image, mask and table, as far as it has come."""
    try:
        image = Image(str(files["bold_file"]))
        table = _read_motion(files["confounds_file"], job.cleaning, image)
        given = read_mask(files["mask_file"], image, image.grid) if files["mask_file"] else None
        mean, mask, signal = survey(image, given)
    except InputError:  # The run is left out anyway, and its page says why.
        return
    censored = np.flatnonzero(table.censored if table else [])
    raw = job.run.raw and files["bold_file"] == job.run.bold
    preview = Preview(image.grid, _image_bytes(mean, mask), mask, censored, raw=raw)
    _save(folder / "preview.npz", _with_time_courses(preview, signal, table, dropped=0))
    derivatives.preview(job).publish(folder / "preview.npz")


def load_preview(path: Path) -> Preview:
    metadata, arrays = load_archive(path, "preview")
    volume = arrays["volume"]
    arrays["mask"] = np.unpackbits(arrays["mask"], count=volume.size).reshape(volume.shape) > 0
    return Preview(Grid.of(**metadata["grid"]), raw=metadata.get("raw", False), **arrays)


def _save(path: Path, preview: Preview) -> None:
    arrays = {name: value for name, value in vars(preview).items() if isinstance(value, np.ndarray)}
    metadata = {"grid": asdict(preview.grid), "raw": preview.raw}
    save_archive(path, "preview", metadata, arrays | {"mask": np.packbits(preview.mask)})


def _read_motion(confounds: str | Path | None, cleaning: CleaningSettings, image: Image) -> Confounds | None:
    return read_run_tables(image, confounds, replace(cleaning, denoise_strategy="none"))


def _with_time_courses(
    preview: Preview, signal: SignalQuality | None, table: Confounds | None, dropped: int
) -> Preview:
    def on_time_axis(values: np.ndarray) -> np.ndarray:
        """Leave gaps where an earlier pipeline removed volumes."""
        in_file = table.in_file if table else np.ones(values.shape[-1], bool)
        whole = np.full((*values.shape[:-1], len(in_file)), np.nan)
        whole[..., in_file] = values
        return whole[..., dropped:]

    if table and table.displacement is not None:
        preview = replace(preview, displacement=table.displacement[dropped:])
    if signal:
        preview = replace(preview, carpet_before=_carpet_bytes(on_time_axis(signal.carpet)))
    if signal and signal.tsnr.any():
        tsnr = signal.tsnr.clip(max=np.finfo(np.float16).max).astype(np.float16)
        preview = replace(preview, dvars=on_time_axis(signal.dvars), tsnr=tsnr)
    return preview


def _image_bytes(volume: np.ndarray, mask: np.ndarray) -> np.ndarray:
    low, high = np.percentile(volume[mask][::7], [0.5, 99.5])
    return _bytes(volume, min(low, 0.5 * high), high)


def _carpet_bytes(scores: np.ndarray) -> np.ndarray:
    return _bytes(np.nan_to_num(scores), -CARPET_LIMIT, CARPET_LIMIT)


def _bytes(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (255 * ((values - low) / (high - low or 1)).clip(0, 1)).astype(np.uint8)
