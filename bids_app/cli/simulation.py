"""Simulated runs, written as a preprocessed BIDS dataset."""

from collections.abc import Sequence
from pathlib import Path

import nibabel as nb
import numpy as np

from sttk_nipype.atomic import atomic_path, write_json, write_text
from sttk_nipype.simulation import ORIGIN, T_R, VOXEL_SIZE, simulate_run

SPACE = "MNI152NLin2009cAsym"


def write_run(stem: Path, data: np.ndarray, mask: np.ndarray) -> None:
    affine = nb.affines.from_matvec(np.eye(3) * VOXEL_SIZE, ORIGIN)
    for ending, voxels in (("preproc_bold", data), ("brain_mask", mask.astype(np.uint8))):
        image = nb.Nifti1Image(voxels, affine)
        image.header.set_zooms((VOXEL_SIZE, VOXEL_SIZE, VOXEL_SIZE, T_R)[: voxels.ndim])
        image.header.set_xyzt_units("mm", "sec")
        with atomic_path(f"{stem}_space-{SPACE}_desc-{ending}.nii.gz") as partial:
            image.to_filename(partial)


def simulate_dataset(root: Path, groups: Sequence[str], *, lengths: Sequence[int] = (100, 120), seed: int = 0) -> None:
    """Write a preprocessed dataset with a participant for each entry of ``groups``: control or patient."""
    rows = ["participant_id\tgroup\tage\tsex"]
    for number, group in enumerate(groups, 1):
        rng = np.random.default_rng([seed, number])
        person = f"sub-{number:02}"
        run = simulate_run(rng, int(rng.choice(lengths)), effect=group != "control")
        write_run(root / person / "func" / f"{person}_task-rest", *run)
        rows.append(f"{person}\t{group}\t{rng.integers(20, 60)}\t{'FM'[(number - 1) // 2 % 2]}")
    write_text(root / "participants.tsv", "\n".join(rows) + "\n")
    describe_dataset(root)


def describe_dataset(root: Path) -> None:
    write_json(
        root / "task-rest_bold.json",
        {"RepetitionTime": T_R, "TaskName": "rest", "SkullStripped": True, "Manufacturer": "simulated"},
    )
    description = {"Name": "Simulated data, not real people", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
    write_json(root / "dataset_description.json", description | {"GeneratedBy": [{"Name": "sttk-demo"}]})
