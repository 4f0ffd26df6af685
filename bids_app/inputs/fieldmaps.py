"""Finding the field map of a raw run, and what its sidecars say about using it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sttk_nipype.errors import InputError
from sttk_nipype.preprocessing.acquisition import (
    ReadoutTime,
    compute_echo_time_difference,
    compute_readout_time,
    parse_phase_encoding,
)
from sttk_nipype.preprocessing.fieldmaps import HERTZ_PER_UNIT, check_same_grid, load_phase
from sttk_nipype.scans.filenames import entities, run_id, suffix
from sttk_nipype.scans.images import Image

ReadMetadata = Callable[[Path], dict[str, Any]]

_MAGNITUDES = {"phasediff": ("magnitude1", "magnitude2", "magnitude"), "fieldmap": ("magnitude", "magnitude1")}
_UNSUPPORTED = {
    "epi": "an EPI with another phase-encoding direction",
    "m0scan": "an EPI with another phase-encoding direction",
    "phase1": "one of two separate phase images",
    "phase2": "one of two separate phase images",
}


@dataclass(frozen=True)
class FieldMap:
    """A phase difference or a ready field map, with what is needed to correct one run by it."""

    file: Path
    magnitude: Path
    phase_encoding_direction: str
    readout_time: ReadoutTime
    units: str | None
    echo_time_difference: float | None
    """None for a ready field map."""

    @property
    def parameters(self) -> dict[str, str | float]:
        """Inputs of ``init_preproc_wf``."""
        inputs: dict[str, str | float | None] = {
            "phase_encoding_direction": self.phase_encoding_direction,
            "total_readout_time": self.readout_time.seconds,
            "fieldmap_units": self.units,
            "echo_time_difference": self.echo_time_difference,
        }
        return {name: value for name, value in inputs.items() if value is not None}

    def check_phase(self) -> None:
        """Refuse a phase difference of unknown unit. This reads its voxels."""
        if self.echo_time_difference:
            load_phase(Image(self.file, dimensions=3), self.echo_time_difference, self.units)


class UnusedFieldMap(Exception):
    """The dataset holds a field map that may be meant for a run, but that cannot serve it."""


def field_maps_of(root: Path, bold: Path) -> list[Path]:
    """Return all field maps of a run's participant, those of its session first."""
    person = root / f"sub-{entities(bold)['sub']}"
    images = [path for folder in ("fmap", "ses-*/fmap") for path in person.glob(f"{folder}/sub-*.nii*")]
    maps = [path for path in images if suffix(path) in _MAGNITUDES | _UNSUPPORTED]
    return sorted(maps, key=lambda path: (not _same_session(path, bold), path))


def choose_field_map(bold: Path, maps: list[Path], read_metadata: ReadMetadata) -> FieldMap | None:
    """Return the map that is meant for a run. ``B0FieldSource`` takes precedence over ``IntendedFor``."""
    sidecars = {path: read_metadata(path) for path in maps}
    sources = _as_list(read_metadata(bold).get("B0FieldSource"))
    meant = [path for path in maps if set(sources) & set(_as_list(sidecars[path].get("B0FieldIdentifier")))]
    meant = meant or [path for path in maps if _is_intended_for(bold, sidecars[path])]
    for path in meant:
        if suffix(path) in _MAGNITUDES:
            return _read_field_map(path, sidecars[path], bold, read_metadata(bold))
    if meant:
        kind = _UNSUPPORTED[suffix(meant[0])]
        raise UnusedFieldMap(f"{meant[0].name} is {kind}, a kind of field map that is not supported")
    if sources:
        raise UnusedFieldMap(f"B0FieldSource names {', '.join(sources)}, which no phase difference or field map has")
    for path in maps:
        if _same_session(path, bold):
            raise UnusedFieldMap(f"neither IntendedFor nor B0FieldSource links {path.name} to the run")
    return None


def _read_field_map(path: Path, sidecar: dict[str, Any], bold: Path, bold_sidecar: dict[str, Any]) -> FieldMap:
    magnitude = _magnitude_of(path)
    image = Image(path, dimensions=3)
    check_same_grid(image, Image(magnitude, dimensions=3))
    bold_image = Image(bold)
    direction = bold_sidecar.get("PhaseEncodingDirection")
    parse_phase_encoding(bold_image, direction)
    readout_time = compute_readout_time(bold_image, bold_sidecar)
    units = None if sidecar.get("Units") is None else str(sidecar["Units"])
    difference = compute_echo_time_difference(image, sidecar) if suffix(path) == "phasediff" else None
    if difference is None and units not in HERTZ_PER_UNIT:
        raise image.error(f"its sidecar must give Units as one of {', '.join(HERTZ_PER_UNIT)}")
    return FieldMap(path, magnitude, str(direction), readout_time, units, difference)


def _magnitude_of(path: Path) -> Path:
    start = path.name.rpartition("_")[0]
    for name in _MAGNITUDES[suffix(path)]:
        for found in sorted(path.parent.glob(f"{start}_{name}.nii*")):
            return found
    raise InputError(f"{path}: its magnitude image, {start}_{_MAGNITUDES[suffix(path)][0]}.nii.gz, is missing")


def _is_intended_for(bold: Path, sidecar: dict[str, Any]) -> bool:
    """Names are compared without their folders, so that relative paths and BIDS URIs both match."""
    targets = [Path(target.replace("\\", "/")) for target in _as_list(sidecar.get("IntendedFor"))]
    return any(suffix(target) == "bold" and run_id(target) == run_id(bold) for target in targets)


def _same_session(path: Path, bold: Path) -> bool:
    return entities(path).get("ses") == entities(bold).get("ses")


def _as_list(value: Any) -> list[str]:
    if isinstance(value, list):
        return [str(each) for each in value]
    return [str(value)] if value else []
