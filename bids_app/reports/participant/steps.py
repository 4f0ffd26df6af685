"""What was done to a run and what was skipped, from its ``qc.json``."""

from collections.abc import Mapping
from typing import Any

from bids_app.inputs.auxiliary import DISTORTION_STEP, T1W_STEP
from sttk_nipype.numerics.filters import effective_low_pass

_CLEARLY_WORSE = 0.01


def doubts(quality: Mapping[str, Any]) -> list[str]:
    """Return each thing about a raw run that its owner should look at, in sentences without the last full stop."""
    found = []
    if quality.get("RejectedT1w") and "T1w" not in quality:
        found.append("No T1w registers to the template, so the run went to the template without one")
    if "T1w" in quality and not quality["ThroughT1w"]:
        found.append("The run does not fit its T1w, so it went to the template without a T1w")
    if quality.get("Preprocessing", {}).get("readout_time_source") == "WaterFatShift":
        found.append(
            "The readout time was derived from WaterFatShift as in SDCFlows, which overestimates it "
            "for a run with SENSE. For such a run, give TotalReadoutTime in the sidecar"
        )
    if quality.get("MagnitudeMatchAfter", 1) < quality.get("MagnitudeMatchBefore", 0) - _CLEARLY_WORSE:
        found.append(
            "Distortion correction made the run less like the field map's magnitude image. "
            "Check the sign of PhaseEncodingDirection and of the field map, or give --ignore fieldmaps"
        )
    return found


def steps(quality: Mapping[str, Any]) -> list[list[str]]:
    """Return the rows of the table of steps, headings first."""
    done = {}
    if "Preprocessing" not in quality:
        done["Realignment and registration"] = "Skipped: the input was preprocessed already."
    elif "RegistrationMatch" in quality:
        done |= _raw_steps(quality)
    if not quality.get("Excluded"):
        done |= _cleaning_steps(quality)
    return [["Step", "What was done"], *map(list, done.items())] if done else []


def _through_t1w(quality: Mapping[str, Any]) -> bool:
    if "ThroughT1w" in quality:
        return quality["ThroughT1w"]
    return quality["Preprocessing"]["through_t1w"]  # Release 0.1.0 used every T1w that it was given.


def _raw_steps(quality: Mapping[str, Any]) -> dict[str, str]:
    asked = quality["Preprocessing"]
    skipped = asked.get("skipped", {})
    timing = "Skipped: the sidecar has no SliceTiming, or --ignore slicetiming was given."
    if "slice_timing" in asked:
        timing = "Every slice was moved to the middle of the acquisition."
    distortion = f"Skipped: {skipped.get(DISTORTION_STEP, 'the release that made these results had none')}."
    if "FieldMap" in quality:
        readout = f"{asked['phase_encoding_direction']}, read out in {1000 * asked['total_readout_time']:.1f} ms"
        if (source := asked.get("readout_time_source", "TotalReadoutTime")) != "TotalReadoutTime":
            readout += f" (from {source})"
        distortion = f"Done with {quality['FieldMap']}, for phase encoding along {readout}."
    if _through_t1w(quality):
        t1w = f"Done with {quality.get('T1w', 'the T1w')}."
    elif "T1w" in quality:
        t1w = f"Skipped: the run does not fit {quality['T1w']}."
    else:
        t1w = f"Skipped: {skipped.get(T1W_STEP, 'no T1w could be used')}."
    for name, reason in quality.get("RejectedT1w", {}).items():
        t1w += f" {name} does not register: {reason}."
    return {
        "Realignment": "Every volume was moved rigidly to the most typical one.",
        "Slice-timing correction": timing,
        DISTORTION_STEP: distortion,
        T1W_STEP: t1w,
    }


def _cleaning_steps(quality: Mapping[str, Any]) -> dict[str, str]:
    cleaning = quality["Cleaning"]
    not_asked = "Skipped: it was turned off, or the input had it already."
    done = dict.fromkeys(("Smoothing", "High-pass filter", "Low-pass filter", "Denoising", "Censoring"), not_asked)
    if cleaning["smoothing"]:
        done["Smoothing"] = f"A Gaussian with a full width at half maximum of {cleaning['smoothing']:g} mm."
    if cleaning["high_pass"]:
        done["High-pass filter"] = f"Frequencies under {cleaning['high_pass']:g} Hz were removed."
    if effective_low_pass(quality["RepetitionTime"], cleaning["low_pass"]):
        done["Low-pass filter"] = f"Frequencies over {cleaning['low_pass']:g} Hz were removed."
    elif cleaning["low_pass"]:
        done["Low-pass filter"] = f"Skipped: the run is too slowly sampled to hold {cleaning['low_pass']:g} Hz."
    if regressors := quality["Regressors"]:
        done["Denoising"] = f"{len(regressors)} confounds were regressed out ({cleaning['denoise_strategy']})."
    elif quality["MeanFramewiseDisplacement"] is None:
        done["Denoising"] = "Skipped: no table of confounds was used."
    if quality["MeanFramewiseDisplacement"] is None:
        done["Censoring"] = "Skipped for motion: no table tells how the head moved."
    elif cleaning["fd_thresh"]:
        done["Censoring"] = f"Volumes that moved by over {cleaning['fd_thresh']:g} mm do not count as data."
    return done
