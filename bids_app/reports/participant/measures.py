"""The table of a run's measures, each with its unit, its meaning and its scale."""

from collections.abc import Iterator, Mapping
from typing import Any

from sttk_nipype.numerics.grids import Grid
from sttk_nipype.preprocessing.quality import EPI, MIN_COVERAGE_WITHOUT_T1W, T1W, Modality
from sttk_nipype.scans.timeline import MIN_DEGREES_OF_FREEDOM, MIN_SECONDS

Row = list[str]


def measures(quality: Mapping[str, Any]) -> list[Row]:
    """Return the rows, headings first."""
    rows = [*_registration(quality)]
    if not quality.get("Excluded"):
        rows += [*_signal(quality), *_amounts(quality)]
    return [["Measure", "Value", "Meaning and scale"], *rows] if rows else []


def _registration(quality: Mapping[str, Any]) -> Iterator[Row]:
    if "RegistrationMatch" not in quality:
        return
    scale = _match_scale(EPI, "the run is excluded")
    if "ThroughT1w" not in quality:
        scale = "The correlation of its detail with the template's tissues, from 0 to 1, as release 0.1.0 measured it."
    yield ["Match of the run", f"{quality['RegistrationMatch']:.2f}", scale]
    if "T1wMatch" in quality:
        yield ["Match of the T1w", f"{quality['T1wMatch']:.2f}", _match_scale(T1W, "the T1w is not used")]
    yield [
        "Brain in view",
        f"{quality['BrainCoverage']:.0%}",
        f"The share of the template's brain in the field of view. "
        f"Under {EPI.least_coverage:.0%} the run is excluded, and without a T1w under {MIN_COVERAGE_WITHOUT_T1W:.0%}.",
    ]
    if quality.get("DistortionCorrected"):
        yield [
            "Distortion",
            f"{quality['DistortionShift']:.1f} mm",
            "95% of the brain was shifted by less than this. A few millimetres are usual.",
        ]
        yield [
            "Match with the magnitude image",
            f"{quality['MagnitudeMatchBefore']:.2f} before, {quality['MagnitudeMatchAfter']:.2f} after",
            "The correlation, at most 1, of the run's detail with that of the field map's undistorted image. "
            "Distortion correction should raise it.",
        ]


def _match_scale(modality: Modality, consequence: str) -> str:
    return (
        "How well its outline and its tissues agree with the template's, from 0 to 1. "
        f"From {modality.good_match:.2f} on it is good, and under {modality.least_match:.2f} {consequence}."
    )


def _signal(quality: Mapping[str, Any]) -> Iterator[Row]:
    motion = quality["MeanFramewiseDisplacement"]
    yield [
        "Mean framewise displacement",
        "unknown" if motion is None else f"{motion:.2f} mm",
        "How far the head moves from one volume to the next. Under 0.2 mm is still, and over 0.5 mm is much.",
    ]
    if quality.get("TemporalSNR") is not None:
        yield [
            "Temporal SNR",
            f"{quality['TemporalSNR']:.0f}",
            "A voxel's mean over its standard deviation in time, before cleaning: the median of the slices below. "
            "Higher is better. It grows with the voxels' size, so compare it within one protocol; 40 to 100 is usual.",
        ]
        yield [
            "Median DVARS",
            f"{quality['MedianDVARS']:.2f}%",
            "The root mean square change of those voxels from one volume to the next, in per cent of their median "
            "brightness. Lower is better; 1% to 3% is usual.",
        ]


def _amounts(quality: Mapping[str, Any]) -> Iterator[Row]:
    t_r = quality["RepetitionTime"]
    yield [
        "Usable volumes",
        f"{quality['UsableVolumes']} of {quality['Volumes']}",
        f"They are {quality['UsableVolumes'] * t_r:.0f} s of data at a repetition time of {t_r:g} s. "
        f"With under {MIN_SECONDS} s, or under half of its volumes, a run is excluded.",
    ]
    yield ["Dropped volumes", str(quality["DroppedVolumes"]), "Volumes at the start, before the signal had settled."]
    yield [
        "Censored volumes",
        str(quality["CensoredVolumes"]),
        "Volumes that do not count as data, because the head moved or because they hold no signal.",
    ]
    if blank := quality.get("BlankVolumes"):
        yield ["Volumes without signal", str(blank), "Noise scans and empty volumes. They are never used."]
    yield [
        "Degrees of freedom",
        f"{quality['DegreesOfFreedom']:.0f}",
        "About how many independent values of a time series survive filtering and denoising. "
        f"Under {MIN_DEGREES_OF_FREEDOM} the run is excluded.",
    ]
    voxels = f"The size of the mask, on a grid of {Grid.of(**quality['Grid'])}."
    if quality["NonFiniteVoxels"]:
        voxels += f" Another {quality['NonFiniteVoxels']} were left out as not finite."
    yield ["Brain voxels", f"{quality['BrainVoxels']:,}", voxels]
