"""Raw input, against planted truth and a real localiser."""

import json
import re
import shutil

import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from helpers import assert_refused, bids_errors, edit_json, stamps, sttk, succeeds
from nibabel.affines import apply_affine, from_matvec
from nibabel.orientations import axcodes2ornt
from scipy import ndimage
from scipy.spatial.transform import Rotation
from scipy.stats import gamma

from sttk_nipype.interfaces import CorrectSliceTiming, EstimateMotion, PrepareBold
from sttk_nipype.preprocessing.normalisation import confounds_table
from sttk_nipype.preprocessing.programs import Workspace
from sttk_nipype.preprocessing.realignment import (
    MOTION_COLUMNS,
    correct_slice_timing,
    estimate_motion,
    motion_parameters,
    prepare,
)
from sttk_nipype.preprocessing.template import GRID, template
from sttk_nipype.scans.images import Image

MARKER = np.array([-39, -30, 30])


pytestmark = pytest.mark.usefixtures("niimath", "in_scratch_folder")


def rigid(shift, degrees):
    return from_matvec(Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift)


def write_raw(root, person, image, **sidecar):
    path = root / f"sub-{person}/func/sub-{person}_task-rest_bold.nii"
    path.parent.mkdir(parents=True)
    image.to_filename(path)
    edit_json(path.with_suffix(".json"), **{"RepetitionTime": 3, "TaskName": "rest"} | sidecar)
    edit_json(root / "dataset_description.json", Name="Raw", BIDSVersion="1.10.0")
    return path


def raw_head(slices=slice(None), pose=((25, -40, 30), (22, -8, 12))):
    """Return the template as a 4 mm run that lies askew, with a flickering spot on the left and two bright volumes."""
    affine = from_matvec(4 * np.eye(3), (-86, -118, -66))
    mapping = np.linalg.solve(GRID.affine, affine)
    brain = ndimage.affine_transform(1000 * template().epi, mapping, output_shape=(44, 52, 40), order=1)
    spot = np.linalg.norm(apply_affine(affine, np.moveaxis(np.indices(brain.shape), 0, -1)) - MARKER, axis=-1) < 9
    data = brain[..., None] * (1 + 0.05 * spot[..., None] * np.sin(np.arange(60) * 0.8))
    data[..., :2] *= 1.2
    data += np.random.default_rng(0).normal(20, 3, data.shape)
    return nb.Nifti1Image(data.astype(np.float32), rigid(*pose) @ affine).slicer[:, :, slices]


def write_distorted(root):
    """Write a run whose flickering spot a field has moved by 8 mm, which ends in noise scans, and its field map."""
    run = raw_head()
    data = run.get_fdata(dtype=np.float32)
    indices = np.indices(data.shape[:3])
    spot = (MARKER - (-86, -118, -66)) / 4
    shifts = 2 * np.exp(-np.sum((indices.T - spot).T ** 2, axis=0) / (2 * 6**2))
    sources = indices.astype(float)
    for _ in range(5):
        sources[1] = indices[1] - ndimage.map_coordinates(shifts, sources, order=1)
    volumes = [ndimage.map_coordinates(volume, sources, order=1) for volume in np.moveaxis(data, 3, 0)]
    volumes += list(np.random.default_rng(0).rayleigh(8, (3, *data.shape[:3])))
    distorted = nb.Nifti1Image(np.stack(volumes, -1).astype(np.float32), run.affine)
    write_raw(root, "map", distorted, PhaseEncodingDirection="j", TotalReadoutTime=0.04, B0FieldSource="b0")
    (root / "sub-map/fmap").mkdir()
    nb.Nifti1Image(shifts / 0.04, run.affine).to_filename(root / "sub-map/fmap/sub-map_fieldmap.nii")
    run.slicer[..., 9].to_filename(root / "sub-map/fmap/sub-map_magnitude.nii")
    edit_json(root / "sub-map/fmap/sub-map_fieldmap.json", Units="Hz", B0FieldIdentifier="b0")


@pytest.mark.parametrize("axes", ["RAS", "LPS"])
def test_known_motion_in_a_real_volume_is_recovered(real_data, axes):
    image = nb.as_closest_canonical(nb.load(next(real_data.glob("studyforrest/*/func/*.nii.gz"))).slicer[..., 5])
    volume, rng = image.get_fdata(), np.random.default_rng(0)
    affine = np.diag([*image.header.get_zooms(), 1.0])
    affine[:3, 3] = -apply_affine(affine, (np.array(volume.shape) - 1) / 2)
    truth = np.vstack([np.zeros((7, 6)), np.eye(6), rng.uniform(-1.5, 1.5, (4, 6))])
    moved = [
        ndimage.affine_transform(volume, np.linalg.solve(rigid(row[:3], row[3:]) @ affine, affine), mode="nearest")
        for row in truth
    ]
    nb.Nifti1Image(np.stack(moved, -1).astype(np.float32), affine).as_reoriented(axcodes2ornt(axes)).to_filename(
        "in.nii"
    )
    ready = PrepareBold(in_file="in.nii", t_r=2).run().outputs
    files = {"source_file": "in.nii", "in_file": ready.out_file, "reference_file": ready.reference_file}
    found = motion_parameters(EstimateMotion(**files).run().outputs.motion_file)
    np.testing.assert_allclose(np.c_[found[:, :3], np.degrees(found[:, 3:])], truth, atol=0.1)


@pytest.mark.parametrize(
    ("direction", "axes"), [("k", "RAS"), ("k-", "RAS"), ("k", "RAI"), ("j-", "LSP"), ("i", "IRA")]
)
def test_known_slice_delays_are_undone(direction, axes):
    def signal(times):
        return 1000 + 30 * np.sin(2 * np.pi * 0.047 * times)

    timing = np.argsort([*range(0, 14, 2), *range(1, 14, 2)]) / 7
    data = np.broadcast_to(signal(timing[:, None] + 2 * np.arange(80)), (14, 14, 14, 80))
    affine = np.eye(4)
    affine[:3, :3] = 4 * np.array([np.eye(3)[int(axis)] * sign for axis, sign in axcodes2ornt(axes)]).T
    nb.Nifti1Image(
        (np.moveaxis(data, 2, "ijk".index(direction[0])) + np.arange(14)[:, None, None, None]).astype(np.float32),
        affine,
    ).to_filename("in.nii")
    ready = PrepareBold(in_file="in.nii", t_r=2).run().outputs
    listed = timing[:: -1 if "-" in direction else 1].tolist()
    node = CorrectSliceTiming(
        source_file="in.nii", in_file=ready.out_file, t_r=2, slice_timing=listed, slice_encoding_direction=direction
    )
    outputs = node.run().outputs
    assert outputs.start_time == pytest.approx(13 / 14)
    error = nb.load(outputs.out_file).get_fdata() - signal(outputs.start_time + 2 * np.arange(80))
    assert np.ptp(error[..., 8:-8], axis=3).max() < 1  # Uncorrected, it is 17.


def test_volumes_without_signal_disturb_neither_the_reference_nor_slice_timing_nor_the_confounds(tmp_path):
    run = raw_head().slicer[4:24, 10:40, 14:30, :20]
    data = run.get_fdata(dtype=np.float32)
    noise = np.random.default_rng(0).rayleigh(8, (*data.shape[:3], 3)).astype(np.float32)
    times = np.linspace(0, 2.8, data.shape[2])
    results = []
    for name, voxels in {"plain": data, "padded": np.concatenate([data, noise], axis=3)}.items():
        workspace = Workspace(tmp_path / name, name)
        workspace.folder.mkdir()
        ready = prepare(Image(nb.Nifti1Image(voxels, run.affine)), None, workspace)
        motion = motion_parameters(estimate_motion(ready.bold, ready.reference, workspace))
        timed = workspace.get(correct_slice_timing(ready.bold, 2, times, 3, ready.dummies, ready.blank, workspace))
        results.append((ready.dummies, workspace.get(ready.reference), motion[:20], timed[..., :20]))
    assert ready.blank == [20, 21, 22]
    np.testing.assert_equal(*results)

    rng = np.random.default_rng(0)
    series = rng.normal(1000, 10, (*GRID.shape, 8)).astype(np.float32)
    motion = rng.normal(0, 0.01, (8, 6))
    kept = [1, 2, 3, 5, 6]
    expected = confounds_table(series[..., kept], template().brain, motion[kept], 0)
    series[..., [0, 4, 7]] = 0
    table = confounds_table(series, template().brain, motion, 0, [0, 4, 7])
    np.testing.assert_allclose(table.loc[kept[1:]], expected[1:])
    assert table.loc[[0, 4, 7], ["framewise_displacement", "dvars"]].isna().all(axis=None)
    assert table[["csf", *MOTION_COLUMNS]].notna().all(axis=None)
    assert table["dvars"].median() == pytest.approx(10 * np.sqrt(2), rel=0.03)


def test_a_t1w_that_looks_like_the_whole_brain_of_the_session_is_tried_first(tmp_path):
    root = tmp_path / "bids"
    write_raw(root, "01", raw_head().slicer[:12, :12, :12])
    (root / "sub-01/anat").mkdir()
    for name, slices in {"a": 10, "cspine": 40, "mprage": 40}.items():
        image = nb.Nifti1Image(np.zeros((slices, 40, 40), np.uint8), np.diag([5, 5, 5, 1]))
        image.to_filename(root / f"sub-01/anat/sub-01_acq-{name}_T1w.nii")
    call = succeeds(root, tmp_path / "out", "participant", "--dry-run")
    assert re.findall(r"acq-(\w+)_T1w", call.out) == ["mprage", "a", "cspine"]


def test_left_stays_left_from_a_start_far_off_and_a_failure_is_excluded_by_name(tmp_path):
    root, output = tmp_path / "bids", tmp_path / "out"
    for axes in ("RAS", "LAS", "SLP"):
        write_raw(
            root,
            axes,
            raw_head().as_reoriented(nb.orientations.ornt_transform(axcodes2ornt("RAS"), axcodes2ornt(axes))),
        )
    write_raw(root, "slab", raw_head(slice(8, 36)), SliceTiming=np.linspace(0, 2.8, 28).tolist())
    (root / "sub-SLP/anat").mkdir()
    raw_head().slicer[15:25, :, :, 0].to_filename(root / "sub-SLP/anat/sub-SLP_acq-cspine_T1w.nii")
    write_distorted(root)
    blobs = ndimage.gaussian_filter(np.random.default_rng(0).random((44, 52, 40)), 2)[..., None]
    write_raw(
        root,
        "noise",
        nb.Nifti1Image(
            ((blobs > 0.5) * 500 + np.random.default_rng(1).random((44, 52, 40, 60))).astype(np.float32),
            raw_head().affine,
        ),
    )
    call = succeeds(root, output, "participant", "--save-preprocessed", reports=True)
    assert re.search("sub-noise_task-rest.* is excluded: registration failed", call.err)
    assert not list(output.glob("sub-noise/*/*_factors.npz"))
    pages = {path.stem[4:]: path.read_text() for path in output.glob("sub-*.html")}
    assert "registration failed" in pages["noise"] and "The best registration that was found at" in pages["noise"]
    assert "No T1w registers" in call.err and "sub-SLP_acq-cspine_T1w.nii does not register" in pages["SLP"]
    assert "Done with sub-map_fieldmap.nii" in pages["map"] and "After distortion correction at" in pages["map"]
    assert not any(str(tmp_path) in page for page in pages.values())
    qualities = {path.name[4:7]: json.loads(path.read_text()) for path in output.glob("*/func/*_qc.json")}
    assert qualities["map"]["DistortionCorrected"] and not qualities["RAS"]["DistortionCorrected"]
    assert qualities["map"]["UsableVolumes"] == 60 - 2 and qualities["map"]["BlankVolumes"] == 3
    assert not qualities["SLP"]["ThroughT1w"]
    assert len(list(output.glob("*/func/*_alignment.npz"))) == 6
    assert len(list(output.glob("*/func/*_desc-confounds_timeseries.tsv"))) == 5

    runs = {path.name[4:7]: nb.load(path) for path in output.glob("*/func/*_desc-preproc_bold.nii.gz")}
    assert len(runs) == 5
    assert not runs["map"].get_fdata()[..., 60:].any()
    for image in (each.slicer[..., :60] for each in runs.values()):
        assert image.shape == (61, 73, 61, 60) and image.header.get_zooms() == (3, 3, 3, 3)
        response = (image.get_fdata()[..., 2:] - image.get_fdata()[..., 2:].mean(3, keepdims=True)) @ np.sin(
            np.arange(2, 60) * 0.8
        )
        centre = apply_affine(image.affine, ndimage.center_of_mass(response > response.max() / 2))
        assert np.linalg.norm(centre - MARKER) < 3
    np.testing.assert_array_equal(runs["LAS"].dataobj, runs["RAS"].dataobj)
    assert qualities["RAS"]["DroppedVolumes"] == 2
    sidecars = {path.name[4:7]: json.loads(path.read_text()) for path in output.glob("*/func/*preproc_bold.json")}
    assert sidecars["sla"]["StartTime"] == 1.4 and "StartTime" not in sidecars["RAS"]
    assert bids_errors(output) == []

    kept = stamps(output, "*_bold.nii.gz")
    succeeds(root, output, "participant", "--smoothing", 6, "--participant-label", "RAS")
    assert stamps(output, "*_bold.nii.gz") == kept


@pytest.mark.parametrize("timing", [[0, 1], list(range(0, 2000, 50))])
def test_slice_timing_of_the_wrong_length_or_in_milliseconds_is_refused(tmp_path, timing):
    path = write_raw(tmp_path / "bids", "01", raw_head(), SliceTiming=timing)
    assert_refused(sttk(tmp_path / "bids", tmp_path / "out", "participant"), 65, path, "--ignore slicetiming")
    assert not (tmp_path / "out").exists()
    succeeds(tmp_path / "bids", tmp_path / "out", "participant", "--ignore", "slicetiming", "--dry-run")


def test_raw_input_is_validated_as_far_as_the_job_uses_it(tmp_path):
    path, call = (
        write_raw(tmp_path / "bids", "01", raw_head()),
        [tmp_path / "bids", tmp_path / "out", "participant", "--dry-run"],
    )
    (tmp_path / "bids/sub-01/notes.txt").touch()
    (tmp_path / "bids/task-other_bold.json").write_text("{")
    succeeds(*call)
    wrong = path.rename(path.with_name("sub-01_run-1_task-rest_bold.nii"))
    assert_refused(sttk(*call), 16, wrong, "--skip-bids-validation")
    succeeds(*call, "--skip-bids-validation")


def test_a_real_localiser_responds_in_occipital_cortex_by_both_routes(real_data, tmp_path):
    root, output = shutil.copytree(real_data / "studyforrest", tmp_path / "bids"), tmp_path / "out"
    for path in list(root.glob("sub-02/func/*")):
        (root / "sub-03/func").mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / "sub-03/func" / path.name.replace("02", "03"))
        shutil.copy(path, path.with_name(path.name.replace("oneback", "oneback_run-2")))
    empty = nb.Nifti1Image(np.zeros((40, 40, 40), np.uint8), np.diag([5, 5, 5, 1]))
    (root / "sub-02/anat/sub-02_T1w.nii.gz").rename(root / "sub-02/anat/sub-02_acq-b_T1w.nii.gz")
    empty.to_filename(root / "sub-02/anat/sub-02_acq-a_T1w.nii.gz")
    call = succeeds(root, output, "participant", "--save-preprocessed", "-v", reports=True)
    assert len(list(output.glob("*/anat/*_xfm.npz"))) == 1, call.err
    page = (output / "sub-02.html").read_text()
    assert "Done with sub-02_acq-b_T1w.nii.gz. sub-02_acq-a_T1w.nii.gz does not register" in page
    assert "The T1w on the template at" in page and "The run on the T1w at" in page

    events, times = pd.read_csv(next(root.glob("sub-03/func/*.tsv")), sep="\t"), np.arange(0, 312, 0.1)
    shown = ((times >= events[["onset"]].to_numpy()) & (times < events[["onset"]].to_numpy() + 1)).any(axis=0)
    model = np.convolve(shown, gamma.pdf(times[:320], 6) - gamma.pdf(times[:320], 16) / 6)[: len(times) : 20]
    model, maps, means = (model - model.mean()) / model.std(), [], []
    first, second, third = (
        nb.load(path).get_fdata(dtype=np.float32) for path in sorted(output.glob("*/func/*preproc_bold.nii.gz"))
    )
    np.testing.assert_array_equal(first, second)
    for data in (first, third):
        maps.append(data @ model / (156 * data.std(axis=3) + 1e-3))
        means.append(data.mean(axis=3))
        x, y, z = apply_affine(GRID.affine, np.unravel_index(maps[-1].argmax(), GRID.shape))
        assert maps[-1].max() > 0.8 and y < -60 and -25 < z < 30 and abs(x) < 50
    both = template().brain & (means[0] > 0) & (means[1] > 0)
    smooth = [ndimage.gaussian_filter(each, 1.1)[both] for each in maps]
    assert np.corrcoef(smooth)[0, 1] > 0.85

    table = pd.read_csv(next(output.glob("sub-03/func/*_desc-confounds_timeseries.tsv")), sep="\t")
    expected = table[MOTION_COLUMNS].diff().abs() @ [1, 1, 1, 50, 50, 50]
    np.testing.assert_allclose(table["framewise_displacement"], expected, atol=1e-6)
    assert 0.03 < expected.mean() < 0.3 and table["csf"].mean() > 1.2 * table["white_matter"].mean()
