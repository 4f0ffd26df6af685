"""What each pipeline's files mean: which image is used, what goes with it, and what is left to do."""

import json
import shutil
from pathlib import Path

import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from helpers import assert_refused, edit_json, sttk, succeeds

from bids_app.errors import grouped
from bids_app.inputs.selection import select_runs
from bids_app.inputs.text import read_json, read_text
from bids_app.options.selection import SelectionOptions
from bids_app.planning.jobs import make_job
from sttk_nipype import InputError
from sttk_nipype.scans.companions import read_run_tables
from sttk_nipype.scans.images import Image
from sttk_nipype.scans.timeline import Timeline
from sttk_nipype.settings import CleaningSettings

SPACE = "space-MNI152NLin6Asym"
LENGTH = 100
SIGNALS = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z", "white_matter", "csf"]
MOVED = np.arange(LENGTH) % 10 == 3


def write(path, length=LENGTH, voxel_size=4, t_r=3):
    """Write what a file of this name holds, as far as a check before the work reads it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    name = path.name
    displacement = np.where(MOVED, 0.4, 0.1)
    if name.endswith(".nii.gz"):
        series = name.endswith(("_bold.nii.gz", "_preproc.nii.gz")) and "desc-mean" not in name
        affine = np.diag([voxel_size] * 3 + [1])
        image = nb.Nifti1Image(np.ones((4, 4, 4, length) if series else (4, 4, 4), np.uint8), affine)
        image.header["pixdim"][4] = t_r
        image.to_filename(path)
    elif name.endswith(".1D"):
        np.savetxt(path, displacement)
    elif name.endswith(".tsv"):
        columns = {"framewise_displacement": MOVED.astype(int) if "outliers" in name else displacement}
        signals = dict.fromkeys(SIGNALS if "confounds" in name else [], 0)
        pd.DataFrame(columns | signals).to_csv(path, sep="\t", index=False)
    else:
        path.write_text("{}")


def tree(root, endings, people=("01", "02"), pipeline=None):
    for person in people:
        for ending in endings:
            write(root / f"sub-{person}/func/sub-{person}_task-rest_{ending}")
    if pipeline:
        edit_json(root / "dataset_description.json", DatasetType="derivative", GeneratedBy=[{"Name": pipeline}])
    return root


def jobs(root, **options):
    selection = SelectionOptions(bids_dir=root, **options)
    runs = select_runs(selection)[1].runs
    return [make_job(run, root, selection, CleaningSettings(), None) for run in runs]


def steps(job):
    return job.cleaning.smoothing, job.cleaning.low_pass, job.cleaning.denoise_strategy


def filter_file(tmp_path, **filters):
    edit_json(tmp_path / "filter.json", bold=filters)
    return tmp_path / "filter.json"


def dry_run(root, *options):
    return sttk(root, root.with_name("out"), "participant", "--dry-run", *options)


def real_tree(real_data, root, name):
    for line in (real_data / "pipeline_names" / name).read_text().split():
        write(root / line)
    return root


def test_cpacs_real_names_give_each_run_once_with_its_mask_and_motion(real_data, tmp_path):
    root = real_tree(real_data, tmp_path / "cpac", "cpac.txt")
    found = jobs(root)
    assert [steps(job) for job in found] == [(8, 0, "none")] * 2
    for job, number in zip(found, ("01", "02"), strict=True):
        assert [path.name.split(f"run-{number}_")[1] for path in job.run.files] == [
            "space-MNI152NLin6ASym_reg-36Parameter_desc-preproc_bold.nii.gz",
            "space-MNI152NLin6ASym_desc-bold_mask.nii.gz",
            "desc-FDPower_motion.1D",
        ]
    other = jobs(root, bids_filter_file=filter_file(tmp_path, reg="aCompCor"))
    assert ["reg-aCompCor" in job.run.bold.name for job in other] == [True] * 2
    undenoised = jobs(root, bids_filter_file=filter_file(tmp_path, desc="head"))
    assert [steps(job) for job in undenoised] == [(8, 0.08, "none")] * 2


def test_xcpds_real_names_give_each_run_once_with_its_motion_and_outliers(real_data, tmp_path):
    found = jobs(real_tree(real_data, tmp_path / "xcp_d", "xcp_d.txt"))
    assert [steps(job) for job in found] == [(0, 0, "none")] * 2
    assert [path.name.split("_")[-1] for path in found[0].run.files] == ["bold.nii.gz", "motion.tsv", "outliers.tsv"]


@pytest.mark.parametrize(
    ("pipeline", "endings", "sidecar", "expected"),
    [
        ("tedana", ["desc-denoised_bold"], {}, (8, 0.08, "none")),
        ("fMRIPrep", ["desc-denoised_bold", "desc-optcom_bold", "desc-optcomRejected_bold"], {}, (8, 0.08, "none")),
        ("xcp_d", ["desc-denoised_bold"], {}, (8, 0, "none")),
        ("xcp_d", ["desc-denoised_bold"], {"SoftwareFilters": None}, (8, 0.08, "none")),
        ("sttk-import", ["desc-denoised_bold"], {}, (8, 0, "none")),
        ("sttk-import", ["desc-smoothed_bold"], {}, (0, 0.08, "none")),
        (None, ["desc-smoothAROMAnonaggr_bold"], {}, (0, 0.08, "none")),
        (None, ["reg-Off_desc-preproc_bold"], {}, (8, 0.08, "none")),
        ("C-PAC", ["desc-preproc_bold"], {"CpacProvenance": [["bold:nuisance_regression_native"]]}, (8, 0, "none")),
        ("own", ["desc-preproc_bold"], {"SoftwareFilters": {"Anti-aliasing filter": {}}}, (8, 0.08, "none")),
        ("own", ["desc-preproc_bold"], {"FWHM": 6}, (0, 0.08, "none")),
    ],
)
def test_what_was_done_follows_from_the_pipeline(tmp_path, pipeline, endings, sidecar, expected):
    tree(tmp_path, [f"{SPACE}_{ending}.nii.gz" for ending in endings], ["01"], pipeline)
    (tmp_path / "task-rest_bold.json").write_text(json.dumps(sidecar))
    (job,) = jobs(tmp_path)
    assert endings[0] in job.run.bold.name and steps(job) == expected


def test_tedanas_own_table_is_not_taken_for_confounds(tmp_path):
    tree(tmp_path, [f"{SPACE}_desc-denoised_bold.nii.gz", "desc-confounds_timeseries.tsv"], ["01"], "tedana")
    assert steps(jobs(tmp_path)[0]) == (8, 0.08, "basic")
    next(tmp_path.rglob("*.tsv")).write_text("rmse_mean\n" + "1\n" * LENGTH)
    assert jobs(tmp_path)[0].run.confounds is None


def write_table(root, ending, columns):
    path = root / f"sub-01/func/sub-01_task-rest_{ending}"
    pd.DataFrame(columns).to_csv(path, sep="\t", index=False)


def read_tables(job):
    return read_run_tables(Image(job.run.bold), job.run.confounds, job.cleaning)


@pytest.mark.parametrize("column_suffix", ["", "_hash-0f306a2f+0ef9c88a"])
@pytest.mark.parametrize("is_interpolated", [True, False])
def test_xcpds_denoising_column_decides(tmp_path, column_suffix, is_interpolated):
    censored = MOVED | np.roll(MOVED, 1)
    bold = tmp_path / f"sub-01/func/sub-01_task-rest_{SPACE}_desc-denoised_bold.nii.gz"
    write(bold, LENGTH if is_interpolated else LENGTH - 20)
    outliers = {"framewise_displacement": MOVED, "censor_between": censored & ~MOVED, "denoising": censored}
    write_table(tmp_path, "outliers.tsv", pd.DataFrame(outliers).astype(int).add_suffix(column_suffix))
    write_table(tmp_path, "motion.tsv", {f"framewise_displacement{column_suffix}": [0.25] * LENGTH})
    (job,) = jobs(tmp_path)
    timeline = Timeline.of(Image(bold).length, 3, job.cleaning, read_tables(job))
    assert (job.length, timeline.mean_fd) == (LENGTH, 0.25)
    np.testing.assert_array_equal(timeline.usable, ~censored)


def test_a_run_with_two_hashes_counts_once(tmp_path):
    endings = [f"{SPACE}_desc-denoised_bold.nii.gz", "motion.tsv", "outliers.tsv"]
    root = tree(tmp_path / "bids", [f"hash-a+{name}_{ending}" for name in "bc" for ending in endings], ["01"])
    for options, expected in (({}, "a+b"), ({"bids_filter_file": filter_file(tmp_path, hash="a+c")}, "a+c")):
        (job,) = jobs(root, **options)
        assert [f"hash-{expected}" in path.name for path in job.run.files] == [True] * 3


def test_xcpds_smoothed_image_has_the_repetition_time_of_its_sibling(tmp_path):
    prefix = tmp_path / f"sub-01/func/sub-01_task-rest_{SPACE}"
    write(Path(f"{prefix}_desc-denoisedSmoothed_bold.nii.gz"), t_r=1)
    edit_json(Path(f"{prefix}_desc-denoisedSmoothed_bold.json"), FWHM=6)
    edit_json(Path(f"{prefix}_desc-denoised_bold.json"), RepetitionTime=1)
    (job,) = jobs(tmp_path)
    assert job.t_r == Image(job.run.bold).repetition_time() == 1


@pytest.mark.parametrize(("has_confounds", "has_censoring"), [(True, True), (True, False), (False, True)])
def test_tedanas_dummy_scans_and_censored_volumes(tmp_path, has_confounds, has_censoring):
    tree(tmp_path, [f"{SPACE}_desc-denoised_bold.nii.gz"], ["01"], "tedana")
    indices = np.arange(LENGTH + 4)
    confounds = dict.fromkeys(SIGNALS, indices) | {"framewise_displacement": np.where(indices == 50, 2, 0.1)}
    confounds["non_steady_state_outlier00"] = (indices == 0).astype(int)
    if has_confounds:
        write_table(tmp_path, "desc-confounds_timeseries.tsv", confounds)
    if has_censoring:
        censoring = {"original_volume_index": indices[4:], "sample_mask": (indices[4:] != 20).astype(int)}
        write_table(tmp_path, "desc-censoring_timeseries.tsv", censoring)
    (job,) = jobs(tmp_path)
    table = read_tables(job)
    assert (job.length, table.dummies, len(job.run.files)) == (LENGTH, 0, 1 + has_confounds + has_censoring)
    assert np.flatnonzero(table.censored).tolist() == [16] * has_censoring + [46] * has_confounds
    if has_confounds:
        np.testing.assert_array_equal(table.regressors["csf"], indices[4:])
        write(job.run.bold, LENGTH if has_censoring else LENGTH - 40)
        write_table(tmp_path, "desc-confounds_timeseries.tsv", pd.DataFrame(confounds)[1:])
        with pytest.raises(InputError, match=r"103 rows.*dummy scans"):
            jobs(tmp_path)


def test_tedanas_tables_do_not_apply_to_fmripreps_image(tmp_path):
    tree(tmp_path, [f"{SPACE}_desc-preproc_bold.nii.gz", "desc-confounds_timeseries.tsv"], ["01"], "fMRIPrep")
    write_table(tmp_path, "desc-censoring_timeseries.tsv", {"sample_mask": (~MOVED).astype(int)})
    (job,) = jobs(tmp_path)
    assert not read_tables(job).censored.any()
    write(job.run.bold, LENGTH - 4)
    with pytest.raises(InputError, match="100 rows"):
        jobs(tmp_path)


def test_both_spellings_of_a_cohort_are_one_space(tmp_path):
    root = tmp_path / "bids"
    for person, space in (
        ("01", "MNIPediatricAsym+5"),
        ("02", "MNIPediatricAsym_cohort-5"),
        ("03", "MNIPediatricAsym+4"),
    ):
        tree(root, [f"space-{space}_desc-preproc_bold.nii.gz"], [person])
    for space in (None, "MNIPediatricAsym", "MNIPediatricAsym+5", "MNIPediatricAsym:cohort-5"):
        assert [job.run.participant for job in jobs(root, space=space)] == ["sub-01", "sub-02"]
    for filters in ({"space": "MNIPediatricAsym+5"}, {"space": "MNIPediatricAsym", "cohort": 5}):
        assert len(jobs(root, bids_filter_file=filter_file(tmp_path, **filters))) == 2


@pytest.mark.parametrize(("voxel_size", "expected"), [(3, "2"), (1, "3"), (5, "native")])
def test_the_headers_decide_between_resolutions(tmp_path, voxel_size, expected):
    for label, size in (("2", 2), ("3", 0.5), ("native", 4.5)):
        write(tmp_path / f"sub-01/func/sub-01_task-rest_{SPACE}_res-{label}_desc-preproc_bold.nii.gz", voxel_size=size)
    (job,) = jobs(tmp_path, voxel_size=voxel_size)
    assert f"_res-{expected}_" in job.run.bold.name


def test_motion_is_not_regressed_out_after_ica_aroma(tmp_path):
    tree(tmp_path, [f"{SPACE}_desc-smoothAROMAnonaggr_bold.nii.gz", "desc-confounds_timeseries.tsv"], ["01"])
    assert list(read_tables(*jobs(tmp_path)).regressors) == ["csf", "white_matter"]


@pytest.mark.parametrize("desc", ["unsmoothed", "denoised", "cleaned"])
def test_an_unknown_pipelines_word_is_asked_about(tmp_path, desc):
    root = tree(tmp_path / "bids", [f"{SPACE}_desc-{desc}_bold.nii.gz"])
    assert_refused(dry_run(root), 64, f"desc-{desc}", "--input-type")
    assert dry_run(root, "--input-type", "preprocessed").status == 0
    assert steps(jobs(root, input_type="smoothed")[0]) == (0, 0.08, "none")


def test_fmriprep_1_0_is_read(tmp_path):
    endings = [f"bold_{SPACE}_preproc.nii.gz", f"bold_{SPACE}_brainmask.nii.gz", "bold_confounds.tsv"]
    tree(tmp_path, [*endings, f"bold_{SPACE}_variant-smoothAROMAnonaggr_preproc.nii.gz", "T1w_preproc.nii.gz"], ["01"])
    (job,) = jobs(tmp_path)
    assert [path.name for path in job.run.files] == [f"sub-01_task-rest_{ending}" for ending in endings]
    assert (job.stem, steps(job)) == (f"sub-01_task-rest_{SPACE}", (8, 0.08, "basic"))


@pytest.mark.parametrize(
    ("pipeline", "desc", "name", "length", "count"),
    [
        ("xcp_d", "denoised", "", 90, 2),
        ("own", "preproc", "", 2 * LENGTH, 2),
        ("own", "preproc", "run-all_", 2 * LENGTH, 2),
        ("own", "preproc", "", LENGTH, 3),
    ],
)
def test_a_concatenation_is_not_counted_beside_its_runs(tmp_path, pipeline, desc, name, length, count):
    ending = f"{SPACE}_desc-{desc}_bold.nii.gz"
    tree(tmp_path, [f"dir-AP_run-1_{ending}", f"dir-PA_run-2_{ending}"], ["01"], pipeline)
    write(tmp_path / f"sub-01/func/sub-01_task-rest_{name}{ending}", length)
    assert [job.length for job in jobs(tmp_path)] == [LENGTH] * count


def test_one_reconstruction_is_used_where_runs_have_several(tmp_path):
    ending = f"{SPACE}_desc-preproc_bold.nii.gz"
    tree(tmp_path, [f"rec-moco_{ending}", f"rec-plain_{ending}"])
    tree(tmp_path, [f"rec-plain_{ending}"], ["03"])
    tree(tmp_path, [ending], ["04"])
    assert [job.run.bold.name.split("_")[2] for job in jobs(tmp_path)] == ["rec-plain"] * 3 + [SPACE]


@pytest.mark.parametrize("parent", ["motion", "sub-99", "ses-2", "task-nback", "x_run-7_space-T1w", "derivatives"])
def test_no_folder_above_the_dataset_matters(tmp_path, parent):
    endings = [f"{SPACE}_desc-preproc_bold.nii.gz", f"{SPACE}_desc-brain_mask.nii.gz", "desc-confounds_timeseries.tsv"]
    root = tree(tmp_path / parent / "bids", endings, ["01"])
    filters = filter_file(tmp_path, datatype="func", subject="01", task="rest", session=None, run=None, space="*")
    (job,) = jobs(root, bids_filter_file=filters)
    assert [path.name for path in job.run.files] == [f"sub-01_task-rest_{ending}" for ending in endings]


def test_two_roots_of_one_name_keep_their_own_sources(template_dataset, tmp_path):
    roots = [tmp_path / site / "fmriprep" for site in "ab"]
    for root, person in zip(roots, ("sub-01", "sub-02"), strict=True):
        shutil.copytree(template_dataset / person, root / person)
    succeeds(roots[0], tmp_path / "out", "participant", "--add-dataset", roots[1])
    links = read_json(tmp_path / "out/dataset_description.json")["DatasetLinks"]
    sources = [source for path in tmp_path.glob("out/*/func/*_qc.json") for source in read_json(path)["Sources"]]
    assert len(sources) == 4
    for _, name, path in (source.split(":") for source in sources):
        assert Path(links[name].removeprefix("file://"), path).exists()


def test_a_filter_file_mixes_tasks_only_if_it_names_them(tmp_path):
    root = tree(tmp_path / "bids", [f"run-01_{SPACE}_desc-preproc_bold.nii.gz"], ["01"])
    write(root / f"sub-01/func/sub-01_task-nback_run-01_{SPACE}_desc-preproc_bold.nii.gz")
    assert_refused(dry_run(root, "--bids-filter-file", filter_file(tmp_path, run=1)), 64, "--task-id")
    assert len(jobs(root, bids_filter_file=filter_file(tmp_path, run="1", task=["rest", "nback"]))) == 2


def test_runs_that_would_be_cleaned_differently_are_refused(tmp_path):
    root = tree(tmp_path / "bids", [f"{SPACE}_desc-denoised_bold.nii.gz"], pipeline="xcp_d")
    for person, edge in (("01", 0.08), ("02", 0.1)):
        filters = {"Bandpass filter": {"Low-pass cutoff (Hz)": edge}}
        edit_json(root / f"sub-{person}/sub-{person}_bold.json", SoftwareFilters=filters)
    assert_refused(dry_run(root, "--skip-failed"), 65, "not be cleaned alike", "(Hz) 0.08", "(Hz) 0.1", "sub-02")
    assert dry_run(root, "--input-type", "filtered").status == 0

    tedana = tree(tmp_path / "tedana", [f"{SPACE}_desc-denoised_bold.nii.gz"], ["03"], "tedana")
    assert_refused(dry_run(root, "--add-dataset", tedana), 65, "unsmoothed and unfiltered: sub-03")
    plain = tree(tmp_path / "plain", [f"{SPACE}_desc-preproc_bold.nii.gz"], ["04"])
    assert_refused(dry_run(root, "--add-dataset", plain), 64, "not all processed alike", "sub-04")
    raw = tree(tmp_path / "raw", ["bold.nii.gz"], ["05"])
    assert_refused(dry_run(plain, "--add-dataset", raw), 64, raw, "process all alike")


def test_runs_with_motion_alone_are_not_mixed_with_denoised_ones(tmp_path):
    root = tree(tmp_path / "bids", [f"{SPACE}_desc-preproc_bold.nii.gz", "desc-confounds_timeseries.tsv"], ["01"])
    tree(root, [f"{SPACE}_desc-preproc_bold.nii.gz", "desc-FDPower_motion.1D"], ["02"])
    assert_refused(dry_run(root), 65, "sub-02", "--denoise-strategy none")


def test_masks_are_used_for_all_runs_or_for_none(tmp_path):
    root = tree(tmp_path / "bids", [f"{SPACE}_desc-preproc_bold.nii.gz", f"{SPACE}_desc-brain_mask.nii.gz"])
    next(root.glob("sub-02/func/*mask*")).unlink()
    assert_refused(dry_run(root), 65, "sub-02", "--ignore masks")
    assert [job.run.mask for job in jobs(root, ignore=("masks",))] == [None, None]


def test_every_unusable_companion_is_named_before_any_work(tmp_path):
    endings = [f"{SPACE}_desc-{name}" for name in ("preproc_bold.nii.gz", "preproc_bold.json", "brain_mask.nii.gz")]
    root = tree(tmp_path / "bids", [*endings, "desc-confounds_timeseries.tsv"], "1234567")
    patterns = ["*mask*", "*.tsv", "*.json", "*mask*", "*.tsv", "*.tsv", "*.json"]
    paths = [next(root.glob(f"sub-{number}/func/{pattern}")) for number, pattern in enumerate(patterns, 1)]
    for path in paths[:3]:
        path.unlink()
        path.symlink_to("not/fetched")
    paths[3].write_bytes(paths[3].read_bytes()[:-12])
    for path, column in ((paths[4], "csf"), (paths[5], "framewise_displacement")):
        pd.read_csv(path, sep="\t").assign(**{column: "n/a"}).to_csv(path, sep="\t", index=False)
    paths[6].write_text("{")
    for more in ([], ["--dry-run"]):
        call = sttk(root, tmp_path / "out", "participant", *more)
        assert_refused(call, 65, *paths, "datalad get", "values are missing in csf")
    assert not (tmp_path / "out").exists()


def test_volume_timing_is_refused_whatever_is_skipped(tmp_path):
    root = tree(tmp_path / "bids", ["bold.nii.gz"])
    edit_json(root / "dataset_description.json", Name="sparse", BIDSVersion="1.10.0")
    edit_json(root / "task-rest_bold.json", VolumeTiming=np.cumsum(2 + MOVED).tolist())
    for more in ([], ["--skip-bids-validation", "--skip-failed", "--low-pass", 0, "--high-pass", 0]):
        assert_refused(dry_run(root, *more), 65, "unevenly sampled")


def test_one_complaint_about_many_runs_is_said_once(tmp_path):
    root = tree(tmp_path / "bids", [f"{SPACE}_desc-preproc_bold.nii.gz"], range(40))
    edit_json(root / "task-rest_bold.json", RepetitionTime=2000)
    call = sttk(root, tmp_path / "out", "participant")
    assert_refused(call, 65, "40 in all", "37 more")
    assert call.err.count("not plausible") == 1
    listed = dry_run(root).out
    assert listed.count("not plausible") == 1 and all(f"sub-{number}" in listed for number in range(40))


def test_only_like_complaints_about_different_files_are_grouped():
    lengths = [f"{name}.tsv: it has {rows} rows" for name, rows in zip("abc", (7, 8, 90), strict=True)]
    assert grouped(lengths) == ["a.tsv: it has 7 rows. This holds for 3 in all; the others are b.tsv, c.tsv"]
    for unlike in ("t.tsv: row {} is empty", "sub-{0}: it is the same scan as sub-1{0}", "{0} and 1{0} are the same"):
        messages = [unlike.format(number) for number in range(5)]
        assert grouped(messages) == messages


def test_a_dry_run_shows_what_is_left_to_do(tmp_path):
    root = tree(tmp_path / "bids", [f"{SPACE}_desc-denoised_bold.nii.gz", "motion.tsv", "outliers.tsv"])
    lines = [" ".join(line.split()) for line in dry_run(root, "--smoothing", 5, "--fd-thresh", 0.3).out.splitlines()]
    assert {"Pipeline XCP-D", "Smoothing 5 mm", "Low-pass done already", "Denoising done already"} <= set(lines)
    assert "Censored volumes without signal, the pipeline's outliers, framewise displacement above 0.3 mm" in lines


@pytest.mark.parametrize(
    "text",
    ["[" * 10**6, '{"a":' * 300 + "1" + "}" * 300, " " * 20_000_001 + "{}"],
    ids=["endless", "deep", "huge"],
)
def test_json_past_a_limit_is_refused(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=r"a\.json: .* than the limit"):
        read_json(tmp_path / "a.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_with_one_symbol_is_read_as_it_was_saved(tmp_path, encoding):
    text = "id\tgroup\tcd4\nsub-01\tcontrol\t2\nsub-02\tpatient\t−1.5e1"
    (tmp_path / "a.tsv").write_text(text, encoding)
    assert read_text(tmp_path / "a.tsv") == text
