"""Given only a run's path, the library uses the sidecars, mask and tables that the app uses."""

from dataclasses import replace

import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from helpers import assert_refused, edit_json, sttk, succeeds
from studies import BRAIN, POINTS, SPACE, image_of, named, sample_of, tiny_run, trained

from bids_app.execution.local import run_workflow
from bids_app.options.resources import ResourceOptions
from sttk_nipype import InputError, STTKClassifier, TensorKernel, clean_bold
from sttk_nipype.formats.features import load_features
from sttk_nipype.formats.models import save_model
from sttk_nipype.scans.history import read_history
from sttk_nipype.scans.images import Image
from sttk_nipype.settings import CleaningSettings
from sttk_nipype.workflows import init_features_wf

SIGNALS = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z", "white_matter", "csf"]
MASK = BRAIN & (POINTS[..., 2] > 1)
PARTICIPANT = ["participant", "--methods", "connectome", "--nprocs", 1]


def write_run(root, pipeline="fMRIPrep", desc="preproc"):
    """Write a run whose header says 2 s and whose inherited sidecar says 3 s. Volume 30 is to be censored."""
    directory = root / "sub-01/ses-1/func"
    directory.mkdir(parents=True)
    prefix = f"{directory}/sub-01_ses-1_task-rest"
    bold = directory / f"{prefix}_space-{SPACE}_desc-{desc}_bold.nii"
    image_of(tiny_run(0)).to_filename(bold)
    image_of(MASK.astype("u1")).to_filename(f"{prefix}_space-{SPACE}_desc-brain_mask.nii")
    is_outlier = (np.arange(70) == 30).astype(int)
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((70, 8)), columns=SIGNALS)
    table["framewise_displacement"] = 0.1 + is_outlier * (pipeline == "fMRIPrep")
    tables = {
        "fMRIPrep": {"desc-confounds_timeseries": table},
        "xcp_d": {"motion": table, "outliers": {"denoising": is_outlier}},
        "tedana": {"desc-censoring_timeseries": {"sample_mask": 1 - is_outlier}},
    }
    for ending, columns in tables[pipeline].items():
        pd.DataFrame(columns).to_csv(f"{prefix}_{ending}.tsv", sep="\t", index=False)
    edit_json(root / "task-rest_bold.json", RepetitionTime=3)
    edit_json(root / "dataset_description.json", DatasetType="derivative", GeneratedBy=[{"Name": pipeline}])
    return bold


@pytest.mark.parametrize(
    ("pipeline", "desc", "expected_steps"),
    [
        ("fMRIPrep", "preproc", (8, 0.08, "basic")),
        ("xcp_d", "denoisedSmoothed", (0, 0, "none")),
        ("tedana", "denoised", (8, 0.08, "none")),
    ],
)
def test_the_function_and_the_workflow_give_the_apps_result(tmp_path, pipeline, desc, expected_steps):
    bold = write_run(tmp_path / "bids", pipeline, desc)
    succeeds(tmp_path / "bids", tmp_path / "out", *PARTICIPANT)
    expected = load_features(next(tmp_path.glob("out/sub-01/*/func/*_factors.npz")))
    workflow = init_features_wf(methods=["connectome"])
    workflow.inputs.inputnode.bold_file = str(bold)
    (path,) = run_workflow(workflow, tmp_path / "work", ResourceOptions(output_dir=tmp_path))["factors_files"]
    np.testing.assert_equal(load_features(path).arrays, expected.arrays)

    for source in (bold, nb.load(bold)):
        cleaned = clean_bold(source)
        timeline = read_history(Image(cleaned))
        assert (timeline.t_r, timeline.censored, timeline.cleaning) == (3, (30,), CleaningSettings(**expected.cleaning))
        np.testing.assert_array_equal(cleaned.get_fdata().any(axis=3), MASK)
    assert (
        timeline.cleaning.smoothing,
        timeline.cleaning.low_pass,
        timeline.cleaning.denoise_strategy,
    ) == expected_steps


def test_arguments_override_the_companions(tmp_path):
    bold = write_run(tmp_path, "xcp_d", "denoisedSmoothed")
    with pytest.raises(InputError, match=r"smoothing=4 does not apply.*use_companions=False"):
        clean_bold(bold, smoothing=4)
    cleaned = clean_bold(bold, smoothing=4, t_r=2, use_companions=False)
    np.testing.assert_array_equal(cleaned.get_fdata(), clean_bold(image_of(tiny_run(0)), smoothing=4).get_fdata())


def test_the_app_keeps_its_own_selection(tmp_path):
    write_run(tmp_path / "bids", "xcp_d", "denoisedSmoothed")
    succeeds(tmp_path / "bids", tmp_path / "out", *PARTICIPANT, "--input-type", "preprocessed", "--ignore", "masks")
    quality = pd.read_json(next(tmp_path.glob("out/sub-01/*/func/*_qc.json")), typ="series")
    features = load_features(next(tmp_path.glob("out/sub-01/*/func/*_factors.npz")))
    assert (quality["BrainVoxels"], features.cleaning["smoothing"]) == (BRAIN.sum(), 8)


def test_an_estimator_follows_the_sidecar_and_the_outliers_of_a_cleaned_run(tmp_path):
    bold = write_run(tmp_path, "xcp_d", "denoisedSmoothed")
    for outlier_count in (1, 2):
        flags = {"denoising": (np.arange(70) < outlier_count).astype(int)}
        pd.DataFrame(flags).to_csv(next(tmp_path.rglob("*_outliers.tsv")), sep="\t", index=False)
        (facts,) = TensorKernel("connectome").fit([bold]).stack_.facts
        assert (facts["repetition_time"], facts["usable_volumes"]) == (3, 70 - outlier_count)


def test_a_name_outside_bids_takes_only_its_own_sidecar(tmp_path):
    for name in ("a_bold", "b_bold"):
        image_of(tiny_run(0)).to_filename(tmp_path / f"{name}.nii.gz")
    edit_json(tmp_path / "b_bold.json", RepetitionTime=2.5)
    (tmp_path / "b_confounds.tsv").write_text("framewise_displacement\n0.1\n")
    assert [Image(path).repetition_time() for path in sorted(tmp_path.glob("*.nii.gz"))] == [2, 2.5]
    assert read_history(Image(clean_bold(tmp_path / "a_bold.nii.gz"))).mean_fd is None
    edit_json(tmp_path / "a_bold.json", VolumeTiming=[0, 1, 5])
    with pytest.raises(InputError, match="unevenly sampled"):
        clean_bold(tmp_path / "a_bold.nii.gz")


def test_a_setting_that_contradicts_a_model_is_refused_even_at_its_default(tmp_path):
    labels = np.arange(8) % 2
    model = trained(["sttk"], [(seed, 1.0 * label) for seed, label in enumerate(labels)], sample_of(named(labels)))[1]
    path = tmp_path / "model/model.npz"
    save_model(path, replace(model, cleaning=replace(model.cleaning, smoothing=4)))
    write_run(tmp_path / "bids")
    call = [tmp_path / "bids", tmp_path / "out", "participant", "--dry-run", "--prior-model", path]
    assert sttk(*call, "--smoothing", 4, "--denoise-strategy", "auto", quick=False).status == 0
    for option in (["--smoothing", 8], ["--extraction-rate", 0.5], ["--voxel-size", 10]):
        assert_refused(sttk(*call, *option, quick=False), 64, " ".join(map(str, option)), "leave the option out")
    assert_refused(sttk(*call[:2], "predict", "--model", path, "--smoothing", 8, quick=False), 64, "sets it to 4")
    with pytest.raises(InputError, match="prior_model requires timepoints=14"):
        STTKClassifier(timepoints=10, prior_model=model).fit([], labels)
