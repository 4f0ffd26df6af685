"""What makes a run's job quick must change no result, and what is slow must say how long it takes."""

import logging
import re
import subprocess
import threading
import time
from dataclasses import replace

import nibabel as nb
import numpy as np
import pytest
from helpers import command_line, succeeds
from nilearn.signal import clean
from scipy import ndimage
from scipy.sparse import csr_array
from scipy.stats import zscore
from sklearn import covariance

from bids_app import console
from bids_app.execution import local
from bids_app.levels import participant
from sttk_nipype.errors import InputError
from sttk_nipype.formats.features import FeatureFiles, save_features
from sttk_nipype.formats.scans import load_scan, save_scan, scans_in_memory
from sttk_nipype.methods import get_method
from sttk_nipype.numerics.filters import cleaning_matrix
from sttk_nipype.numerics.grids import Grid
from sttk_nipype.numerics.shrinkage import ledoit_wolf
from sttk_nipype.numerics.threads import threads
from sttk_nipype.scans import portrait
from sttk_nipype.scans.cleaning import clean_scan
from sttk_nipype.scans.coverage import Coverage, widened
from sttk_nipype.scans.images import Image
from sttk_nipype.settings import CleaningSettings, FeatureSettings


@pytest.mark.parametrize("detrend", [False, True])
@pytest.mark.parametrize(
    ("length", "t_r", "high_pass", "low_pass"),
    [
        (34, 3, 0.01, 0.08),
        (150, 2, 0.01, 0.08),
        (150, 2, 0.04, 0.041),
        (150, 2, 0.008, 0.2499),
        (400, 0.05, 0.001, 0.08),
        (400, 0.1, 0.0001, 4.9),
        (75, 2.5, 0.01, 0),
        (75, 0.72, 0, 0.1),
        (20, 2, 0, 0),
    ],
)
def test_the_cleaning_matrix_is_nilearns(length, t_r, high_pass, low_pass, detrend):
    band = {"high_pass": high_pass or None, "low_pass": low_pass or None, "butterworth__copy": True}
    expected = clean(np.eye(length) - 1 / length, t_r=t_r, detrend=detrend, standardize=None, **band)
    np.testing.assert_allclose(cleaning_matrix(length, t_r, detrend, high_pass, low_pass), expected, atol=2e-7)


@pytest.mark.parametrize(("count", "size", "common"), [(150, 200, 1), (40, 2, 0), (300, 20, 0), (300, 20, 5)])
def test_shrinkage_is_scikit_learns(count, size, common):
    rng = np.random.default_rng(0)
    series = rng.standard_normal((count, size)) + common * rng.standard_normal((count, 1))
    np.testing.assert_allclose(ledoit_wolf(series), covariance.ledoit_wolf(series, assume_centered=True)[0], atol=1e-12)


@pytest.fixture(scope="module")
def run():
    """A scan of more voxels than one block, and what Nilearn makes of all of them."""
    data = 1000 + 10 * np.random.default_rng(0).standard_normal((18, 16, 15, 80), np.float32)
    settings = CleaningSettings(smoothing=0)
    scan = clean_scan(Image(nb.Nifti1Image(data, np.diag([4, 4, 4, 1]))), settings, t_r=2)
    band = {"high_pass": settings.high_pass, "low_pass": settings.low_pass, "butterworth__copy": True}
    return scan, clean(data.T.reshape(80, -1).astype(float), t_r=2, standardize=None, **band)


def test_cleaning_a_part_equals_that_part_of_the_cleaned_run(run):
    scan, whole = run
    volumes = [70, 3, 4]
    voxels = np.array([4000, 7, 7, 90])
    np.testing.assert_allclose(scan.cleaned(volumes, voxels), whole[volumes][:, voxels], atol=1e-4)
    np.testing.assert_allclose(scan.fluctuations(volumes), (whole - whole.mean(axis=0))[volumes], atol=1e-4)
    weights = np.random.default_rng(1).random((5, whole.shape[1])).round()
    np.testing.assert_allclose(scan.averages(csr_array(weights)), zscore(whole @ weights.T), atol=1e-4)
    for counts, series in zip(scan.energy(), (whole, -whole), strict=True):
        peaks = (series[1:-1] > series[:-2]) & (series[1:-1] > series[2:])
        np.testing.assert_allclose(counts[1:-1], peaks.sum(axis=1), atol=1)


def test_later_nodes_take_the_portrait_from_the_scratch_file(run, tmp_path, monkeypatch):
    scan, _ = run
    save_scan(tmp_path / "run.scan", scan)
    monkeypatch.delattr(portrait, "covered")
    loaded = load_scan(tmp_path / "run.scan")
    np.testing.assert_equal(vars(portrait.portrait_of(loaded)), vars(portrait.portrait_of(scan)))
    np.testing.assert_array_equal(loaded.cleaned(), scan.cleaned())


def test_a_scan_that_is_held_in_memory_takes_no_room_on_disk(run, tmp_path):
    scan, _ = run
    with scans_in_memory():
        save_scan(tmp_path / "run.scan", scan)
        assert load_scan(tmp_path / "run.scan") is scan
    assert (tmp_path / "run.scan").stat().st_size == 0


@pytest.mark.parametrize("count", [1, 2])
def test_a_spare_thread_reads_the_same_voxels_and_meets_the_same_damage(tmp_path, count):
    data = np.random.default_rng(0).standard_normal((30, 31, 32, 40), np.float32)
    path = tmp_path / "run.nii.gz"
    nb.Nifti1Image(data, np.diag([4, 4, 4, 1])).to_filename(path)
    whole = path.read_bytes()
    before = threading.active_count()
    with threads(count):
        np.testing.assert_array_equal(np.concatenate(list(Image(path).chunks()), axis=3), data)
        np.testing.assert_array_equal(Image(path).volume_at(1), data[..., 1])
        for damaged in (whole[:-3000], whole[:-8] + bytes(4) + whole[-4:]):
            path.write_bytes(damaged)
            with pytest.raises(InputError, match="cannot be read"):
                list(Image(path).chunks())
    assert threading.active_count() <= before


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], 1),
        (["--participant-label", "01"], 8),
        (["--participant-label", "01", "02", "03"], 2),
        (["--participant-label", "01", "--omp-nthreads", 1], 1),
    ],
)
def test_workers_share_the_spare_cpus(dataset, tmp_path, monkeypatch, options, expected):
    def note_threads(work, *_):
        given.append(work.args[0].omp_nthreads)
        yield from ()

    given = []
    monkeypatch.setattr(participant, "in_parallel", note_threads)
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    succeeds(dataset, tmp_path / "out", "participant", *options)
    assert given == [expected]


def test_features_that_change_on_disk_are_read_again(run, tmp_path):
    path = tmp_path / "factors.npz"
    files = FeatureFiles([str(path)])
    features = get_method("sttk-net").run_features(run[0], FeatureSettings())
    for length in (70, 80):
        save_features(path, replace(features, length=length))
        assert files[0].length == length
    path.unlink()
    with pytest.raises(InputError, match=r"factors\.npz"):
        files[0]


@pytest.mark.parametrize("seed", range(5))
def test_the_gaps_of_a_fold_are_those_of_its_own_people(seed):
    rng = np.random.default_rng(seed)
    grid = Grid.of((31, 31, 31), np.diag([6, 6, 6, 1]))
    brains = np.zeros((30, *grid.shape), bool)
    for brain in brains:
        brain[2:29, 2:29, rng.choice([2, 5, 8], p=[0.8, 0.1, 0.1]) : 29] = True
    wide = ndimage.maximum_filter(brains, size=(1, 3, 3, 3))
    np.testing.assert_array_equal(widened(brains), wide)
    for size in (4, 10, 20):
        rows = rng.choice(30, size, replace=False)
        missing = ((~wide[rows]).sum(axis=0) > 1) & (brains[rows].sum(axis=0) > max(1, 0.1 * size))
        expected = ndimage.binary_dilation(missing, np.ones((3, 3, 3)), 2) if missing.any() else None
        np.testing.assert_equal(Coverage(brains, grid).gaps(rows), expected)


def test_a_participants_job_loads_no_slow_library(dataset, tmp_path):
    python, *words = command_line(dataset, tmp_path / "out", "participant", "--participant-label", "01", quick=False)
    done = subprocess.run([python, "-X", "importtime", *words], capture_output=True, text=True, check=True)
    loaded = set(re.findall(r"\| +(\S+)$", done.stderr, re.MULTILINE))
    assert {"nipype", "pandas"} <= loaded
    slow = ("sklearn", "nilearn", "numba", "matplotlib", "scipy.signal", "scipy.stats", "scipy.interpolate")
    assert not [name for name in loaded if name.startswith(slow)]


def test_a_log_says_what_time_is_left(monkeypatch, caplog):
    now = [0]
    monkeypatch.setattr(console, "monotonic", lambda: now[0])
    monkeypatch.setattr(console, "log", logging.getLogger("progress"))
    caplog.set_level(logging.INFO, "progress")
    progress = console.Progress(total=6, workers=2, expected=90)
    for now[0] in (30, 120):
        progress.remind()
    for now[0] in (200, 200, 400, 400, 600, 600):
        list(progress.of(["run"], str))
    assert [caplog.messages[line] for line in (0, 1, 2, 5, 7)] == [
        "After 30 s, 0 of 6 runs are done; about 60 s to go",
        "After 2 min, 0 of 6 runs are done; it takes longer than estimated",
        "[1/6] run; about 7 min to go",
        "[4/6] run; about 3 min to go",
        "[6/6] run",
    ]


def test_a_long_task_does_not_pass_in_silence(monkeypatch):
    monkeypatch.setattr(local, "SECONDS_OF_SILENCE", 0.02)
    reminders = []
    assert list(local.in_parallel(time.sleep, [0.2], 1, lambda: reminders.append(1))) == [(0.2, None)]
    assert reminders


def test_a_dry_run_estimates_what_is_still_to_do(dataset, tmp_path):
    def estimate(*words):
        printed = succeeds(dataset, tmp_path / "out", *words, "--dry-run", "--nprocs", 1).out
        return tuple(map(int, re.search(r"Time +about (\d+) s, with (\d+) of 12 runs", printed).groups()))

    before = estimate("participant")
    succeeds(dataset, tmp_path / "out", "participant", "--participant-label", "01")
    assert (before[1], estimate("participant")[1]) == (12, 11)
    assert before[0] < estimate("group")[0] < estimate("group", "--permutations", 999)[0]
