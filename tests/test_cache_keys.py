"""Each cache key changes with everything that its result depends on."""

import gzip
import os
import shutil
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import edit_json, succeeds
from studies import ONCE, named, sample_of, tiny_scan
from test_companions import PARTICIPANT, write_run

from sttk_nipype import hashing
from sttk_nipype.evaluation.permutations import PermutationTest
from sttk_nipype.interfaces import CleanBold
from sttk_nipype.methods import get_method, stack
from sttk_nipype.methods.base import People
from sttk_nipype.settings import FeatureSettings


def overwrite(path, content):
    """Write other bytes, and restore the mtime."""
    status = path.stat()
    assert len(content) == status.st_size and content != path.read_bytes()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # The clock of a file system ticks coarsely.
        time.sleep(0.005)
        path.write_bytes(content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("name", "max_hashed_bytes", "survives_copy"),
    [("run.nii", 10**7, True), ("run.nii", 10**5, False), ("run.nii.gz", 10**5, True)],
)
def test_an_edit_of_one_byte_changes_the_stamp(tmp_path, monkeypatch, name, max_hashed_bytes, survives_copy):
    def encode(content):
        # Stored blocks keep the size equal, and a compressible tail makes the file smaller than its content.
        return gzip.compress(content + bytes(10**5), 1, mtime=0) if name.endswith(".gz") else content

    monkeypatch.setattr(hashing, "MAX_HASHED_BYTES", max_hashed_bytes)
    content = bytearray(np.random.default_rng(0).bytes(10**6))
    path = tmp_path / name
    path.write_bytes(encode(content))
    before = hashing.stamp(path)
    content[100_000] ^= 1
    overwrite(path, encode(content))
    assert hashing.stamp(path) != before
    if survives_copy:
        (tmp_path / "copy").mkdir()
        shutil.copy2(path, tmp_path / "copy")
        assert hashing.stamp(tmp_path / "copy" / name) == hashing.stamp(path)


def test_the_app_and_nipype_recompute_when_any_file_changes(tmp_path):
    bold = write_run(tmp_path / "bids")
    table = next(bold.parent.glob("*.tsv"))
    edit_json(table.with_suffix(".json"), a_comp_cor_00={"Mask": "WM"})

    def compute_keys():
        succeeds(tmp_path / "bids", tmp_path / "out", *PARTICIPANT)
        quality = pd.read_json(next(tmp_path.glob("out/sub-01/*/func/*_qc.json")), typ="series")
        return quality["Fingerprint"], CleanBold(in_file=bold).inputs.get_hashval()[1]

    keys = [compute_keys()]
    assert compute_keys() == keys[0]
    edits = {
        table.with_suffix(".json"): (b"WM", b"GM"),
        table: (b"\t0.1\n", b"\t0.2\n"),
        tmp_path / "bids/task-rest_bold.json": (b"3", b"4"),
        bold: (bold.read_bytes()[200_000:200_100], bytes(reversed(range(100)))),
    }
    for path, (old, new) in edits.items():
        overwrite(path, path.read_bytes().replace(old, new, 1))
        keys.append(compute_keys())
    assert [len(set(column)) for column in zip(*keys, strict=True)] == [5, 5]


def test_permutations_are_keyed_on_the_features_of_a_large_cohort_and_on_every_covariate(monkeypatch):
    def build_stack(first_seed=0, **settings):
        settings = FeatureSettings(**{"timepoints": 10, "ranks": (1,)} | settings)
        runs = [get_method("sttk").run_features(tiny_scan(first_seed + row), settings) for row in range(10)]
        return stack.participant_kernels(People.of(runs))

    def compute_key(kernels, dose):
        sample = sample_of(named(np.arange(10) % 2), covariates={"dose": dose})
        return PermutationTest([kernels], sample, "nested", ONCE)._identity()

    monkeypatch.setattr(stack, "_KERNELS_MB", 1e-4)
    first = build_stack()
    assert first.deferred
    dose = np.arange(10.0)
    stacks = [
        first,
        build_stack(timepoints=12),
        build_stack(keep_mean=True),
        replace(first, people=build_stack(1).people),
    ]
    keys = [compute_key(kernels, dose) for kernels in stacks]
    keys += [compute_key(first, other) for other in (dose + 1e-9, dose.astype(str))]
    assert len(set(keys)) == 6 and compute_key(build_stack(), dose) == keys[0]
