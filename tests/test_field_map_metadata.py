"""The unit of a phase difference, the echo times and the readout time. None of this runs niimath."""

import json

import nibabel as nb
import numpy as np
import pytest

from sttk_nipype.errors import InputError
from sttk_nipype.preprocessing.acquisition import compute_echo_time_difference, compute_readout_time
from sttk_nipype.preprocessing.fieldmaps import load_phase
from sttk_nipype.scans.images import Image

ECHO_TIME_DIFFERENCE = 0.0025
X, Y, Z = np.meshgrid(*[np.linspace(-1, 1, 24)] * 3, indexing="ij")
HEAD = X**2 + Y**2 + Z**2 < 0.8
RADIANS = 1.9 * X + 0.8 * Y**2  # Over half a period, and not symmetric.
# The stored values of -π and π.
RANGES = [(0, 1), (-1, 1), (-np.pi, np.pi), (0, 2 * np.pi), (-180, 180), (0, 360), (0, 4096), (-4096, 4096)]


def encode_phase(radians, low, high):
    return low + (high - low) * (radians + np.pi) / (2 * np.pi)


def load_radians(voxels, units=None):
    return load_phase(Image(voxels, dimensions=3), ECHO_TIME_DIFFERENCE, units).voxels


@pytest.mark.parametrize("units", [None, "arbitrary"])
@pytest.mark.parametrize(("low", "high"), [*RANGES, (-500, 500), (-2048, 2048), (-3142, 3142), (0, 65535)])
def test_the_range_of_a_phase_with_a_noisy_background_is_one_period(low, high, units):
    radians = np.where(HEAD, RADIANS, np.random.default_rng(0).uniform(-np.pi, np.pi, HEAD.shape))
    np.testing.assert_allclose(load_radians(encode_phase(radians, low, high), units), radians, atol=0.005)


@pytest.mark.parametrize("fill_value", [0, np.nan, -4096])
@pytest.mark.parametrize(("low", "high"), RANGES)
def test_a_masked_phase_is_not_stretched_to_one_period(low, high, fill_value):
    radians = load_radians(np.where(HEAD, encode_phase(RADIANS, low, high), fill_value))
    np.testing.assert_allclose(radians, np.where(HEAD, RADIANS, np.nan), atol=1e-6)


def test_a_masked_phase_that_wraps_needs_no_standard_range():
    expected = np.where(HEAD, np.angle(np.exp(2j * RADIANS)), np.nan)
    np.testing.assert_allclose(load_radians(np.nan_to_num(encode_phase(expected, -500, 500))), expected, atol=0.1)


@pytest.mark.parametrize(
    ("units", "per_radian"),
    [("rad", 1), ("deg", 57.29578), ("Hz", 63.66198), ("rad/s", 400), ("T", 1.495203e-6)],
)
@pytest.mark.parametrize("gain", [0.1, 0.5, 5])
def test_units_decide_whatever_the_range(units, per_radian, gain):
    radians = load_radians(np.where(HEAD, gain * RADIANS * per_radian, 0), units)
    np.testing.assert_allclose(radians[HEAD], gain * RADIANS[HEAD], rtol=1e-5)


@pytest.mark.parametrize(
    ("gain", "units", "message"),
    [
        (0.2, None, "unknown without Units"),  # A weak field in radians, or in a range of ±1.
        (5, None, "unknown without Units"),  # Unwrapped.
        (10_000, "arbitrary", "unknown without Units"),
        (1300, "rad", "Units is 'rad', but its values run from -2"),
        (1, "mm", "must be rad, .* got 'mm'"),
        (1, ["rad"], "must be rad"),
        (0, "rad", "empty or constant"),
    ],
)
def test_a_phase_of_ambiguous_or_contradictory_unit_is_refused(gain, units, message):
    with pytest.raises(InputError, match=message):
        load_radians(np.where(HEAD, gain * RADIANS, 0), units)


@pytest.mark.parametrize("period", [2, 8192])
def test_a_real_phase_has_the_same_radians_when_masked_and_rescaled(real_data, period):
    directory = real_data / "fieldmap/sub-01/fmap"
    stored, magnitude = (nb.load(directory / f"sub-01_{n}.nii.gz").get_fdata() for n in ("phasediff", "magnitude1"))
    head = magnitude > 0.3 * np.percentile(magnitude, 98)
    for mask in (head, True):
        radians = np.nan_to_num(load_radians(stored * mask * period / 8192))  # The scanner left zeros as well.
        np.testing.assert_allclose(radians[head], stored[head] * np.pi / 4096, atol=0.002)


@pytest.mark.parametrize(("first", "second", "expected"), [(0.00492, 0.00738, 0.00246), (0.0123, 0.0223, 0.01)])
def test_the_echo_time_difference_is_the_second_minus_the_first(first, second, expected):
    metadata = {"EchoTime1": first, "EchoTime2": second}
    assert compute_echo_time_difference(Image(X, dimensions=3), metadata) == expected


@pytest.mark.parametrize(("first", "second"), [(0.00738, 0.00492), (0.005, 0.005), (0.005, 0.00505), (0.005, 0.075)])
def test_echo_times_that_the_bids_validator_rejects_are_refused(first, second):
    with pytest.raises(InputError, match=r"EchoTime2 minus EchoTime1 must be 0\.0001 to 0\.01 seconds"):
        compute_echo_time_difference(Image(X, dimensions=3), {"EchoTime1": first, "EchoTime2": second})


def derive_readout_time(metadata):
    """The run has 90 lines along its phase-encoding axis, which is stored second and points to the right."""
    bold = nb.Nifti1Image(np.zeros((4, 90, 3, 2), np.uint8), np.eye(4)[:, [1, 0, 2, 3]])
    return compute_readout_time(Image(bold), {"PhaseEncodingDirection": "j-"} | metadata)


PHILIPS = {"WaterFatShift": 9.2227266, "EPIFactor": 35}
ECHO_SPACING = {"EchoSpacing": 0.00119341, "ParallelReductionFactorInPlane": 2}


@pytest.mark.parametrize(
    ("metadata", "source"),
    [
        ({"EffectiveEchoSpacing": 0.00059, "TotalReadoutTime": None}, "EffectiveEchoSpacing"),
        (ECHO_SPACING, "EchoSpacing"),
        (PHILIPS | {"ImagingFrequency": 127.7325, "MagneticFieldStrength": 2.89}, "WaterFatShift"),
        (PHILIPS | {"MagneticFieldStrength": 3, "EchoSpacing": 0.001}, "WaterFatShift"),
        ({"TotalReadoutTime": 0.05251, "EffectiveEchoSpacing": 0.001}, "TotalReadoutTime"),
        ({"EffectiveEchoSpacing": 0.00059, "EstimatedTotalReadoutTime": 0.02}, "EffectiveEchoSpacing"),
        (PHILIPS | {"EstimatedTotalReadoutTime": 0.05251}, "EstimatedTotalReadoutTime"),
        ({"EstimatedEffectiveEchoSpacing": 0.05251 / 127, "ReconMatrixPE": 128}, "EstimatedEffectiveEchoSpacing"),
    ],
)
def test_the_readout_time_is_that_of_the_worked_examples_of_sdcflows(metadata, source):
    assert derive_readout_time(metadata) == (pytest.approx(0.05251, abs=5e-6), source)


def test_the_readout_time_of_a_real_philips_run_shifts_fat_by_its_water_fat_shift(real_data):
    metadata = json.loads(next(real_data.glob("studyforrest/*/func/*_bold.json")).read_text())
    assert 434 * derive_readout_time(metadata).seconds == pytest.approx(metadata["WaterFatShift"], rel=0.03)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"EchoSpacing": 0.0006}, "EchoSpacing with ParallelReductionFactorInPlane"),
        ({"WaterFatShift": 9, "MagneticFieldStrength": 3}, "WaterFatShift with EPIFactor"),
        (PHILIPS, "MagneticFieldStrength as a positive number, but the sidecar does not give it"),
        (PHILIPS | {"ImagingFrequency": 127_732_500}, "WaterFatShift gives a readout time of"),
        (PHILIPS | {"MagneticFieldStrength": 3, "EPIFactor": "35"}, "EPIFactor as a positive number"),
        (ECHO_SPACING | {"EchoSpacing": 0.6}, "EchoSpacing in seconds"),
        (ECHO_SPACING | {"ParallelReductionFactorInPlane": 0}, "ParallelReductionFactorInPlane as a positive"),
        ({"TotalReadoutTime": -0.03}, "TotalReadoutTime in seconds"),
        ({"TotalReadoutTime": float("nan")}, "TotalReadoutTime in seconds"),
    ],
)
def test_incomplete_or_implausible_readout_fields_are_refused(metadata, message):
    with pytest.raises(InputError, match=message):
        derive_readout_time(metadata)
