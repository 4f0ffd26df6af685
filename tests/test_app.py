import json
import os
import pty
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import bold_of, command_line, stamps, sttk, table
from scipy.spatial.distance import cdist
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from bids_app.cli import demo
from bids_app.cli.demo_cohort import MIDLINE
from bids_app.cli.simulation import write_run
from sttk_nipype import load_factors, sttk_kernel
from sttk_nipype.formats.features import FeatureFiles
from sttk_nipype.methods.base import People
from sttk_nipype.methods.stack import participant_kernels
from sttk_nipype.simulation import simulate_run


def test_demo_shows_a_moderate_effect_a_confound_and_a_map_and_shuffled_labels_show_nothing(tmp_path, capsys):
    assert demo.main([str(tmp_path)]) == 0
    assert "simulated" in capsys.readouterr().err
    assert "Ma et al." in (tmp_path / "logs/CITATION.md").read_text()
    assert table(tmp_path, "cohort", "demo")["status"].value_counts()["excluded"] == 1
    metrics = table(tmp_path, "metrics", "demo").query("protocol == 'nested'").set_index("method")
    assert metrics.loc["selected", "verdict"] == "better than chance"
    assert metrics.loc["selected", "auc_adjusted"] + 0.02 < metrics.loc["selected", "auc"] < 0.97
    assert metrics.loc["confounds", "auc"] > 0.6 and pd.isna(metrics.loc["confounds", "verdict"])
    regions = table(tmp_path, "regions", "demo")
    assert set(regions["method"]) >= {"sttk-net", "connectome"}
    assert (cdist(regions[["x", "y", "z"]], MIDLINE).min(axis=1) < 30).all()
    assert (regions["effect"] < 0).all()
    page = (tmp_path / "group/demo/report.html").read_text()
    assert "Simulated" in page
    assert "blue means weaker in patient" in page

    dataset = tmp_path / "sourcedata/simulated"
    people = pd.read_csv(dataset / "participants.tsv", sep="\t")
    people["group"] = np.random.default_rng(0).permutation(people["group"])
    people.to_csv(tmp_path / "shuffled.csv", index=False)
    assert (
        sttk(dataset, tmp_path, "group", "--labels", tmp_path / "shuffled.csv", "--methods", "connectome").status == 0
    )
    assert table(tmp_path, "metrics")["verdict"][0] == "not distinguishable from chance"
    assert table(tmp_path, "regions").empty


def test_metrics_follow_from_the_predictions(template_output):
    predictions, row = (
        table(template_output, "predictions").query("method == 'sttk'"),
        table(template_output, "metrics").iloc[0],
    )
    areas = [roc_auc_score(f["label"] == "patient", f["score"]) for _, f in predictions.groupby(["repeat", "fold"])]
    assert row["auc"] == pytest.approx(np.mean(areas))
    assert row["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(predictions["label"], predictions["predicted"])
    )
    assert ((predictions["score"] > 0) == (predictions["predicted"] == "patient")).all()


def test_derivatives_and_their_provenance(template_output):
    assert json.loads((template_output / "dataset_description.json").read_text())["DatasetType"] == "derivative"
    stem = template_output / "sub-01/func/sub-01_task-rest_space-MNI152NLin2009cAsym"
    sidecar = json.loads(stem.with_name(f"{stem.name}_desc-sttk_factors.json").read_text())
    assert sidecar["Sources"][0].endswith("_desc-preproc_bold.nii.gz") and sidecar["Cleaning"]["smoothing"] == 8
    energies = [pd.read_csv(path, sep="\t") for path in template_output.rglob("*_desc-energy_timeseries.tsv")]
    assert {len(energy) for energy in energies} == {70, 80}
    assert {energy["selected"].sum() for energy in energies} == {sidecar["Settings"]["timepoints"]}
    assert [path.name for path in (template_output / "work").iterdir()] in ([], ["cache"])


def test_a_second_call_recomputes_nothing(dataset, output):
    sttk(dataset, output, "participant")  # Records where the dataset has moved to.
    before, inputs = stamps(output), stamps(dataset)
    assert sttk(dataset, output, "group").status == 0
    assert (stamps(output), stamps(dataset)) == (before, inputs)


def test_exactly_the_stale_runs_are_recomputed(dataset, output):
    before = stamps(output, "*_factors.npz")
    os.utime(bold_of(dataset, "03"))
    next(output.glob("sub-05/func/variants/*_factors_*.npz")).write_bytes(b"half")
    next(output.glob("sub-05/func/*_factors.npz")).write_bytes(b"half")
    assert sttk(dataset, output, "participant").status == 0
    assert {path.name[:6] for path, _ in stamps(output, "*_factors.npz").items() - before.items()} == {
        "sub-03",
        "sub-05",
    }


def test_options_are_taken_over_and_separate_jobs_share_one_n(dataset, tmp_path):
    output = tmp_path / "new"
    assert sttk(dataset, output, "participant", "--participant_label", "sub-01", "--smoothing", 12).status == 0
    first = stamps(output, "*_factors.npz")
    assert len(first) == 1
    assert sttk(dataset, output, "group").status == 0
    assert first.items() < stamps(output, "*_factors.npz").items()
    assert {json.loads(path.read_text())["Cleaning"]["smoothing"] for path in output.rglob("*_factors.json")} == {12}


def test_settings_repeat_the_analysis_with_any_number_of_workers(dataset, template_output, tmp_path):
    options = ["--config-file", template_output / "group/test/settings.toml", "--nprocs", 1]
    assert sttk(dataset, tmp_path / "new", "group", *options, quick=False).status == 0
    pd.testing.assert_frame_equal(table(tmp_path / "new", "predictions"), table(template_output, "predictions"))


def test_different_analyses_get_different_folders(dataset, output):
    for seed in (1, 2, 2):
        options = ["--methods", "sttk", "--repeats", 1, "--random-seed", seed]
        assert sttk(dataset, output, "group", *options, quick=False).status == 0
    assert len(list(output.glob("group/patient-vs-control_*"))) == 2


def test_a_person_with_several_runs_counts_once(dataset, output):
    for name in ("sub-01_task-rest_run-1", "sub-01_task-rest_run-10"):
        write_run(dataset / "sub-01/func" / name, *simulate_run(np.random.default_rng(len(name)), 90, 0))
    assert sttk(dataset, output, "group").status == 0
    assert set(table(output, "predictions").groupby(["participant_id", "method", "repeat"]).size()) == {1}
    assert table(output, "cohort")["runs"].tolist() == [3] + [1] * 11

    files = sorted(output.glob("sub-0[12]/func/*_factors.npz"))
    stack = participant_kernels(People.of(FeatureFiles(files), [path.name[:6] for path in files]))
    between_runs = sttk_kernel([load_factors(path)[2] for path in files], sigma=1)
    kernel = stack.summary["kernels"][stack.parameters.index({"rank": 2, "sigma": 1})]
    np.testing.assert_allclose(kernel[0], [between_runs[:3, :3].mean(), between_runs[:3, 3].mean()])


def test_an_unreadable_image_is_named_and_the_other_work_is_kept(dataset, tmp_path):
    broken, output = bold_of(dataset, "04"), tmp_path / "new"
    broken.write_bytes(broken.read_bytes()[:20_000])
    call = sttk(dataset, output, "group")
    assert call.status == 65 and call.err.count(broken.name) == 1 and "Traceback" not in call.err
    kept = stamps(output, "*_factors.npz")
    assert len(kept) == 11 and not (output / "group/test").exists()

    assert sttk(dataset, output, "group", "--skip-failed").status == 0
    assert stamps(output, "*_factors.npz") == kept
    row = table(output, "cohort").iloc[3]
    assert row["status"] == "excluded" and broken.name in row["reason"]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--label-column", "grp"], 64, "did you mean group?"),
        (["--task-id", "nback"], 18, "tasks: rest"),
        (["--participant-label", "01", "99"], 18, "participant 99"),
        (["--space", "MNI305"], 18, "found: MNI152NLin2009cAsym"),
        (["--smothing", "4"], 64, "did you mean --smoothing?"),
        (["--folds", "7"], 65, "control has 6"),
    ],
)
def test_refusals_are_one_line_before_any_work(dataset, tmp_path, options, status, message):
    call = sttk(dataset, tmp_path / "new", "group", *options)
    assert (call.status, len(call.err.splitlines())) == (status, 1) and message in call.err
    assert not list(tmp_path.glob("new/sub-*"))


def test_a_missing_label_column_lists_the_columns(dataset, output):
    people = dataset / "participants.tsv"
    people.write_text(people.read_text().replace("group", "arm"))
    call = sttk(dataset, output, "group")
    assert call.status == 65 and "participant_id, arm, age, sex" in call.err
    assert (output / "group/test/metrics.tsv").exists()


def test_a_bar_on_a_terminal_and_lines_in_a_log(dataset, output):
    shutil.rmtree(output / "sub-01")
    call = sttk(dataset, output, "participant")
    assert "[1/1] sub-01" in call.err and "\r" not in call.err

    shutil.rmtree(output / "sub-01")
    screen, terminal = pty.openpty()
    command = command_line(dataset, output, "participant")
    subprocess.run(command, stderr=terminal, check=True, env=os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"})
    assert "100%|" in os.read(screen, 10_000).decode()


def test_real_voxels_in_native_space(real_data, tmp_path):
    options = ["--input-type", "preprocessed"]
    assert sttk(real_data / "studyforrest", tmp_path, "participant", *options).status == 0
    models = load_factors(tmp_path / "sub-02/func/sub-02_task-oneback_desc-sttk_factors.npz")
    assert models[2].to_tensor().shape == (80, 80, 35, 31)
    assert models[2].residuals[-1] < models[1].residuals[-1] < 0.95
    call = sttk(real_data / "studyforrest", tmp_path, "group", *options)
    assert call.status == 66 and "native space" in call.err and "--labels" in call.err
