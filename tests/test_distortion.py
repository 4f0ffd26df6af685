"""Field maps: which one is taken, and whether planted and real distortions are undone."""

import itertools
import json

import nibabel as nb
import numpy as np
import pytest
from helpers import assert_refused, edit_json, sttk, succeeds
from nibabel.affines import apply_affine, from_matvec
from nibabel.orientations import axcodes2ornt, ornt_transform
from scipy import ndimage

from bids_app.inputs.auxiliary import find_auxiliary
from bids_app.reports.participant.steps import doubts
from sttk_nipype.errors import InputError
from sttk_nipype.formats.registrations import save_registration
from sttk_nipype.interfaces import EstimateDistortion, PrepareBold, ResampleBold
from sttk_nipype.numerics.grids import Grid
from sttk_nipype.preprocessing.acquisition import parse_phase_encoding
from sttk_nipype.preprocessing.distortion import unwrap_field
from sttk_nipype.preprocessing.fieldmaps import load_phase
from sttk_nipype.preprocessing.programs import Volume, Workspace
from sttk_nipype.preprocessing.quality import Alignment
from sttk_nipype.preprocessing.registration import Registration
from sttk_nipype.preprocessing.template import GRID, template
from sttk_nipype.scans.images import Image

pytestmark = pytest.mark.usefixtures("niimath", "in_scratch_folder")
SHAPE = (36, 42, 34)
AFFINE = from_matvec(5 * np.eye(3), (-88, -120, -72))
READOUT = 0.03
DIRECTIONS = ["i", "i-", "j", "j-", "k", "k-"]


def head(affine=AFFINE, shape=SHAPE):
    return ndimage.affine_transform(1000 * template().epi, np.linalg.solve(GRID.affine, affine), 0, shape, order=1)


def field(affine=AFFINE):
    """Return a field in Hz, with a bump of two voxels' shift in the left frontal lobe."""
    points = apply_affine(affine, np.moveaxis(np.indices(SHAPE), 0, -1))
    return 70 * np.exp(-np.sum((points - (-20, 25, 15)) ** 2, axis=-1) / (2 * 25**2))


def stored_as(voxels, axes, affine=AFFINE):
    image = nb.Nifti1Image(np.asarray(voxels, np.float32), affine)
    return image.as_reoriented(ornt_transform(axcodes2ornt("RAS"), axcodes2ornt(axes)))


def as_scanned(voxels, hertz, direction):
    """Move the signal of each line of a file's array as the scanner does, and keep its sum."""
    axis = "ijk".index(direction[0])
    lines = np.moveaxis(voxels, axis, -1)
    shifts = np.moveaxis(hertz, axis, -1) * READOUT * (-1 if "-" in direction else 1)
    places = np.arange(lines.shape[-1])
    scanned = np.empty_like(lines)
    for line in np.ndindex(lines.shape[:2]):
        sources = np.interp(places, places + shifts[line], places)
        scanned[line] = ndimage.map_coordinates(lines[line], [sources]) * np.gradient(sources)
    return np.moveaxis(scanned, -1, axis)


def test_a_phase_encoding_direction_points_the_same_way_in_the_head_in_all_48_axis_orders():
    for letters in itertools.product("RL", "AP", "SI"):
        for axes, direction in itertools.product(itertools.permutations(letters), DIRECTIONS):
            image = stored_as(np.zeros((2, 3, 4, 2)), axes)
            axis, sign = parse_phase_encoding(Image(image), direction)
            step = image.affine[:3, "ijk".index(direction[0])] * (-1 if "-" in direction else 1)
            np.testing.assert_array_equal(step, 5 * sign * np.eye(3)[axis])


@pytest.mark.parametrize(
    ("direction", "axes", "kind"),
    [
        ("i", "LAS", "Hz"),
        ("i-", "PIR", "phase"),
        ("j", "ARI", "rad/s"),
        ("j-", "LPS", "phase"),
        ("k", "RAS", "T"),
        ("k-", "ALS", "Hz"),
    ],
)
def test_a_planted_distortion_is_undone_in_the_one_resampling(direction, axes, kind):
    true = stored_as(head(), axes)
    scanned = as_scanned(true.get_fdata(), stored_as(field(), axes).get_fdata(), direction)
    nb.Nifti1Image(np.stack([scanned, 1.001 * scanned], -1).astype(np.float32), true.affine).to_filename("bold.nii")
    # The field map is stored in another order, and the head lay elsewhere when it was taken.
    moved = from_matvec(np.eye(3), (3, -4, 2)) @ AFFINE
    stored_as(head(), "LAS", moved).to_filename("magnitude.nii")
    if kind == "phase":
        stored_as(np.angle(np.exp(2j * np.pi * field() * 0.01)) * 4096 / np.pi, "LAS", moved).to_filename("map.nii")
    else:
        per_hertz = {"Hz": 1, "rad/s": 6.2832, "T": 2.3487e-8}[kind]
        stored_as((field() + 30) * per_hertz, "LAS", moved).to_filename("map.nii")
    ready = PrepareBold(in_file="bold.nii", t_r=2).run().outputs
    node = EstimateDistortion(source_file="bold.nii", reference_file=ready.reference_file)
    node.inputs.trait_set(
        magnitude_file="magnitude.nii", phase_encoding_direction=direction, total_readout_time=READOUT
    )
    node.inputs.trait_set(fieldmap_file="map.nii")
    node.inputs.trait_set(**{"echo_time_difference": 0.01} if kind == "phase" else {"fieldmap_units": kind})
    found = node.run().outputs

    reference = Volume(head(), Grid.of(SHAPE, AFFINE))
    save_registration("xfm.npz", Registration(reference, np.eye(4), Alignment(1, 1, (1,)), np.zeros((*GRID.shape, 3))))
    np.savetxt("still.1D", np.zeros((2, 6)))
    files = {"source_file": "bold.nii", "in_file": ready.out_file, "motion_file": "still.1D"}
    shifts = {"shifts_file": found.shifts_file, "shift_axis": found.shift_axis}
    result = ResampleBold(**files, **shifts, transform_file="xfm.npz", t_r=2).run().outputs

    def on_template(voxels, affine):
        return ndimage.affine_transform(voxels, np.linalg.solve(affine, GRID.affine), output_shape=GRID.shape)

    truth = on_template(head(), AFFINE)
    bump = template().brain & (on_template(field(), AFFINE) > 30)
    before = (on_template(scanned, true.affine) - truth)[bump].std()
    after = (nb.load(result.out_file).get_fdata()[..., 0] - truth)[bump].std()
    assert after < 0.3 * before
    assert found.quality["MagnitudeMatchAfter"] > found.quality["MagnitudeMatchBefore"]


@pytest.mark.parametrize(("period", "zero"), [(2, 0), (2 * np.pi, 0), (8192, 0), (4096, 2048)])
@pytest.mark.parametrize("is_masked", [False, True])
def test_a_phase_difference_gives_the_same_field_in_any_unit(tmp_path, period, zero, is_masked):
    phase = np.angle(np.exp(2j * np.pi * field() * 0.01)) * period / (2 * np.pi) + zero
    noise = np.random.default_rng(0).uniform(-period / 2, period / 2, SHAPE) + zero
    stored = Image(stored_as(np.where(head() > 0, phase, 0 if is_masked else noise), "RAS"), dimensions=3)
    found = unwrap_field(load_phase(stored, 0.01), Volume(head(), stored.grid), 0.01, Workspace(tmp_path, "run"))
    assert np.ptp((found.voxels - field())[ndimage.binary_erosion(head() > 500)]) < 1


def build_distortion_node(phase, **inputs):
    for name, voxels in {"bold": np.stack([head()] * 2, -1), "head": head(), "phase": phase}.items():
        stored_as(voxels, "RAS").to_filename(f"{name}.nii")
    files = {"reference_file": "head.nii", "magnitude_file": "head.nii", "fieldmap_file": "phase.nii"}
    return EstimateDistortion(source_file="bold.nii", **files, **inputs)


def test_the_node_takes_units_derives_the_readout_time_and_continues_the_field_past_a_mask():
    hertz = field() + 100
    is_measured = ndimage.binary_erosion(head() > 300, iterations=3)
    metadata = {"PhaseEncodingDirection": "j", "EchoSpacing": 0.0005, "ParallelReductionFactorInPlane": 2}
    node = build_distortion_node(
        is_measured * 2 * np.pi * hertz * 0.0008, echo_time_difference=0.0008, fieldmap_units="rad", metadata=metadata
    )
    shifts = nb.load(node.run().outputs.shifts_file).get_fdata()
    expected = (hertz - np.median(hertz[is_measured])) * 0.01  # 21 echoes, 0.5 ms apart.
    np.testing.assert_allclose(shifts[is_measured], expected[is_measured], atol=0.12)
    assert expected.max() > 0.6 and shifts.min() > -0.1  # The mask's zeros would give a shift of -1.


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"echo_time_difference": -0.00246}, r"phase\.nii: EchoTime2 minus EchoTime1 must be"),
        ({"echo_time_difference": 2.46}, r"phase\.nii: EchoTime2 minus EchoTime1 must be"),
        ({"echo_time_difference": 0.00246, "total_readout_time": -READOUT}, "TotalReadoutTime in seconds"),
        ({"fieldmap_units": "rad"}, "give echo_time_difference"),
    ],
)
def test_the_node_refuses_what_the_app_refuses(inputs, message):
    node = build_distortion_node(field(), phase_encoding_direction="j", **{"total_readout_time": READOUT} | inputs)
    with pytest.raises(InputError, match=message):
        node.run()


@pytest.mark.parametrize(("direction", "better"), [("j-", True), ("j", False)])
def test_a_real_run_matches_its_magnitude_image_better_and_worse_with_the_sign_reversed(real_data, direction, better):
    folder = real_data / "fieldmap/sub-01"
    bold = folder / "func/sub-01_task-rest_bold.nii.gz"
    node = EstimateDistortion(
        source_file=bold, reference_file=PrepareBold(in_file=bold, t_r=1).run().outputs.reference_file
    )
    node.inputs.trait_set(magnitude_file=folder / "fmap/sub-01_magnitude1.nii.gz", echo_time_difference=0.00246)
    node.inputs.trait_set(phase_encoding_direction=direction, total_readout_time=0.03402)
    node.inputs.trait_set(fieldmap_file=folder / "fmap/sub-01_phasediff.nii.gz")
    quality = node.run().outputs.quality
    gain = quality["MagnitudeMatchAfter"] - quality["MagnitudeMatchBefore"]
    assert gain > 0.03 if better else gain < -0.03
    assert bool(doubts(quality)) != better


def test_a_refinement_that_diverges_does_not_move_the_field(monkeypatch):
    matrices = iter([np.eye(4), from_matvec(np.eye(3), (10, 0, 0))])
    monkeypatch.setattr("sttk_nipype.preprocessing.distortion.refine_rigid", lambda *arguments: next(matrices))
    node = build_distortion_node(field(), fieldmap_units="Hz", phase_encoding_direction="j", total_readout_time=0.003)
    shifts = nb.load(node.run().outputs.shifts_file).get_fdata()
    assert np.corrcoef(shifts[head() > 500], field()[head() > 500])[0, 1] > 0.995


BOLD = "sub-01/ses-1/func/sub-01_ses-1_task-rest_bold"
ECHOES = {"EchoTime1": 0.005, "EchoTime2": 0.0075}
RELATIVE = {"IntendedFor": f"{BOLD.removeprefix('sub-01/')}.nii.gz"}


def write_dataset(root, maps, **sidecar):
    """Write a run, and for each of ``maps``, which holds sidecars by the ends of their names, a field map."""
    readout = {"PhaseEncodingDirection": "j-", "TotalReadoutTime": READOUT}
    files = {BOLD: {"RepetitionTime": 3, "TaskName": "rest"} | readout | sidecar}
    for name, content in maps.items():
        path = f"sub-01/{name[:5]}/fmap/sub-01_{name}"
        files[path] = content
        if name.endswith(("phasediff", "fieldmap")):
            files[path.replace("phasediff", "magnitude1").replace("fieldmap", "magnitude")] = {}
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shape = (12, 21, 12, 70) if path == BOLD else (12, 12, 12)
        nb.Nifti1Image(np.random.default_rng(0).integers(0, 256, shape, np.uint8), AFFINE).to_filename(
            root / f"{path}.nii"
        )
        edit_json(root / f"{path}.json", **content)
    edit_json(root / "dataset_description.json", Name="Raw", BIDSVersion="1.10.0")


def found_in(root, ignore=()):
    return find_auxiliary(
        root, root / f"{BOLD}.nii", [], lambda path: json.loads(path.with_suffix(".json").read_text()), ignore
    )


@pytest.mark.parametrize(
    ("maps", "sidecar", "expected"),
    [
        ({"ses-1_phasediff": ECHOES | RELATIVE}, {}, "ses-1_phasediff"),
        ({"ses-0_phasediff": ECHOES | {"IntendedFor": [f"bids::{BOLD}.nii"]}}, {}, "ses-0_phasediff"),
        ({"ses-1_dir-PA_epi": RELATIVE, "ses-1_fieldmap": {"Units": "Hz"} | RELATIVE}, {}, "ses-1_fieldmap"),
        (
            {
                "ses-0_phasediff": ECHOES | {"B0FieldIdentifier": "b"},
                "ses-1_run-1_phasediff": ECHOES | RELATIVE,
                "ses-1_run-2_phasediff": ECHOES | {"B0FieldIdentifier": ["a", "b"]},
            },
            {"B0FieldSource": "b"},
            "ses-1_run-2_phasediff",
        ),
    ],
)
def test_the_field_map_that_is_meant_for_a_run_is_taken(tmp_path, maps, sidecar, expected):
    write_dataset(tmp_path, maps, **sidecar)
    assert found_in(tmp_path).fieldmap.file.name == f"sub-01_{expected}.nii"
    assert found_in(tmp_path, ["fieldmaps"]).fieldmap is None


def test_the_readout_time_follows_from_the_echo_spacing(tmp_path):
    write_dataset(tmp_path, {"ses-1_phasediff": ECHOES | RELATIVE}, TotalReadoutTime=None, EffectiveEchoSpacing=0.0005)
    expected = {"phase_encoding_direction": "j-", "total_readout_time": 0.01, "echo_time_difference": 0.0025}
    assert found_in(tmp_path).fieldmap.parameters == expected


def test_the_units_and_the_derived_readout_time_are_in_the_provenance(tmp_path):
    philips = {"TotalReadoutTime": None, "WaterFatShift": 8.684, "EPIFactor": 19, "MagneticFieldStrength": 3}
    write_dataset(tmp_path, {"ses-1_phasediff": ECHOES | RELATIVE | {"Units": "deg"}}, **philips)
    provenance = found_in(tmp_path).provenance
    assert provenance["fieldmap_units"] == "deg"
    assert provenance["total_readout_time"] == pytest.approx(0.02, rel=1e-3)
    assert "derived from WaterFatShift" in doubts({"Preprocessing": provenance})[0]


@pytest.mark.parametrize(
    ("maps", "sidecar", "phrase"),
    [
        ({"ses-1_dir-PA_epi": RELATIVE}, {}, "sub-01_ses-1_dir-PA_epi.nii is an EPI"),
        ({"ses-1_phase1": RELATIVE, "ses-1_phase2": RELATIVE}, {}, "sub-01_ses-1_phase1.nii is one of two"),
        ({"ses-1_phasediff": ECHOES}, {}, "links sub-01_ses-1_phasediff.nii"),
        ({}, {"B0FieldSource": "pepolar"}, "B0FieldSource names pepolar"),
    ],
)
def test_a_field_map_that_is_not_used_is_named(tmp_path, maps, sidecar, phrase):
    write_dataset(tmp_path / "bids", maps, **sidecar)
    assert phrase in succeeds(tmp_path / "bids", tmp_path / "out", "participant", "--dry-run").out


@pytest.mark.parametrize(
    ("maps", "sidecar", "phrase"),
    [
        ({"ses-1_phasediff": ECHOES | RELATIVE}, {"PhaseEncodingDirection": None}, "PhaseEncodingDirection"),
        ({"ses-1_phasediff": ECHOES | RELATIVE}, {"TotalReadoutTime": 30}, "TotalReadoutTime in seconds"),
        ({"ses-1_phasediff": {"EchoTime1": 4.92, "EchoTime2": 7.38} | RELATIVE}, {}, "EchoTime1 in seconds"),
        ({"ses-1_fieldmap": RELATIVE}, {}, "Units"),
        (
            {"ses-1_phasediff": {"EchoTime1": 0.0075, "EchoTime2": 0.005} | RELATIVE},
            {},
            "phasediff.nii: EchoTime2 minus EchoTime1 must be 0.0001 to 0.01 seconds, got -0.0025",
        ),
        ({"ses-1_phasediff": ECHOES | RELATIVE | {"Units": "rad"}}, {}, "phasediff.nii: Units is 'rad', but"),
    ],
)
def test_a_field_map_that_cannot_be_applied_is_refused_before_the_work(tmp_path, maps, sidecar, phrase):
    write_dataset(tmp_path / "bids", maps, **sidecar)
    call = [tmp_path / "bids", tmp_path / "out", "participant"]
    assert_refused(sttk(*call), 65, phrase, "--ignore fieldmaps")
    assert not (tmp_path / "out").exists()
    assert not found_in(tmp_path / "bids", ["fieldmaps"]).flaw
