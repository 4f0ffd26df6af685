"""Confounds: real tables, Nilearn as the oracle, and spikes that must stay out."""

import json
import shutil

import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from helpers import assert_refused, assert_same_predictions, bold_of, rewrite, sttk, succeeds, table
from nilearn import signal
from nilearn.interfaces.fmriprep import load_confounds

from sttk_nipype import InputError, clean_bold
from sttk_nipype.scans.confounds import read_confounds
from sttk_nipype.settings import DENOISE_STRATEGIES, CleaningSettings

BASIC = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z", "white_matter", "csf"]
OLD = ["X", "Y", "Z", "RotX", "RotY", "RotZ", "WhiteMatter", "CSF", "FramewiseDisplacement"]


def confounds(length, seed=0, moved=()):
    frame = pd.DataFrame(np.random.default_rng(seed).standard_normal((length, 8)).cumsum(axis=0), columns=BASIC)
    frame["framewise_displacement"] = [np.nan, *np.where(np.isin(range(1, length), moved), 2, 0.1)]
    return frame


def save(frame, path):
    frame.to_csv(path, sep="\t", index=False, na_rep="n/a")
    return path


@pytest.fixture
def tables(dataset):
    """Give every run of ``dataset`` a confounds table."""
    paths = {}
    for number in range(1, 13):
        bold = bold_of(dataset, f"{number:02}")
        rewrite(bold, t_r=3)
        name = f"sub-{number:02}_task-rest_desc-confounds_timeseries.tsv"
        paths[number] = save(confounds(nb.load(bold).shape[3], number), bold.with_name(name))
    (dataset / "task-rest_bold.json").write_text('{"RepetitionTime": 3}')
    return paths


@pytest.mark.filterwarnings("ignore:All volumes were marked")
@pytest.mark.parametrize("strategy", sorted(DENOISE_STRATEGIES.keys() - {"none", "auto"}))
@pytest.mark.parametrize("name", ["test_desc-confounds_regressors", "test-v21_desc-confounds_timeseries"])
def test_real_tables_give_nilearns_regressors(real_data, tmp_path, name, strategy):
    source, settings = real_data / "fmriprep_confounds" / name, CleaningSettings(denoise_strategy=strategy)
    if strategy == "ica_aroma" and "v21" in name:
        with pytest.raises(InputError, match=f"{name}.*ica_aroma"):
            read_confounds(source.with_suffix(".tsv"), settings, 30)
        return
    for ending in (".tsv", ".json"):
        shutil.copy(source.with_suffix(ending), tmp_path / f"sub-1_desc-confounds_timeseries{ending}")
    chosen = DENOISE_STRATEGIES[strategy] | (
        {"compcor": "anat_separated", "n_compcor": 5} if strategy == "compcor" else {}
    )
    expected, _ = load_confounds(
        str(tmp_path / "sub-1_desc-preproc_bold.nii.gz"),
        ("high_pass", *DENOISE_STRATEGIES[strategy]),
        demean=False,
        fd_threshold=0.5,
        **chosen,
    )
    found, whole = (
        read_confounds(source.with_suffix(".tsv"), settings, 30),
        pd.read_csv(source.with_suffix(".tsv"), sep="\t"),
    )
    expected = expected.drop(columns=expected.filter(like="cosine"))
    assert list(found.regressors) == list(expected)
    np.testing.assert_allclose(found.regressors.diff()[1:], expected.diff()[1:], atol=1e-6)
    assert found.dummies == whole.filter(like="non_steady").shape[1]
    assert found.censored[whole["framewise_displacement"] > 0.5].all()


def test_regression_and_filter_act_together_as_in_nilearn(tmp_path):
    frame, rng = confounds(150), np.random.default_rng(1)
    series = 1000 + rng.standard_normal((150, 60)) + frame[BASIC].to_numpy() @ rng.standard_normal((8, 60))
    image = nb.Nifti1Image(series.T.reshape(3, 4, 5, 150), np.eye(4))
    found = (
        clean_bold(image, confounds=save(frame, tmp_path / "c.tsv"), t_r=2, smoothing=0).get_fdata().reshape(60, 150).T
    )
    expected = signal.clean(
        series, confounds=frame[BASIC].to_numpy(), t_r=2, high_pass=0.01, low_pass=0.08, standardize=None
    )
    np.testing.assert_allclose(found - found.mean(axis=0), expected - expected.mean(axis=0), atol=2e-3)


def test_no_spike_enters_the_filter_or_is_selected(dataset, tables, tmp_path):
    length = nb.load(bold_of(dataset, "01")).shape[3]
    moved = [2, 3, 30, 31, length - 1]
    save(confounds(length, 1, moved).assign(non_steady_state_outlier00=[1] + [0] * (length - 1)), tables[1])
    rewrite(bold_of(dataset, "01"), lambda data: data * np.where(np.arange(length) < 2, 1.3, 1).astype(np.float32))
    succeeds(dataset, tmp_path / "a", "group", "--methods", "sttk", "sttk-net", "connectome")
    spikes = np.random.default_rng(0).uniform(0.2, 0.7, (19, 23, 19, length))
    rewrite(
        bold_of(dataset, "01"),
        lambda data: np.where(np.isin(range(length), moved), data * spikes, data).astype(np.float32),
    )
    succeeds(dataset, tmp_path / "b", "group", "--methods", "sttk", "sttk-net", "connectome")
    assert_same_predictions(tmp_path / "a", tmp_path / "b", 1e-3)
    energy = pd.read_csv(next(tmp_path.glob("b/sub-01/func/*energy*.tsv")), sep="\t")
    assert (
        np.flatnonzero(energy["usable"] == 0).tolist() == [0, 1, *moved]
        and not energy["selected"][[0, 1, *moved]].any()
    )


def test_too_little_left_excludes_a_run_with_the_reason(dataset, tables, tmp_path):
    save(confounds(len(pd.read_csv(tables[3])), moved=range(10, 60)), tables[3])
    assert (
        "sub-03: sub-03_task-rest_space-MNI152NLin2009cAsym: under half"
        in succeeds(dataset, tmp_path / "a", "group", "--dry-run").out
    )
    succeeds(dataset, tmp_path / "a", "group")
    row = table(tmp_path / "a", "cohort").iloc[2]
    assert row["status"] == "excluded" and "50 censored" in row["reason"]
    assert_refused(sttk(dataset, tmp_path / "b", "group", "--denoise-strategy", "simple"), 65, "degrees of freedom")


def test_the_old_naming_gives_the_same(dataset, tables, tmp_path):
    succeeds(dataset, tmp_path / "a", "group")
    assert sorted(json.loads(next(tmp_path.glob("a/sub-01/func/*_qc.json")).read_text())["Regressors"]) == sorted(BASIC)
    for number, path in tables.items():
        frame = pd.read_csv(path, sep="\t")
        path.unlink()
        if number % 2:
            save(frame, path.with_name(path.name.replace("timeseries", "regressors")))
        else:
            save(frame.set_axis(OLD, axis=1), path.with_name(f"sub-{number:02}_task-rest_bold_confounds.tsv"))
    succeeds(dataset, tmp_path / "b", "group")
    assert_same_predictions(tmp_path / "a", tmp_path / "b", 1e-4)


def test_part_of_a_cohort_is_never_denoised(dataset, tables, tmp_path):
    save(confounds(33), tables[2])
    assert_refused(sttk(dataset, tmp_path / "a", "group"), 65, tables[2], "33 rows")
    tables[2].unlink()
    assert_refused(
        sttk(dataset, tmp_path / "a", "participant", "--participant-label", "01"),
        65,
        "sub-02",
        "--denoise-strategy none",
    )
    assert not (tmp_path / "a").exists()
    succeeds(dataset, tmp_path / "a", "participant", "--denoise-strategy", "none")
    assert not any(
        "confounds" in str(json.loads(path.read_text())["Sources"]) for path in tmp_path.glob("a/*/func/*_qc.json")
    )


def test_equal_lengths_survive_the_dropping_of_volumes(dataset, tmp_path):
    for number in range(1, 13):
        bright = np.where(np.arange(70) < number % 3, 1.3, 1).astype(np.float32)
        rewrite(bold_of(dataset, f"{number:02}"), lambda data, bright=bright: data[..., :70] * bright)
    options = [dataset, tmp_path / "out", "group", "--methods", "st-dusk"]
    succeeds(*options)
    assert table(tmp_path / "out", "metrics")["auc"].notna().all()
    assert {json.loads(path.read_text())["Volumes"] for path in tmp_path.rglob("*_factors.json")} == {68}
    assert "12 of them up to date" in succeeds(*options).err


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
def test_an_edited_table_gives_the_same(tmp_path, separator):
    frame = confounds(50, moved=[7])
    edited = frame.assign(remark="checked").reindex(range(52))
    edited.to_csv(tmp_path / "edited.tsv", sep=separator, encoding="utf-8-sig", lineterminator="\r\n")
    found = read_confounds(tmp_path / "edited.tsv", CleaningSettings(), 50)
    pd.testing.assert_frame_equal(found.regressors, frame[sorted(BASIC)])
    assert np.flatnonzero(found.censored).tolist() == [7]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\t2.0\n", "\n", "row 8 has 8 values for 9 columns"),
        ("\t2.0\n", "\t2\t0\n", "row 8 has 10 values"),
        ("\t2.0\n", "\tinf\n", "framewise_displacement has a value above"),
        ("trans_x", "CSF", "column csf twice"),
        ("\t2.0\n", "\n" * 20_001, "limit of 20,000 lines"),
        ("trans_x", "\t" * 50_000, "limit of 50,000 columns"),
    ],
    ids=["short row", "long row", "infinity", "repeated column", "lines", "columns"],
)
def test_a_damaged_table_is_refused(tmp_path, old, new, message):
    path = save(confounds(50, moved=[7]), tmp_path / "c.tsv")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=rf"c\.tsv: .*{message}"):
        read_confounds(path, CleaningSettings(), 50)


def test_expansions_that_a_table_lacks_equal_fmripreps(real_data, tmp_path):
    source = real_data / "fmriprep_confounds/test_desc-confounds_regressors.tsv"
    early = save(pd.read_csv(source, sep="\t").filter(regex="^(?!.*(derivative|power))"), tmp_path / "early.tsv")
    computed, written = (
        read_confounds(path, CleaningSettings(denoise_strategy="simple"), 30) for path in (early, source)
    )
    pd.testing.assert_frame_equal(computed.regressors[2:], written.regressors[2:], rtol=1e-6, atol=1e-12)
