"""The stages that each run goes through."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nipype.interfaces.base import File, TraitedSpec, traits
from nipype.utils.filemanip import fname_presuffix

from ..errors import InputError
from ..formats import scans
from ..formats.features import save_features
from ..formats.tables import write_table
from ..hashing import stamp
from ..methods import get_method
from ..numerics.grids import Grid
from ..scans.cleaning import clean_scan, skip_completed_steps
from ..scans.companions import find_companions, list_input_files
from ..scans.images import Image
from ..settings import DENOISE_STRATEGIES, CleaningSettings, FeatureSettings
from .base import Stage, StageInputs


class _RunInputs(StageInputs):
    def _describe_implicit_inputs(self) -> object:
        inputs = self.get_traitsfree()
        confounds = inputs.get("confounds_file")
        with suppress(InputError):  # Running the stage reports it.
            if not inputs.get("in_file", scans.SUFFIX).endswith(scans.SUFFIX):
                image = Image(inputs["in_file"])
                files = list_input_files(image, confounds and Path(confounds))
                return image.metadata, find_companions(image).treatment, list(map(stamp, files))
        return None


def _build_output_path(in_file: str, directory: Path, ending: str) -> str:
    return fname_presuffix(in_file, suffix=f"_{ending}", newpath=str(directory), use_ext=False)


class _CleanBoldInputs(_RunInputs):
    in_file = File(exists=True, mandatory=True, desc="aligned 4D image")
    mask_file = File(exists=True, desc="brain mask; by default the run's own, else the voxels that are bright")
    confounds_file = File(exists=True, desc="fMRIPrep's confounds, XCP-D's motion table or C-PAC's displacement")
    t_r = traits.Float(desc="repetition time in seconds; by default the sidecar's, else the header's")
    use_companions = traits.Bool(
        True, usedefault=True, desc="find the mask and confounds beside in_file, and skip the steps of its pipeline"
    )
    grid = traits.Union(
        traits.Instance(Grid), File(exists=True), desc="grid, or a 3D image on it; by default the run's own"
    )
    smoothing = traits.Float(CleaningSettings.smoothing, usedefault=True, desc="FWHM in mm; 0 is off")
    high_pass = traits.Float(CleaningSettings.high_pass, usedefault=True, desc="in Hz; 0 is off")
    low_pass = traits.Float(CleaningSettings.low_pass, usedefault=True, desc="in Hz; 0 is off")
    detrend = traits.Bool(CleaningSettings.detrend, usedefault=True, desc="remove the linear trend")
    denoise_strategy = traits.Enum(*DENOISE_STRATEGIES, usedefault=True, desc="which confounds to regress out")
    dummy_scans = traits.Int(desc="volumes to drop at the start; by default those that are not in a steady state")
    fd_thresh = traits.Float(CleaningSettings.fd_thresh, usedefault=True, desc="censor above this, in mm; 0 is off")
    write_nifti = traits.Bool(True, usedefault=True, desc="write the three images too")


class _CleanBoldOutputs(TraitedSpec):
    scan_file = File(exists=True, desc="the whole result, in a scratch format that later stages read fastest")
    out_file = File(exists=True, desc="the fluctuations")
    mean_file = File(exists=True, desc="the mean image")
    mask_file = File(exists=True, desc="the voxels that were used")
    quality = traits.Dict(desc="counts that describe the run")


class CleanBold(Stage):
    """Bring a run to a grid in RAS order; smooth, mask, detrend and filter it."""

    input_spec = _CleanBoldInputs
    output_spec = _CleanBoldOutputs

    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        grid = self._given("grid")
        image = Image(self.inputs.in_file)
        settings = self._settings(CleaningSettings)
        if self.inputs.use_companions:
            settings = skip_completed_steps(image, settings, has_table=bool(self._given("confounds_file")))
        scan = clean_scan(
            image,
            settings,
            mask=self._given("mask_file"),
            confounds=self._given("confounds_file"),
            t_r=self._given("t_r"),
            grid=Image(grid, dimensions=3).grid if isinstance(grid, str) else grid,
            use_companions=self.inputs.use_companions,
        )
        outputs: dict[str, Any] = {
            "scan_file": _build_output_path(image.name, folder, f"cleaned{scans.SUFFIX}"),
            "quality": scan.quality(),
        }
        scans.save_scan(Path(outputs["scan_file"]), scan)
        if self.inputs.write_nifti:
            images = {
                "out": scan.cleaned_image(),
                "mean": scan.image(scan.mean),
                "mask": scan.image(np.ones(len(scan.mean), np.uint8)),
            }
            for name, result in images.items():
                outputs[f"{name}_file"] = _build_output_path(image.name, folder, f"cleaned_{name}.nii")
                result.to_filename(outputs[f"{name}_file"])
        return outputs


class _MethodInputs(_RunInputs):
    in_file = File(exists=True, mandatory=True, desc="cleaned 4D image, or the scan_file of CleanBold")
    method = traits.Str("sttk", usedefault=True, desc="name of the method")
    random_seed = traits.Int(FeatureSettings.random_seed, usedefault=True, desc="for a method that permutes")


class _ExtractTimeSeriesInputs(_MethodInputs):
    timepoints = traits.Int(desc="number of volumes to keep; give every run of a cohort the same")
    extraction_rate = traits.Float(
        FeatureSettings.extraction_rate, usedefault=True, desc="share of this run to keep, without timepoints"
    )
    lenient = traits.Bool(False, usedefault=True, desc="take fewer than timepoints from a run that has no more")
    write_nifti = traits.Bool(True, usedefault=True, desc="write out_file too")


class _ExtractTimeSeriesOutputs(TraitedSpec):
    volumes = traits.List(traits.Int, desc="indices of the selected volumes")
    energy_file = File(exists=True, desc="table of e_max, e_min, selected and usable; a row per volume of the run")
    out_file = File(exists=True, desc="the selected volumes")


class ExtractTimeSeries(Stage):
    """Select the volumes at which most voxels have a maximum or a minimum."""

    input_spec = _ExtractTimeSeriesInputs
    output_spec = _ExtractTimeSeriesOutputs

    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        scan = scans.load_scan(Path(self.inputs.in_file))
        settings = self._settings(FeatureSettings)
        if self.inputs.lenient and (settings.timepoints or 0) > scan.timeline.usable_count:
            settings = replace(settings, timepoints=scan.timeline.usable_count)
        e_max, e_min, volumes = get_method(self.inputs.method).extract(scan, settings)
        columns = {"e_max": e_max, "e_min": e_min, "selected": np.bincount(volumes, minlength=len(e_max))}
        table = pd.DataFrame({name: np.pad(column, (scan.timeline.dropped, 0)) for name, column in columns.items()})
        table["usable"] = np.pad(scan.timeline.usable, (scan.timeline.dropped, 0)).astype(int)
        energy_file = _build_output_path(self.inputs.in_file, folder, f"{self.inputs.method}_energy.tsv")
        outputs: dict[str, Any] = {"volumes": volumes.tolist(), "energy_file": energy_file}
        write_table(outputs["energy_file"], table)
        if self.inputs.write_nifti:
            outputs["out_file"] = _build_output_path(self.inputs.in_file, folder, f"{self.inputs.method}_extracted.nii")
            scan.image(scan.fluctuations(volumes)).to_filename(outputs["out_file"])
        return outputs


class _FactorizeTensorInputs(_MethodInputs):
    volumes = traits.List(traits.Int, desc="indices of the volumes to use; by default all")
    ranks = traits.List(traits.Int, list(FeatureSettings.ranks), usedefault=True, desc="ranks to fit")
    keep_mean = traits.Bool(FeatureSettings.keep_mean, usedefault=True, desc="add the mean image back")
    length = traits.Int(desc="a method that needs equal lengths uses so many volumes, the last")
    atlas = File(exists=True, desc="label image for connectome; by default cubes of the grid")
    t_r = traits.Float(desc="for sttk-net, if in_file is an image whose header lacks it")


class _FactorizeTensorOutputs(TraitedSpec):
    factors_file = File(exists=True, desc="for ComputeKernel or load_factors")


class FactorizeTensor(Stage):
    """Compute a method's features of a run: for ``sttk``, shifted CP at each rank."""

    input_spec = _FactorizeTensorInputs
    output_spec = _FactorizeTensorOutputs

    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        scan = scans.load_scan(Path(self.inputs.in_file), self._given("t_r"))
        method = get_method(self.inputs.method)
        features = method.features(scan, self._given("volumes"), self._settings(FeatureSettings))
        factors_file = _build_output_path(self.inputs.in_file, folder, f"{method.name}_factors.npz")
        save_features(factors_file, features)
        return {"factors_file": factors_file}
