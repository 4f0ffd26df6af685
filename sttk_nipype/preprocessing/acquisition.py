"""The echo times and the readout time that distortion correction needs, from BIDS metadata."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..scans.images import Image

ECHO_TIME_DIFFERENCE_RANGE = (0.0001, 0.01)  # Seconds, as in the BIDS validator.
GYROMAGNETIC_RATIO = 42.577478  # MHz/T
_WATER_FAT_PPM = 3.39941
_MIN_READOUT_TIME = 0.001  # Seconds.
_MAX_SECONDS = 0.3
_MAX_ECHO_SPACING = 0.005  # Seconds.


class ReadoutTime(NamedTuple):
    seconds: float
    source: str
    """The metadata field that it was derived from."""


def parse_phase_encoding(bold: Image, direction: object) -> tuple[int, int]:
    """Return the axis in RAS order along which a positive field moves the signal, and the sign of that move."""
    if not isinstance(direction, str) or direction not in ("i", "j", "k", "i-", "j-", "k-"):
        given = "it is not given" if direction is None else f"it is {direction!r}"
        raise bold.error(f"distortion correction needs a PhaseEncodingDirection such as j or j-, but {given}")
    axis, flip = bold.orientation["ijk".index(direction[0])].astype(int)
    return int(axis), int(-flip if direction.endswith("-") else flip)


def compute_echo_time_difference(phase: Image, metadata: Mapping[str, Any]) -> float:
    """Return ``EchoTime2`` minus ``EchoTime1`` of a phase difference, in seconds."""
    first, second = (_get_positive(phase, metadata, name, _MAX_SECONDS) for name in ("EchoTime1", "EchoTime2"))
    difference = round(second - first, 9)
    check_echo_time_difference(phase, difference)
    return difference


def check_echo_time_difference(phase: Image, seconds: float) -> None:
    """A negative difference would reverse the correction, and one in milliseconds would cancel it."""
    low, high = ECHO_TIME_DIFFERENCE_RANGE
    if not low <= round(seconds, 9) <= high:
        raise phase.error(f"EchoTime2 minus EchoTime1 must be {low:g} to {high:g} seconds, got {seconds:g}")


def compute_readout_time(bold: Image, metadata: Mapping[str, Any]) -> ReadoutTime:
    """Return a run's total readout time, from the first field of its ``metadata`` that gives it.

    The fields of BIDS come first, then the estimates of dcm2niix, then the vendors' fields with SDCFlows's formulas.
    """
    metadata = {name: value for name, value in metadata.items() if value is not None}

    def get_number(name: str, max_seconds: float | None = None) -> float:
        return _get_positive(bold, metadata, name, max_seconds)

    def count_lines() -> float:
        if "ReconMatrixPE" in metadata:  # The image may have been cropped since.
            return get_number("ReconMatrixPE")
        axis, _ = parse_phase_encoding(bold, metadata.get("PhaseEncodingDirection"))
        return bold.grid.shape[axis]

    def check_range(seconds: float, source: str) -> ReadoutTime:
        if not _MIN_READOUT_TIME <= seconds <= _MAX_SECONDS:
            raise bold.error(
                f"{source} gives a readout time of {seconds:.3g} s, outside {_MIN_READOUT_TIME} to {_MAX_SECONDS} s"
            )
        return ReadoutTime(seconds, source)

    for prefix in ("", "Estimated"):
        if (name := f"{prefix}TotalReadoutTime") in metadata:
            return ReadoutTime(get_number(name, _MAX_SECONDS), name)
        if (name := f"{prefix}EffectiveEchoSpacing") in metadata:
            return check_range(get_number(name, _MAX_ECHO_SPACING) * (count_lines() - 1), name)
    if metadata.keys() >= {"EchoSpacing", "ParallelReductionFactorInPlane"}:
        echo_count = count_lines() // get_number("ParallelReductionFactorInPlane")
        return check_range(get_number("EchoSpacing", _MAX_ECHO_SPACING) * (echo_count - 1), "EchoSpacing")
    if metadata.keys() >= {"WaterFatShift", "EPIFactor"}:
        if "ImagingFrequency" in metadata:
            megahertz = get_number("ImagingFrequency")
        else:
            megahertz = GYROMAGNETIC_RATIO * get_number("MagneticFieldStrength")
        echo_spacing = get_number("WaterFatShift") / (_WATER_FAT_PPM * megahertz * (get_number("EPIFactor") + 1))
        return check_range(echo_spacing * (count_lines() - 1), "WaterFatShift")
    raise bold.error(
        "distortion correction needs TotalReadoutTime, EffectiveEchoSpacing, EchoSpacing with "
        "ParallelReductionFactorInPlane, or WaterFatShift with EPIFactor, but the sidecar has none of these"
    )


def _get_positive(image: Image, metadata: Mapping[str, Any], name: str, max_seconds: float | None) -> float:
    value = metadata.get(name)
    if (
        isinstance(value, int | float)
        and not isinstance(value, bool)
        and 0 < value <= (max_seconds or sys.float_info.max)
    ):
        return float(value)
    expected = "in seconds" if max_seconds else "as a positive number"
    given = "does not give it" if value is None else f"gives {value!r}"
    raise image.error(f"distortion correction needs {name} {expected}, but the sidecar {given}")
