"""Made-up runs of real size: a brain's shape, slow networks in it, and noise in every voxel."""

import json
from functools import cache
from pathlib import Path

import nibabel as nb
import numpy as np
from isal import igzip
from joblib import Parallel, delayed
from scipy import ndimage

from sttk_nipype.numerics.grids import Grid, resample
from sttk_nipype.preprocessing.template import GRID, template

NETWORKS = 30
T_R = 2.0


@cache
def anatomy(shape):
    """Return a grid over the template's field of view, as LAS files have it, the brain on it and its networks."""
    size = 183 / shape[0]
    grid = Grid.of(shape, nb.affines.from_matvec(np.diag([-size, size, size]), (90, -126, -72)))
    mask = resample(template().brain, GRID, grid) > 0.5
    fields = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((NETWORKS, *shape)), (0, *[9 / size] * 3))
    patterns = (fields / fields.std()).clip(0.5)[:, mask] - 0.5
    return grid, mask, (patterns / np.arange(1, NETWORKS + 1)[:, None] ** 0.4).astype(np.float32)


def write_run(root, number, shape, length, dtype, background, suffix):
    grid, mask, patterns = anatomy(shape)
    rng, person = np.random.default_rng(number), f"sub-{number:04}"
    courses = ndimage.gaussian_filter1d(rng.standard_normal((length, NETWORKS), np.float32), 1.5, axis=0)
    courses[:, 3] += 0.35 * (number % 2) * courses[:, 4]  # In patients, two networks are coupled.
    stem = root / person / "func" / f"{person}_task-rest_space-MNI152NLin6Asym_desc-"
    stem.parent.mkdir(parents=True)
    image = nb.Nifti1Image(mask.astype(np.uint8), np.array(grid.affine))
    image.to_filename(f"{stem}brain_mask.nii.gz")
    header = image.header
    header.set_data_shape((*shape, length))
    header.set_data_dtype(dtype)
    header["pixdim"][4], header["vox_offset"] = T_R, 352
    # Written a volume at a time, since the longest run would take 4 GB.
    with (igzip.open if suffix.endswith("gz") else open)(f"{stem}preproc_bold{suffix}", "wb") as stream:
        stream.write(header.binaryblock + bytes(4))
        for course in courses:
            volume = 50 + 5 * rng.standard_normal(shape, np.float32) if background else np.zeros(shape, np.float32)
            volume[mask] = 1000 + 20 * course @ patterns + 10 * rng.standard_normal(patterns.shape[1], np.float32)
            stream.write(volume.astype(dtype).tobytes("F"))


def write_runs(root, numbers, *, shape=GRID.shape, length=255, dtype="float32", background=False, suffix=".nii.gz"):
    """Add these participants to a preprocessed dataset, and return their runs."""
    Parallel(-1)(delayed(write_run)(root, number, shape, length, dtype, background, suffix) for number in numbers)
    (root / "task-rest_bold.json").write_text(json.dumps({"RepetitionTime": T_R}))
    rows = [f"{path.name}\t{('control', 'patient')[int(path.name[4:]) % 2]}" for path in sorted(root.glob("sub-*"))]
    (root / "participants.tsv").write_text("\n".join(["participant_id\tgroup", *rows]))
    return runs_of(root)


def runs_of(root):
    return sorted(Path(root).glob("sub-*/func/*_bold.nii*"))


def mask_of(bold):
    return bold.with_name(bold.name.split("preproc_bold")[0] + "brain_mask.nii.gz")
