"""The steps from a raw run to template space."""

import logging
from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, InputMultiObject, TraitedSpec, traits

from ..errors import Excluded
from ..formats.registrations import load_registration, save_registration, save_views
from ..formats.tables import write_table
from ..preprocessing import acquisition, distortion, fieldmaps, normalisation, realignment, registration
from ..preprocessing.programs import Volume, Workspace
from ..preprocessing.views import Views, slices_of
from ..scans.images import Image
from .base import Stage, StageInputs

log = logging.getLogger(__name__)


def _workspace(stage: Stage, folder: Path, name: str) -> Workspace:
    """Work in a subfolder, since a stage that is run by itself may have the user's images beside it."""
    own = folder / type(stage).__name__
    own.mkdir(exist_ok=True)
    return Workspace(own, name)


class _PrepareBoldInputs(StageInputs):
    in_file = File(exists=True, mandatory=True, desc="raw 4D image")
    t_r = traits.Float(desc="repetition time in seconds; by default the header's")
    dummy_scans = traits.Int(desc="non-steady-state volumes; by default those that are too bright")


class _PrepareBoldOutputs(TraitedSpec):
    out_file = File(exists=True, desc="the run in RAS order")
    reference_file = File(exists=True, desc="its most typical volume")
    t_r = traits.Float(desc="in seconds")
    dummy_scans = traits.Int(desc="non-steady-state volumes")
    blank_volumes = traits.List(traits.Int, desc="volumes without signal, which out_file replaces by a neighbour")


class PrepareBold(Stage):
    """Reorient a run, find its non-steady-state and blank volumes, and choose the volume to align the others with."""

    input_spec = _PrepareBoldInputs
    output_spec = _PrepareBoldOutputs

    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        image = Image(self.inputs.in_file)
        t_r = image.repetition_time(self._given("t_r"))
        prepared = realignment.prepare(image, self._given("dummy_scans"), _workspace(self, folder, image.name))
        return {
            "out_file": str(prepared.bold),
            "reference_file": str(prepared.reference),
            "t_r": t_r,
            "dummy_scans": prepared.dummies,
            "blank_volumes": prepared.blank,
        }


class _StepInputs(StageInputs):
    source_file = File(exists=True, mandatory=True, desc="the raw run, as it was given to PrepareBold")


class _Step(Stage):
    def _workspace(self, folder: Path) -> Workspace:
        return _workspace(self, folder, self.inputs.source_file)


class _EstimateMotionInputs(_StepInputs):
    in_file = File(exists=True, mandatory=True, resolve=True, desc="from PrepareBold")
    reference_file = File(exists=True, mandatory=True, resolve=True, desc="from PrepareBold")


class _EstimateMotionOutputs(TraitedSpec):
    motion_file = File(exists=True, desc="six parameters for each volume, in AFNI's convention")


class EstimateMotion(_Step):
    """Realign each volume with the reference, rigidly, without resampling it yet."""

    input_spec = _EstimateMotionInputs
    output_spec = _EstimateMotionOutputs

    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        motion = realignment.estimate_motion(self.inputs.in_file, self.inputs.reference_file, self._workspace(folder))
        return {"motion_file": str(motion)}


class _CorrectSliceTimingInputs(_StepInputs):
    in_file = File(exists=True, mandatory=True, resolve=True, desc="from PrepareBold")
    t_r = traits.Float(mandatory=True, desc="in seconds")
    dummy_scans = traits.Int(0, usedefault=True, desc="volumes at the start to leave as they are")
    blank_volumes = traits.List(traits.Int, usedefault=True, desc="from PrepareBold")
    slice_timing = traits.List(traits.Float, desc="BIDS's SliceTiming; without it nothing is done")
    slice_encoding_direction = traits.Str(desc="BIDS's SliceEncodingDirection")


class _CorrectSliceTimingOutputs(TraitedSpec):
    out_file = File(exists=True, desc="every slice as if taken in the middle of the acquisition")
    start_time = traits.Float(desc="BIDS's StartTime of out_file, in seconds; undefined without slice_timing")


class CorrectSliceTiming(_Step):
    """Undo the delays between slices."""

    input_spec = _CorrectSliceTimingInputs
    output_spec = _CorrectSliceTimingOutputs

    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        given = self.inputs
        direction = self._given("slice_encoding_direction")
        if not self._given("slice_timing"):
            return {"out_file": given.in_file}
        axis, times = realignment.slice_times(Image(given.source_file), given.slice_timing, direction, given.t_r)
        corrected = realignment.correct_slice_timing(
            Path(given.in_file), axis, times, given.t_r, given.dummy_scans, given.blank_volumes, self._workspace(folder)
        )
        return {"out_file": str(corrected), "start_time": realignment.compute_start_time(times)}


class _EstimateDistortionInputs(_StepInputs):
    reference_file = File(exists=True, mandatory=True, resolve=True, desc="from PrepareBold")
    fieldmap_file = File(
        exists=True,
        requires=["magnitude_file"],
        desc="a phase difference or a ready field map; without one nothing is done",
    )
    magnitude_file = File(exists=True, desc="the field map's magnitude image")
    echo_time_difference = traits.Float(desc="of a phase difference: EchoTime2 minus EchoTime1, in seconds")
    fieldmap_units = traits.Str(desc="BIDS's Units of fieldmap_file; a ready field map needs them")
    phase_encoding_direction = traits.Str(desc="BIDS's PhaseEncodingDirection of the run")
    total_readout_time = traits.Float(desc="BIDS's TotalReadoutTime of the run, in seconds")
    metadata = traits.Dict(desc="the run's sidecar, for the direction and readout time if not given")


class _EstimateDistortionOutputs(TraitedSpec):
    reference_file = File(exists=True, desc="the reference volume without its distortion")
    shifts_file = File(exists=True, desc="each voxel's shift, in voxels")
    shift_axis = traits.Int(desc="the axis of the shifts, in RAS order")
    magnitude_file = File(exists=True, desc="the magnitude image on the reference volume")
    quality = traits.Dict(desc="whether the run is corrected, and how well it matches the magnitude image")


class EstimateDistortion(_Step):
    """Find from a field map how far each voxel of a run is shifted, without resampling the run yet."""

    input_spec = _EstimateDistortionInputs
    output_spec = _EstimateDistortionOutputs

    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        given = self.inputs
        if not self._given("fieldmap_file"):
            return {"reference_file": given.reference_file, "quality": {"DistortionCorrected": False}}
        workspace = self._workspace(folder)
        bold = Image(given.source_file)
        explicit = {
            "PhaseEncodingDirection": self._given("phase_encoding_direction"),
            "TotalReadoutTime": self._given("total_readout_time"),
        }
        metadata = dict(self._given("metadata") or {})
        metadata |= {name: value for name, value in explicit.items() if value is not None}
        axis, sign = acquisition.parse_phase_encoding(bold, metadata.get("PhaseEncodingDirection"))
        seconds = sign * acquisition.compute_readout_time(bold, metadata).seconds
        reference = _volume(given.reference_file)
        magnitude = _volume(given.magnitude_file)
        field = self._load_field(magnitude, workspace)
        found = distortion.estimate_distortion(reference, field, magnitude, axis, seconds, workspace)
        images = {
            "reference_file": found.shifts.undo(reference, workspace).voxels,
            "shifts_file": found.shifts.volume.voxels,
            "magnitude_file": found.magnitude,
        }
        files = {
            name: str(workspace.folder / workspace.put(f"{name}.nii", each, reference.grid))
            for name, each in images.items()
        }
        quality = {
            "DistortionCorrected": True,
            "DistortionShift": round(found.usual_shift, 2),
            "MagnitudeMatchBefore": round(found.match_before, 3),
            "MagnitudeMatchAfter": round(found.match_after, 3),
        }
        return {**files, "shift_axis": axis, "quality": quality}

    def _load_field(self, magnitude: Volume, workspace: Workspace) -> Volume:
        image = Image(self.inputs.fieldmap_file, dimensions=3)
        fieldmaps.check_same_grid(image, Image(self.inputs.magnitude_file, dimensions=3))
        units = self._given("fieldmap_units")
        if (difference := self._given("echo_time_difference")) is not None:
            phase = fieldmaps.load_phase(image, difference, units)
            return distortion.unwrap_field(phase, magnitude, difference, workspace)
        if units not in fieldmaps.HERTZ_PER_UNIT:
            raise image.error(
                "give echo_time_difference if it is a phase difference, "
                f"or else fieldmap_units as one of {', '.join(fieldmaps.HERTZ_PER_UNIT)}"
            )
        return Volume(Volume.of(image).voxels * fieldmaps.HERTZ_PER_UNIT[units], image.grid)


def _volume(file: str) -> Volume:
    return Volume.of(Image(file, dimensions=3))


class _RegistrationOutputs(TraitedSpec):
    transform_file = File(exists=True, desc="how the image lies on the template")
    quality = traits.Dict(desc="how well")


def _saved(found: registration.Registration, folder: Path) -> dict[str, Any]:
    save_registration(folder / "xfm.npz", found)
    quality = {"RegistrationMatch": round(found.quality.match, 3), "BrainCoverage": round(found.quality.coverage, 3)}
    return {"transform_file": str(folder / "xfm.npz"), "quality": quality}


class _RegisterT1wInputs(StageInputs):
    in_file = InputMultiObject(File(exists=True), desc="T1w images, tried in order; without one nothing is done")
    transform_file = File(exists=True, desc="an earlier result, to pass on in place of registering again")


class _RegisterT1wOutputs(_RegistrationOutputs):
    rejected = traits.Dict(desc="why each image that was tried in vain does not register, by its file")


class RegisterT1w(Stage):
    """Register the first T1w that allows it to the template, by an affine matrix and then a non-linear warp.

    If none does, there is no ``transform_file``, and a run goes straight to the template.
    """

    input_spec = _RegisterT1wInputs
    output_spec = _RegisterT1wOutputs

    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        if self._given("transform_file"):
            return {"transform_file": self.inputs.transform_file, "rejected": {}}
        rejected: dict[str, str] = {}
        for file in self._given("in_file") or []:
            try:
                found = registration.register_t1w(Image(file, dimensions=3), _workspace(self, folder, file))
            except Excluded as failure:
                log.warning("%s is not used, as it does not register to the template: %s", file, failure.reason)
                rejected[file] = failure.reason
                continue
            return _saved(found, folder) | {"rejected": rejected}
        return {"rejected": rejected}


class _RegisterBoldInputs(_StepInputs):
    reference_file = File(exists=True, mandatory=True, resolve=True, desc="from EstimateDistortion or PrepareBold")
    t1w_transform_file = File(exists=True, desc="from RegisterT1w")
    distorted_file = File(exists=True, desc="PrepareBold's reference volume, for the views")
    magnitude_file = File(exists=True, requires=["distorted_file"], desc="from EstimateDistortion, for the views")


class _RegisterBoldOutputs(_RegistrationOutputs):
    views_file = File(exists=True, desc="slices of the run, the T1w and the magnitude image, on the template")


class Misregistered(Excluded):
    """The exclusion of a run whose registration failed. ``outputs`` holds what RegisterBold made of its best try."""

    outputs: dict[str, Any]


class RegisterBold(_Step):
    """Find a run's matrix: rigid to the T1w, or else affine to the template. A failure raises ``Excluded``."""

    input_spec = _RegisterBoldInputs
    output_spec = _RegisterBoldOutputs

    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        t1w = load_registration(self.inputs.t1w_transform_file) if self._given("t1w_transform_file") else None
        found = registration.register_bold(_volume(self.inputs.reference_file), t1w, self._workspace(folder))
        save_views(folder / "views.npz", self._views(found, t1w))
        outputs = _saved(found, folder)
        outputs["views_file"] = str(folder / "views.npz")
        outputs["quality"]["ThroughT1w"] = found.warp is not None
        if reason := registration.get_exclusion_reason(found):
            failure = Misregistered(self.inputs.source_file, f"registration failed: {reason}")
            failure.outputs = outputs
            raise failure
        return outputs

    def _views(self, found: registration.Registration, t1w: registration.Registration | None) -> Views:
        views = {"run": slices_of(found.image, found.matrix, found.warp)}
        if t1w:
            views["t1w"] = slices_of(t1w.image, t1w.matrix, t1w.warp)
        if self._given("magnitude_file"):
            files = {"distorted": "distorted_file", "corrected": "reference_file", "magnitude": "magnitude_file"}
            views |= {name: slices_of(_volume(self._given(file)), found.matrix) for name, file in files.items()}
        return views


class _EstimateWarpInputs(_StepInputs):
    transform_file = File(exists=True, mandatory=True, desc="from RegisterBold")


class EstimateWarp(_Step):
    """Add the non-linear step to a run that has none from a T1w."""

    input_spec = _EstimateWarpInputs
    output_spec = _RegistrationOutputs

    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        return _saved(
            registration.with_warp(load_registration(self.inputs.transform_file), self._workspace(folder)), folder
        )


class _ResampleBoldInputs(_StepInputs):
    in_file = File(exists=True, mandatory=True, resolve=True, desc="from CorrectSliceTiming or PrepareBold")
    motion_file = File(exists=True, mandatory=True, resolve=True, desc="from EstimateMotion")
    transform_file = File(exists=True, mandatory=True, desc="from EstimateWarp")
    shifts_file = File(exists=True, requires=["shift_axis"], desc="from EstimateDistortion")
    shift_axis = traits.Int(desc="from EstimateDistortion")
    t_r = traits.Float(mandatory=True, desc="in seconds")
    blank_volumes = traits.List(traits.Int, usedefault=True, desc="from PrepareBold")


class _ResampleBoldOutputs(TraitedSpec):
    out_file = File(exists=True, desc="the run on the template's 3 mm grid")
    mask_file = File(exists=True, desc="the template's brain, as far as the run has signal in it")


class ResampleBold(_Step):
    """Apply all spatial transforms in one interpolation."""

    input_spec = _ResampleBoldInputs
    output_spec = _ResampleBoldOutputs

    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        given = self.inputs
        found = load_registration(self.inputs.transform_file)
        shifts = distortion.Shifts(_volume(given.shifts_file), given.shift_axis) if self._given("shifts_file") else None
        bold, mask = normalisation.resample_run(
            given.in_file, given.motion_file, shifts, found, given.t_r, given.blank_volumes, self._workspace(folder)
        )
        return {"out_file": str(bold), "mask_file": str(mask)}


class _ComputeConfoundsInputs(StageInputs):
    in_file = File(exists=True, mandatory=True, resolve=True, desc="from ResampleBold")
    mask_file = File(exists=True, mandatory=True, resolve=True, desc="from ResampleBold")
    motion_file = File(exists=True, mandatory=True, resolve=True, desc="from EstimateMotion")
    dummy_scans = traits.Int(0, usedefault=True, desc="non-steady-state volumes")
    blank_volumes = traits.List(traits.Int, usedefault=True, desc="from PrepareBold")


class _ComputeConfoundsOutputs(TraitedSpec):
    confounds_file = File(exists=True, desc="table with fMRIPrep's columns and units")


class ComputeConfounds(Stage):
    """Tabulate motion, DVARS, and the signals of the whole brain, white matter and CSF."""

    input_spec = _ComputeConfoundsInputs
    output_spec = _ComputeConfoundsOutputs

    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        workspace = Workspace(folder, self.inputs.in_file)
        motion = realignment.motion_parameters(self.inputs.motion_file)
        data = workspace.get(self.inputs.in_file)
        mask = workspace.get(self.inputs.mask_file) > 0
        table = normalisation.confounds_table(data, mask, motion, self.inputs.dummy_scans, self.inputs.blank_volumes)
        write_table(folder / "confounds.tsv", table)
        return {"confounds_file": str(folder / "confounds.tsv")}
