"""The simulated scans behind the released outputs.

Nothing here uses sttk-nipype, and NumPy never changes the numbers of ``RandomState``, so the scans stay the same.
"""

import json
from pathlib import Path

import nibabel as nb
import numpy as np
import pandas as pd

SHAPE = (15, 18, 15)
AFFINE = nb.affines.from_matvec(12 * np.eye(3), (-84, -120, -76))
POSITION = nb.affines.apply_affine(AFFINE, np.moveaxis(np.indices(SHAPE), 0, -1))
MASK = (((POSITION - (0, -18, 8)) / (68, 88, 70)) ** 2).sum(axis=-1) < 1
VOLUMES = 100
TRAINING = range(1, 13)
NEW = range(21, 25)
SPACE = "MNI152NLin2009cAsym"


def simulate_run(number):
    """Four networks fluctuate. The first lies further forward in patients, whose numbers are even."""
    random = np.random.RandomState(number)
    signal = 0.6 * random.standard_normal((MASK.sum(), VOLUMES))
    first = (-36, -30 if number % 2 else -6, 20)
    for centre, strength in [(first, 3), ((0, 40, 10), 1.2), ((40, -70, 0), 1.2), ((42, 5, 30), 1.2)]:
        distance = np.linalg.norm(POSITION[MASK] - random.normal(centre, 4), axis=1)
        course = np.convolve(random.standard_normal(VOLUMES + 4), [1, 3, 4, 3, 1], "valid") / 6
        signal += strength * np.outer(np.exp(-((distance / 24) ** 2)), course)
    data = np.zeros((*SHAPE, VOLUMES), np.float32)
    data[MASK] = random.uniform(900, 1100, (MASK.sum(), 1)) * (1 + 0.005 * signal)
    return data


def simulate_confounds(number):
    """The head jumps once, so that a volume is censored."""
    random = np.random.RandomState(1000 + number)
    moves = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
    table = pd.DataFrame(random.normal(0, 0.001, (VOLUMES, 6)), columns=moves)
    table["white_matter"] = random.normal(1000, 1, VOLUMES)
    table["csf"] = random.normal(1000, 1, VOLUMES)
    table["framewise_displacement"] = np.where(np.arange(VOLUMES) == 20 + number, 0.9, 0.1)
    table["global_signal"] = random.normal(1000, 1, VOLUMES)
    return table


def write_image(path, voxels):
    image = nb.Nifti1Image(voxels, AFFINE)
    image.header.set_zooms((12, 12, 12, 2)[: voxels.ndim])
    image.header.set_xyzt_units("mm", "sec")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(path)


def write_atlas(path):
    x, y, z = np.indices(SHAPE)
    write_image(path, (MASK * (1 + x // 5 + 3 * (y // 6) + 9 * (z // 8))).astype(np.int16))


def describe_people(numbers):
    rows = [
        {
            "participant_id": f"sub-{number:02}",
            "group": "control" if number % 2 else "patient",
            "stage": ("early", "middle", "late")[number % 3],
            "age": 20 + 7 * number % 31,
            "sex": "FM"[(number - 1) // 2 % 2],
        }
        for number in numbers
    ]
    return pd.DataFrame(rows)


def set_pipeline(root, name):
    description = {"Name": "Simulated data, not real people", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
    (root / "dataset_description.json").write_text(json.dumps(description | {"GeneratedBy": [{"Name": name}]}))


def write_dataset(root, numbers, confounds=False, cropped=()):
    """Write a preprocessed BIDS dataset with one run for each number. Those in ``cropped`` lack the lowest slices."""
    for number in numbers:
        person = f"sub-{number:02}"
        stem = root / person / "func" / f"{person}_task-rest"
        mask = MASK & (POSITION[..., 2] > -30) if number in cropped else MASK
        write_image(f"{stem}_space-{SPACE}_desc-preproc_bold.nii.gz", simulate_run(number) * mask[..., None])
        write_image(f"{stem}_space-{SPACE}_desc-brain_mask.nii.gz", mask.astype(np.uint8))
        if confounds:
            simulate_confounds(number).to_csv(f"{stem}_desc-confounds_timeseries.tsv", sep="\t", index=False)
    describe_people(numbers).to_csv(root / "participants.tsv", sep="\t", index=False)
    sidecar = {"RepetitionTime": 2.0, "TaskName": "rest", "SkullStripped": True}
    (root / "task-rest_bold.json").write_text(json.dumps(sidecar))
    set_pipeline(root, "simulation")


def write_raw_dataset(root):
    """Write a raw run of a box, which no registration can take for a brain."""
    voxels = np.random.RandomState(0).normal(20, 2, (24, 24, 24, 80)).astype(np.float32)
    voxels[4:20, 2:22, 8:14] += 1000
    image = nb.Nifti1Image(voxels, nb.affines.from_matvec(8 * np.eye(3), (-92, -110, -80)))
    image.header.set_zooms((8, 8, 8, 3))
    image.header.set_xyzt_units("mm", "sec")
    (root / "sub-01/func").mkdir(parents=True)
    image.to_filename(root / "sub-01/func/sub-01_task-rest_bold.nii.gz")
    (root / "task-rest_bold.json").write_text(json.dumps({"RepetitionTime": 3.0, "TaskName": "rest"}))
    (root / "dataset_description.json").write_text(json.dumps({"Name": "A box", "BIDSVersion": "1.10.0"}))


def write_inputs(root):
    """Write what the stored outputs were made from."""
    write_dataset(root / "bids", TRAINING)
    write_dataset(root / "bids-confounds", TRAINING, confounds=True)
    write_dataset(root / "bids-cropped", range(31, 43), cropped=(31, 32, 33))
    write_dataset(root / "new", NEW)
    write_dataset(root / "new-confounds", NEW, confounds=True)
    write_raw_dataset(root / "raw")
    write_atlas(root / "atlas.nii.gz")
