"""What all participants share: the version of the images, the grid and the lengths of the runs.

It comes from the headers of all runs that match the filters, so it holds no label and no voxel.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bids_app.errors import refuse
from bids_app.inputs.dataset import Run
from bids_app.inputs.versions import Version
from sttk_nipype.errors import InputError
from sttk_nipype.numerics.grids import Grid, commonest_grid
from sttk_nipype.scans.cleaning import check_cleanable
from sttk_nipype.scans.filenames import NATIVE_SPACES
from sttk_nipype.scans.images import Image
from sttk_nipype.scans.timeline import Timeline
from sttk_nipype.settings import CleaningSettings

from .jobs import acquired_length, cleaning_for


@dataclass(frozen=True)
class Plan:
    version: Version
    grid: Grid | None
    """None where the images are not in a template's space."""
    lengths: list[int]

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Plan:
        return cls(Version(**stored["version"]), stored["grid"] and Grid.of(**stored["grid"]), stored["lengths"])


def make_plan(version: Version, runs: list[Run], settings: CleaningSettings) -> Plan:
    readable = []
    usable = []
    problems = []
    for run in runs:
        try:
            image = Image(run.bold)
        except InputError as error:
            problems.append(error)
            continue
        length = image.length
        with suppress(InputError):  # Its own job will say what is wrong with its table.
            length = acquired_length(run, image)
        readable.append((image.grid, length))
        if _is_usable(run, image, length, cleaning_for(run, settings)):
            usable.append((image.grid, length))
    if not readable:
        refuse(problems)
    grids, lengths = zip(*(usable or readable), strict=True)
    return Plan(version, None if version.space in NATIVE_SPACES else commonest_grid(grids), sorted(lengths))


def _is_usable(run: Run, image: Image, length: int, cleaning: CleaningSettings) -> bool:
    """A run counts even if its repetition time is wrong, so that mending that changes nothing for the others."""
    t_r = None
    with suppress(InputError):
        t_r = image.repetition_time(run.metadata.get("RepetitionTime"))
    try:
        if t_r:
            check_cleanable(image, cleaning, t_r)
        return not Timeline(length, t_r, cleaning).exclusion()
    except InputError:
        return False
