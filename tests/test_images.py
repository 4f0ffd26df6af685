"""Images as they come, through the command."""

import gzip
import json
import resource
import shutil
import struct
import subprocess

import nibabel as nb
import numpy as np
import pytest
from helpers import (
    assert_refused,
    assert_same_predictions,
    bold_of,
    command_line,
    rewrite,
    stamps,
    sttk,
    succeeds,
    table,
)
from nibabel.orientations import axcodes2ornt

from sttk_nipype import InputError
from sttk_nipype.scans.images import Image


def test_every_form_of_image_in_one_cohort_gives_the_same(dataset, template_output, tmp_path):
    def resave(person, make, suffix=".nii.gz"):
        path = bold_of(dataset, person)
        make(nb.load(path), nb.load(path).get_fdata(dtype=np.float32)).to_filename(tmp_path / f"image{suffix}")
        path.unlink()
        (tmp_path / f"image{suffix}").rename(str(path).replace(".nii.gz", suffix))

    for person, t_r in (("01", 0), ("02", 1), ("03", 2000)):
        rewrite(bold_of(dataset, person), t_r=t_r)
    rewrite(bold_of(dataset, "04"), lambda data: 17 * data)
    rewrite(bold_of(dataset, "05"), lambda data: np.where(data == 0, np.nan, data))
    resave("06", lambda image, _: image.as_reoriented(axcodes2ornt("LAS")))
    resave("07", lambda image, _: image.as_reoriented(axcodes2ornt("PSR")))
    resave("08", lambda image, data: nb.Nifti2Image(data, image.affine), ".nii")
    resave("09", lambda image, data: nb.Nifti1Image(data, image.affine, image.header.as_byteswapped(">")))
    resave("10", lambda image, data: nb.Nifti1Image(data, image.affine, dtype=np.int32))
    shift = nb.affines.from_matvec(np.eye(3), [-2] * 3)
    resave("11", lambda image, data: nb.Nifti1Image(np.pad(data, [(2, 1)] * 3 + [(0, 0)]), image.affine @ shift))
    succeeds(dataset, tmp_path / "new", "group")
    assert_same_predictions(tmp_path / "new", template_output, 0.02)
    assert {json.loads(path.read_text())["RepetitionTime"] for path in tmp_path.glob("new/*/func/*.json")} == {2}


def test_each_bad_run_fails_by_name_and_the_others_finish(dataset, tmp_path):
    paths = [bold_of(dataset, f"{number:02}") for number in range(1, 6)]
    paths[0].write_bytes(gzip.decompress(paths[0].read_bytes()))
    paths[1].write_bytes(paths[1].read_bytes()[:-3000])
    rewrite(paths[2], lambda data: data[..., 0])
    rewrite(paths[3], np.zeros_like)
    rewrite(paths[4], lambda data: data[..., :20])
    options = [dataset, tmp_path / "new", "group", "--folds", 3]
    assert_refused(sttk(*options), 65, *paths, "5 of 12 runs failed", "--skip-failed")
    assert len(stamps(tmp_path / "new", "*_factors.npz")) == 7
    assert sttk(dataset, tmp_path / "stopped", "participant", "--stop-on-first-crash").status == 65
    assert not stamps(tmp_path / "stopped", "*_factors.npz")
    succeeds(*options, "--skip-failed")
    assert table(tmp_path / "new", "cohort")["status"].tolist() == ["excluded"] * 5 + ["included"] * 7


def test_a_run_shorter_than_n_fails_by_name(dataset, tmp_path):
    short = [path for path in dataset.rglob("*_bold.nii.gz") if nb.load(path).shape[3] == 70]
    assert_refused(sttk(dataset, tmp_path / "new", "participant", "--timepoints", 75), 65, *short, "fewer than the 75")


def test_nan_inside_the_brain_is_counted(dataset, output):
    def spoil(data):
        data[9, 10:13, 9, 40] = np.nan
        return data

    rewrite(bold_of(dataset, "01"), spoil)
    succeeds(dataset, output, "group")
    assert json.loads(next(output.glob("sub-01/func/*_qc.json")).read_text())["NonFiniteVoxels"] == 3
    assert table(output, "predictions")["score"].notna().all()


def test_no_repetition_time_is_assumed(dataset, tmp_path):
    (dataset / "task-rest_bold.json").unlink()
    rewrite(bold_of(dataset, "01"), t_r=1)
    assert_refused(sttk(dataset, tmp_path / "new", "participant"), 65, bold_of(dataset, "01"), "time is unknown")


def test_a_low_pass_above_nyquist_is_left_out_and_reported(dataset, tmp_path):
    (dataset / "task-rest_bold.json").write_text('{"RepetitionTime": 7}')
    assert "Nyquist" in succeeds(dataset, tmp_path / "a", "group").out
    succeeds(dataset, tmp_path / "b", "group", "--low-pass", 0)
    assert_same_predictions(tmp_path / "a", tmp_path / "b")


def test_one_scan_under_two_ids_is_refused(dataset, output):
    for path in dataset.glob("sub-01/func/*"):
        shutil.copy(path, dataset / "sub-08/func" / path.name.replace("sub-01", "sub-08"))
    rewrite(bold_of(dataset, "08"), lambda data: 2 * data)
    assert_refused(sttk(dataset, output, "group"), 65, bold_of(dataset, "01"), bold_of(dataset, "08"), "same scan")


@pytest.mark.parametrize("shape", [(30000, 30000, 30000, 100), (400, 400, 400, 4000)])
def test_a_header_past_the_limit_is_refused_under_a_cap_on_memory_and_time(dataset, output, shape):
    header = nb.load(bold_of(dataset, "01")).header
    header.set_data_shape(shape)
    bold_of(dataset, "01").write_bytes(gzip.compress(header.binaryblock + bytes(4)))

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    done = subprocess.run(command_line(dataset, output, "participant"), preexec_fn=cap, capture_output=True, text=True)
    assert done.returncode == 65 and "past the limit" in done.stderr


VOXELS = np.arange(240, dtype="i2").reshape(3, 4, 5, 4)


def write_with_offset(path, offset, image_class=nb.Nifti1Image, extensions=b""):
    content = image_class(VOXELS, np.eye(4)).to_bytes()
    size = image_class.header_class.sizeof_hdr
    header = image_class.header_class(content[:size])
    header["vox_offset"] = offset
    content = header.binaryblock + struct.pack("<i", bool(extensions)) + extensions + content[size + 4 :]
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


@pytest.mark.parametrize("name", ["run.nii", "run.nii.gz"])
@pytest.mark.parametrize("image_class", [nb.Nifti1Image, nb.Nifti2Image])
@pytest.mark.parametrize("offset", [0, 348])
def test_a_low_vox_offset_means_the_end_of_the_header(tmp_path, name, image_class, offset):
    path = write_with_offset(tmp_path / name, offset, image_class)
    for source in [path, nb.load(path)] if offset == 0 else [path]:
        np.testing.assert_array_equal(*Image(source).chunks(), VOXELS)


@pytest.mark.parametrize(
    ("offset", "extensions", "message"),
    [
        *((offset, b"", "vox_offset") for offset in (2**33, 1e30, np.inf, np.nan)),
        (2 * 10**9, struct.pack("<ii", 2 * 10**9 - 352, 6), "limit of 64 MB"),
        (368, struct.pack("<ii8x", 2 * 10**9, 6), "extension of 2000000000 bytes"),
        (352 + 16 * 20_000, struct.pack("<ii8x", 16, 6) * 20_000, "limit of 10,000 extensions"),
        (0, struct.pack("<ii8x", 16, 6), "no room"),
        (10**7, b"", "ends before"),
    ],
    ids=lambda value: len(value) if isinstance(value, bytes) else None,
)
def test_a_wrong_offset_or_extension_is_refused_from_the_header(tmp_path, offset, extensions, message):
    with pytest.raises(InputError, match=rf"run\.nii\.gz: .*{message}"):
        Image(write_with_offset(tmp_path / "run.nii.gz", offset, extensions=extensions))
