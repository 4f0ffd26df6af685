"""Seeded mutations of NIfTI headers and confounds tables: each is read, or refused by name, within a resource cap.

For a longer search, run ``python tests/test_fuzzing.py CASE_COUNT [FIRST_SEED]``.
"""

import gzip
import json
import logging
import os
import random
import resource
import signal
import subprocess
import sys
import warnings
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nb
import numpy as np

from sttk_nipype import InputError
from sttk_nipype.scans.confounds import read_confounds, read_tedana_tables
from sttk_nipype.scans.history import read_history
from sttk_nipype.scans.images import Image
from sttk_nipype.scans.timeline import Timeline
from sttk_nipype.settings import DENOISE_STRATEGIES, CleaningSettings

MEMORY_BYTES = 1 << 30
CPU_SECONDS_PER_CASE = 5
LENGTH = 12
NUMBERS = [0, 1, -1, 2, 7, 255, 348, 511, 32767, -32768, 2**31 - 1, 2**33, 1e-30, 1e30, 1e300, np.inf, np.nan]
CELLS = ["", "n/a", "inf", "-1", "1e400", "1e200", '"', "\0", "0,5", "x" * 200_000, "\t", "\n", "\r", "True", "é", "#"]
JSON_VALUES = [None, -1, 1.5, 10**30, "text", [], [-5], [10**9], [[1]], {}, {"a": 1}, True]
COLUMNS = [
    *("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z", "csf", "white_matter", "global_signal", "std_dvars"),
    *("framewise_displacement", "a_comp_cor_00", "a_comp_cor_01", "cosine00", "aroma_motion_01"),
]


def mutate_bytes(rng, content):
    start = rng.randrange(len(content) + 1)
    replacement = rng.choice([b"", rng.randbytes(4), b"\xff\xff\xff\x7f", content[start : start + 40] * 50])
    return content[:start] + replacement + rng.choice([content[start + len(replacement) :]] * 3 + [b""])


def fuzz_image(rng, directory):
    image_class = rng.choice([nb.Nifti1Image, nb.Nifti2Image, nb.Nifti1Pair])
    image = image_class(np.arange(60 * LENGTH, dtype="i2").reshape(3, 4, 5, LENGTH), np.diag([3.0, 3, 3, 1]))
    if rng.random() < 0.5:
        history = asdict(Timeline(LENGTH, 2.0))
        history[rng.choice([*history, "unknown"])] = rng.choice(JSON_VALUES)
        content = b"sttk-nipype cleaning 1 " + json.dumps(history).encode()
        image.header.extensions.append(nb.nifti1.Nifti1Extension(rng.choice([2, 6, 6, 6, 32]), content))
    image.header["pixdim"][4] = 2
    path = directory / ("run.hdr" if image_class is nb.Nifti1Pair else "run.nii")
    image.to_filename(path)
    content = path.read_bytes()
    header = image.header_class(content[: image.header.sizeof_hdr], check=False).structarr.copy()
    for name in rng.sample([name for name in header.dtype.names if header[name].dtype.kind != "S"], rng.randrange(6)):
        with np.errstate(all="ignore"):
            header[name].flat[rng.randrange(header[name].size)] = np.array(rng.choice(NUMBERS)).astype(
                header[name].dtype
            )
    content = header.tobytes() + content[header.nbytes :]
    if rng.random() < 0.3:
        content = mutate_bytes(rng, content[:700]) + content[700:]
    if path.suffix == ".nii" and rng.random() < 0.5:
        path = directory / "run.nii.gz"
        content = gzip.compress(content, mtime=0)
        content = mutate_bytes(rng, content) if rng.random() < 0.2 else content
    path.write_bytes(content)

    opened = Image(path)
    assert np.isfinite(opened.grid.affine).all() and opened.grid.voxel_sizes.min() > 0
    assert sum(chunk.shape[3] for chunk in opened.chunks()) == opened.length
    if history := read_history(opened):
        assert history.usable.sum() == history.usable_count
    assert 0 < opened.repetition_time() <= 30


def write_mutated_table(rng, path, columns):
    rows = [list(columns), *(list(map(str, row)) for row in zip(*columns.values(), strict=True))]
    for _ in range(rng.choice([0, 0, 1, 2])):
        row = rng.choice(rows)
        row[rng.randrange(len(row))] = rng.choice([*CELLS, *COLUMNS, "RotX"])
    rows = rows[path.suffix == ".1D" : rng.choice([None] * 9 + [0, 1, 2])] + rng.choice([[]] * 9 + [rows[-2:]])
    content = "\n".join(map(rng.choice("\t\t,;").join, rows)).encode(rng.choice(["utf-8"] * 5 + ["utf-16", "cp1252"]))
    path.write_bytes(mutate_bytes(rng, content) if rng.random() < 0.2 else content)
    return path


def fuzz_confounds(rng, directory):
    columns = {name: [rng.random() for _ in range(LENGTH)] for name in COLUMNS}
    flags = [rng.randrange(2) for _ in range(LENGTH)]
    layout = rng.choice(["fmriprep", "xcpd", "cpac", "tedana"])
    strategy = rng.choice(list(DENOISE_STRATEGIES)) if layout in ("fmriprep", "tedana") else "none"
    settings = CleaningSettings(denoise_strategy=strategy)
    name = {"xcpd": "run_motion.tsv", "cpac": "run.1D"}.get(layout, "run_confounds.tsv")
    path = write_mutated_table(rng, directory / name, {"fd": columns["csf"]} if layout == "cpac" else columns)
    tissues = {"a_comp_cor_00": {"Mask": rng.choice(["WM", "combined", []])}, "a_comp_cor_01": {"Mask": "CSF"}}
    path.with_suffix(".json").write_text(json.dumps(rng.choice([tissues] * 20 + JSON_VALUES)))
    if layout == "xcpd":
        write_mutated_table(rng, directory / "run_outliers.tsv", {"framewise_displacement": flags, "denoising": flags})
    if layout == "tedana":
        censoring = {"original_volume_index": range(LENGTH), "sample_mask": flags}
        censoring_path = write_mutated_table(rng, directory / "run_censoring.tsv", censoring)
        table = read_tedana_tables(path, censoring_path, settings, LENGTH)
    else:
        table = read_confounds(path, settings, LENGTH)
    assert table.in_file.sum() == LENGTH and len(table.censored) == len(table.regressors) == len(table.in_file)
    assert np.isfinite(table.regressors.to_numpy(float) ** 2).all()
    assert np.isfinite(Timeline.of(LENGTH, 2.0, settings, table).mean_fd or 0)


def run_cases(case_count, first_seed=0):
    """Print how many cases of each reader were accepted, and exit with the failures if there are any."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    warnings.simplefilter("ignore")
    logging.disable()
    failures = []
    for fuzz in (fuzz_image, fuzz_confounds):
        accepted_count = 0
        for seed in range(first_seed, first_seed + case_count):
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_PER_CASE)
            with TemporaryDirectory() as directory:
                try:
                    fuzz(random.Random(seed), Path(directory))
                    accepted_count += 1
                except (Exception, KeyboardInterrupt) as error:
                    if not (isinstance(error, InputError) and directory in str(error) and len(str(error)) < 600):
                        failures.append(f"{fuzz.__name__}, seed {seed}: {error!r:.200}")
        print(accepted_count)
    sys.exit("\n".join(failures) or None)


def test_mutated_files_are_read_or_refused_by_name():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run([sys.executable, __file__, "150"], capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr
    accepted_counts = list(map(int, result.stdout.split()))
    assert len(accepted_counts) == 2 and all(10 < count < 140 for count in accepted_counts)


if __name__ == "__main__":
    run_cases(*map(int, sys.argv[1:]))
