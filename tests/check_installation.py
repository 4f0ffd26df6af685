"""Take two real raw datasets to their participants' pages with the ``sttk`` of this Python's environment.

Usage: PYTHON tests/check_installation.py DATA_DIRECTORY OUTPUT_DIRECTORY
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nb
import numpy as np


def process_dataset(dataset, output):
    """Run the participant level, and return the quality measures of the dataset's only run."""
    subprocess.run([Path(sys.executable).with_name("sttk"), dataset, output, "participant"], check=True)
    (page,) = output.glob("sub-*.html")
    (path,) = output.glob("sub-*/func/*_qc.json")
    quality = json.loads(path.read_text())
    assert "Excluded" not in quality, quality["Excluded"]
    assert "This run is excluded" not in page.read_text()
    assert list(output.glob("sub-*/func/*_factors.npz"))
    print(page, {name: value for name, value in quality.items() if "Match" in name})
    return quality


def extend_run(source, destination):
    """Copy a dataset and repeat its run's 4 volumes with noise, because so short a run is excluded."""
    shutil.copytree(source, destination, copy_function=shutil.copyfile)
    (path,) = destination.glob("sub-*/func/*_bold.nii.gz")
    image = nb.load(path)
    voxels = np.tile(image.get_fdata(dtype=np.float32), 50)
    voxels *= np.random.default_rng(0).normal(1, 0.01, voxels.shape)
    nb.Nifti1Image(voxels, image.affine, image.header).to_filename(path)
    return destination


def main(data_directory, output_directory):
    process_dataset(data_directory / "studyforrest", output_directory / "studyforrest")
    dataset = extend_run(data_directory / "fieldmap", output_directory / "fieldmap-bids")
    quality = process_dataset(dataset, output_directory / "fieldmap")
    assert quality["MagnitudeMatchAfter"] > quality["MagnitudeMatchBefore"] + 0.03


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
