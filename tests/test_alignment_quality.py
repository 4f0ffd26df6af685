"""The measure by which a registration is accepted, and the slices that show one."""

import nibabel as nb
import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from sttk_nipype.errors import Excluded
from sttk_nipype.interfaces import RegisterBold
from sttk_nipype.numerics.grids import Grid
from sttk_nipype.preprocessing.normalisation import resample_run
from sttk_nipype.preprocessing.programs import Volume, Workspace
from sttk_nipype.preprocessing.quality import EPI, Alignment, alignment
from sttk_nipype.preprocessing.registration import (
    CENTRE,
    Registration,
    compute_mean_distance,
    get_exclusion_reason,
    refine_in_view,
    register_bold,
)
from sttk_nipype.preprocessing.template import GRID, template
from sttk_nipype.preprocessing.views import slices_of
from sttk_nipype.scans.images import Image

pytestmark = pytest.mark.usefixtures("niimath")


def about_centre(linear):
    return from_matvec(linear, CENTRE - linear @ CENTRE)


DAMAGE = [
    from_matvec(np.eye(3), (0, 12, 0)),
    about_centre(Rotation.from_euler("x", 25, degrees=True).as_matrix()),
    about_centre(np.diag([-1, 1, -1])),
    about_centre(np.diag([-1, -1, 1])),
    about_centre(np.diag([1, 1, 0.75])),
]


@pytest.mark.parametrize("name", ["trio_a", "trio_b"])
def test_a_real_head_of_little_contrast_passes_with_room_and_fails_when_damaged(real_data, tmp_path, name):
    image = Image(real_data / f"heads/{name}.nii.gz", dimensions=3)
    found = register_bold(Volume.of(image), None, Workspace(tmp_path, name))
    assert found.quality.match > EPI.least_match + 0.1 and not found.quality.fault(EPI)
    for damage in DAMAGE:
        assert alignment(found.image, found.matrix @ damage).match < EPI.least_match


def test_a_template_that_is_squeezed_into_a_cropped_run_is_refined_to_its_true_size(tmp_path):
    voxels = template().epi[:, :, 15:]
    cropped = Volume(voxels, Grid.of(voxels.shape, GRID.affine @ from_matvec(np.eye(3), (0, 0, 15))))
    squeezed = from_matvec(np.diag([1, 1, 0.92]), (0, 0, 6))
    start = Registration(cropped, squeezed, alignment(cropped, squeezed))
    refined = refine_in_view(start, Workspace(tmp_path, "run"))
    coverage = template().brain[:, :, 15:].sum() / template().brain.sum()
    assert compute_mean_distance(refined.matrix, np.eye(4)) < 1 < 5 < compute_mean_distance(squeezed, np.eye(4))
    assert refined.quality.coverage == pytest.approx(coverage, abs=0.02) != start.quality.coverage
    assert not get_exclusion_reason(refined)


@pytest.mark.parametrize("padding", [0, 25])
def test_a_run_of_half_a_brain_is_excluded_without_a_t1w_however_well_it_matches(tmp_path, padding):
    voxels = template().epi * (np.arange(GRID.shape[2]) >= 25)
    nb.Nifti1Image(voxels, np.array(GRID.affine)).slicer[:, :, 25 - padding :].to_filename(tmp_path / "half.nii")
    node = RegisterBold(source_file=tmp_path / "half.nii", reference_file=tmp_path / "half.nii")
    with pytest.raises(Excluded, match=r"half\.nii: .* only \d\d% of the brain, .* without a usable T1w") as raised:
        node.run(cwd=str(tmp_path))
    assert raised.value.outputs["quality"]["RegistrationMatch"] > EPI.good_match


def test_a_run_of_half_a_brain_is_kept_with_the_warp_of_a_t1w():
    quality = Alignment(match=0.7, coverage=0.5, scales=(1,))
    assert not get_exclusion_reason(Registration(Volume(template().epi, GRID), np.eye(4), quality, np.zeros(3)))


@pytest.mark.parametrize("contrast", [1, 0, -1])
def test_the_verdict_does_not_depend_on_the_tissues_contrast(contrast):
    target = template()
    tissue = target.grey + target.white + target.fluid
    voxels = tissue + contrast * (target.epi - 0.8 * tissue) + np.random.default_rng(0).normal(0, 0.02, GRID.shape)
    assert not alignment(Volume(voxels, GRID), np.eye(4)).fault(EPI)
    assert alignment(Volume(voxels, GRID), DAMAGE[0]).fault(EPI)


def test_the_slices_show_what_the_resampling_makes(tmp_path):
    workspace = Workspace(tmp_path, "run")
    head = Volume(template().epi, GRID)
    warp = np.sin(np.moveaxis(np.indices(GRID.shape), 0, -1)[..., ::-1] / 9) * (4, 5, 3)
    found = Registration(head, from_matvec(np.eye(3), (2, -3, 4)), Alignment(1, 1, (1,)), warp)
    bold = tmp_path / workspace.put("bold.nii", np.stack([head.voxels] * 2, -1), GRID)
    np.savetxt(tmp_path / "still.1D", np.zeros((2, 6)))
    file, _ = resample_run(bold, tmp_path / "still.1D", None, found, 2, [], workspace)
    resampled = Volume(nb.load(file).get_fdata()[..., 0], GRID)
    for shown, made in zip(slices_of(head, found.matrix, warp), slices_of(resampled, np.eye(4)), strict=True):
        assert ndimage.gaussian_filter(np.abs(shown - made.astype(float)), 2).max() < 20
