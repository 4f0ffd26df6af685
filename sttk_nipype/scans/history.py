"""What was done to an image before, as its name and an extension of its NIfTI header say."""

import json
from dataclasses import asdict, replace
from math import inf
from pathlib import Path

import nibabel as nb

from ..settings import CleaningSettings
from .companions import find_companions
from .filenames import desc_of, space_of
from .images import MAX_VOLUMES, Image
from .pipelines import FMRIPrep, SttkImport
from .timeline import Timeline

_MARK = b"sttk-nipype cleaning 1 "
# What a ``desc`` that names a processing step means, unless the image's pipeline is known.
_TREATMENTS = {desc: value for desc, value in (SttkImport.runs | FMRIPrep.runs).items() if desc != "preproc"}


def write_history(image: nb.Nifti1Image, timeline: Timeline) -> None:
    content = _MARK + json.dumps(asdict(timeline)).encode()
    image.header.extensions.append(nb.nifti1.Nifti1Extension("comment", content))


def read_history(image: Image) -> Timeline | None:
    """Return the timeline of an image that this library cleaned, and None for any other."""
    comments = [each.get_content() for each in getattr(image.header, "extensions", []) if each.get_code() == 6]
    ours = [text.removeprefix(_MARK) for text in comments if text.startswith(_MARK)]
    if not ours:
        return None
    try:
        timeline = _parse_timeline(ours[-1])
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise image.error("the record of its cleaning in its header is damaged; clean the run again") from error
    if timeline.volumes - timeline.dropped == image.length:
        return timeline
    if timeline.censored:
        raise image.error("volumes were cut after cleaning, so the censored ones are unknown; cut them before")
    return replace(timeline, volumes=image.length, dropped=0)


def _parse_timeline(content: bytes) -> Timeline:
    timeline = Timeline.from_plain(json.loads(content))
    counts = (timeline.volumes, timeline.dropped, timeline.blank, *timeline.censored)
    if not all(isinstance(count, int) and 0 <= count <= MAX_VOLUMES for count in counts):
        raise ValueError("a volume count is out of range")
    if not all(value is None or 0 <= value < inf for value in (timeline.t_r, timeline.mean_fd)):
        raise ValueError("t_r or mean_fd is out of range")
    return timeline


def continued(timeline: Timeline, earlier: Timeline | None) -> Timeline:
    """Add to a run's timeline what an earlier cleaning knew of the same volumes."""
    if earlier is None or timeline.volumes != len(earlier.usable):
        return timeline
    inherited = {volume - timeline.dropped for volume in earlier.censored if volume >= timeline.dropped}
    mean_fd = earlier.mean_fd if timeline.mean_fd is None else timeline.mean_fd
    return replace(timeline, censored=tuple(sorted({*timeline.censored, *inherited})), mean_fd=mean_fd)


def treatment_by(cleaning: CleaningSettings) -> tuple[bool, bool]:
    """Return whether this cleaning smooths, and whether it filters."""
    return cleaning.smoothing > 0, bool(cleaning.high_pass or cleaning.low_pass)


def stated_treatment(image: Image) -> tuple[bool, bool] | None:
    """Return whether an image has been smoothed and whether filtered, if its header or its name says."""
    if history := read_history(image):
        return treatment_by(history.cleaning)
    if default := _TREATMENTS.get(desc_of(Path(image.name))):
        treatment = find_companions(image).treatment or default
        return treatment.smoothed, treatment.filtered
    return None


def stated_space(image: Image) -> str:
    """Return the template that an image's name gives, or nothing."""
    return space_of(Path(image.name))
