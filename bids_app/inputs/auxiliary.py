"""The images that help to preprocess a raw run: the participant's T1w images, and a field map."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sttk_nipype.errors import InputError
from sttk_nipype.scans.filenames import entities
from sttk_nipype.scans.images import Image

from .fieldmaps import FieldMap, ReadMetadata, UnusedFieldMap, choose_field_map, field_maps_of

T1W_STEP = "Registration through a T1w"
DISTORTION_STEP = "Distortion correction"
_NOT_FOR_THE_BRAIN = re.compile("(?i)spin[ea](?!cho)|cord|neck|locali[sz]er|scout")
_BRAIN_WIDTH = 130  # mm


@dataclass(frozen=True)
class Auxiliary:
    """Empty for a run that is aligned already."""

    t1ws: tuple[Path, ...] = ()
    """In the order in which they are tried, until one registers."""
    fieldmap: FieldMap | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    """Why a step is not done, by its name."""
    warning: str = ""
    """Why a field map that the dataset holds is not used."""
    flaw: str = ""
    """What is wrong with the field map or its sidecars. It stops this run only, so it waits for ``check``."""

    @property
    def files(self) -> list[Path]:
        return [*self.t1ws, *([self.fieldmap.file, self.fieldmap.magnitude] if self.fieldmap else [])]

    @property
    def provenance(self) -> dict[str, Any]:
        """What the result depends on, besides ``files``."""
        provenance: dict[str, Any] = {"through_t1w": bool(self.t1ws), "skipped": self.skipped}
        if self.fieldmap:
            provenance |= self.fieldmap.parameters | {"readout_time_source": self.fieldmap.readout_time.source}
        return provenance

    def check(self) -> None:
        """Refuse what the headers, the sidecars and the phase values show to be unusable."""
        for t1w in self.t1ws[:1]:
            Image(t1w, dimensions=3)
        try:
            if self.flaw:
                raise InputError(self.flaw)
            if self.fieldmap:
                self.fieldmap.check_phase()
        except InputError as error:
            raise InputError(f"{error}; correct it, or give --ignore fieldmaps") from error


def find_auxiliary(
    root: Path, bold: Path, t1ws: Sequence[Path], read_metadata: ReadMetadata, ignore: Sequence[str]
) -> Auxiliary:
    """Choose among a participant's ``t1ws`` and field maps. ``read_metadata`` merges an image's sidecars."""
    skipped = {}
    if not t1ws:
        skipped[T1W_STEP] = "the participant has no T1w"
    elif "t1w" in ignore:
        skipped[T1W_STEP] = "--ignore t1w was given"
    ranked = () if skipped else _ranked(t1ws, bold)

    maps = field_maps_of(root, bold)
    if "fieldmaps" in ignore:
        reason = "--ignore fieldmaps was given" if maps else "the run has no field map"
        return Auxiliary(ranked, skipped=skipped | {DISTORTION_STEP: reason})
    try:
        fieldmap = choose_field_map(bold, maps, read_metadata)
    except UnusedFieldMap as unused:
        return Auxiliary(ranked, skipped=skipped | {DISTORTION_STEP: str(unused)}, warning=str(unused))
    except InputError as error:
        return Auxiliary(ranked, skipped=skipped, flaw=str(error))
    if not fieldmap:
        skipped[DISTORTION_STEP] = "the run has no field map"
    return Auxiliary(ranked, fieldmap, skipped)


def _ranked(t1ws: Sequence[Path], bold: Path) -> tuple[Path, ...]:
    """Put first what looks like a whole brain of the run's session. Of several that look alike, the first by name."""
    if len(t1ws) == 1:
        return tuple(t1ws)

    def doubts(path: Path) -> tuple[bool, bool, Path]:
        return _looks_unsuitable(path), entities(path).get("ses") != entities(bold).get("ses"), path

    return tuple(sorted(t1ws, key=doubts))


def _looks_unsuitable(t1w: Path) -> bool:
    if _NOT_FOR_THE_BRAIN.search(entities(t1w).get("acq", "")):
        return True
    try:
        grid = Image(t1w, dimensions=3).grid
    except InputError:  # It keeps its place, so that it is named if it is needed.
        return False
    return bool((grid.voxel_sizes * grid.shape).min() < _BRAIN_WIDTH)
