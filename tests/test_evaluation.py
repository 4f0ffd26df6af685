"""Nothing leaks, the intervals mean what they say, and a site is not taken for a disease."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_predictions, bold_of, stamps, succeeds, table
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from studies import ONCE, assessed, gaussian_stack, sample_of, stack_of

from bids_app.cli.simulation import simulate_dataset, write_run
from sttk_nipype.evaluation.areas import difference
from sttk_nipype.evaluation.calibration import fit_calibration, probabilities
from sttk_nipype.evaluation.permutations import PermutationTest
from sttk_nipype.evaluation.protocols import validate
from sttk_nipype.evaluation.splits import shuffled
from sttk_nipype.methods import DEFAULT_METHODS
from sttk_nipype.methods.stack import KernelStack
from sttk_nipype.settings import EvaluationSettings
from sttk_nipype.simulation import simulate_run


@pytest.mark.parametrize(
    ("size", "shift", "cohorts", "low", "high"), [(33, 0, 100, 0, 0.08), (100, 0.954, 30, 0.75, 1)]
)
def test_the_interval_excludes_chance_as_often_as_it_should(size, shift, cohorts, low, high):
    labels = np.arange(size) % 2
    sample = sample_of(labels)
    excluded = []
    for seed in range(cohorts):
        points = np.random.default_rng(seed).standard_normal((size, 2)) + np.outer(labels, [shift, 0])
        area = assessed(gaussian_stack(points), sample).plain.estimate
        excluded.append(not area.low <= 0.5 <= area.high)
    assert low <= np.mean(excluded) <= high


def test_a_paired_difference_is_found_where_it_is_and_not_elsewhere():
    labels = np.arange(80) % 2
    rng = np.random.default_rng(0)
    sample = sample_of(labels)

    def gain(*shifts):
        first, second = (
            assessed(gaussian_stack(rng.standard_normal((80, 2)) + shift * labels[:, None]), sample) for shift in shifts
        )
        found = difference(first.plain, second.plain, sample.groups, first.validation.inflation)
        assert found.value == pytest.approx(first.row()["auc"] - second.row()["auc"])
        return found

    assert gain(1.5, 0).low > 0
    nulls = [gain(0.5, 0.5) for _ in range(20)]
    assert sum(not each.low <= 0 <= each.high for each in nulls) <= 2


def test_a_large_grid_of_noise_does_not_outweigh_a_modest_signal():
    labels = np.arange(100) % 2
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((100, 100, 2))
    signal = gaussian_stack(rng.standard_normal((100, 1)) + 1.1 * labels[:, None], "st-dusk")
    stacks = [stack_of(noise @ noise.mT), signal]
    selected = validate(stacks, sample_of(labels), "nested", replace(ONCE, repeats=2))[-1]
    assert np.mean([choice["weight_st-dusk"] for choice in selected.choices.values()]) >= 0.7


def test_no_other_test_image_shapes_a_score_and_workers_do_not_matter(dataset, tmp_path):
    options = ["group", "--methods", *DEFAULT_METHODS, "--repeats", 1, "--folds", 3, "--timepoints", 14]
    output = tmp_path / "a"
    succeeds(dataset, output, *options, "--nprocs", 1)
    people = dataset / "participants.tsv"
    header, *rows = people.read_text().splitlines()
    people.write_text("\n".join([header, *rows[::-1]]))
    succeeds(dataset, tmp_path / "b", *options, "--nprocs", 2)
    assert_same_predictions(output, tmp_path / "b")

    before = table(output, "predictions")
    data, mask = simulate_run(np.random.default_rng(99), 75, 3)
    mask[:, :9] = False
    write_run(bold_of(dataset, "01").with_name("sub-01_task-rest"), data, mask)
    succeeds(dataset, output, *options)
    change = (table(output, "predictions")["score"] - before["score"]).abs()
    same_fold = before["fold"] == before["fold"][0]
    assert change[same_fold & (before["participant_id"] != "sub-01")].max() < 1e-4
    assert (change[~same_fold].groupby(before["method"]).max() > 1e-3).all()


def test_three_unbalanced_classes(tmp_path):
    labels = ["CN"] * 14 + ["MCI"] * 8 + ["AD"] * 5
    simulate_dataset(tmp_path / "bids", labels, lengths=[62])
    for number, label in enumerate(labels, 1):
        run = simulate_run(np.random.default_rng(number), 62, {"CN": 0, "MCI": 1.5, "AD": 3}[label])
        write_run(tmp_path / f"bids/sub-{number:02}/func/sub-{number:02}_task-rest", *run)
    output = tmp_path / "out"
    call = succeeds(tmp_path / "bids", output, "group", "--methods", "sttk-net", "confounds", reports=True)
    assert "0.33 for the balanced accuracy" in " ".join(call.out.split())
    assert table(output, "classes")["n"].tolist() == [19, 13, 22]
    assert "Pairs of classes" in (output / "group/test/report.html").read_text()
    row, rows = table(output, "metrics").iloc[0], table(output, "predictions").query("method == 'sttk-net'")
    areas = [
        roc_auc_score(fold["label"] == name, fold[f"score_{name}"])
        for _, fold in rows.groupby(["repeat", "fold"])
        for name in set(labels)
    ]
    assert row["auc"] == pytest.approx(np.mean(areas)) and row["auc_low"] > 0.6
    assert row["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(rows["label"], rows["predicted"]))
    assert row["recall_AD"] > 0.7
    succeeds(
        tmp_path / "bids",
        output,
        "predict",
        "--model",
        output / "group/test/model.npz",
        "--analysis-name",
        "p",
        quick=False,
        reports=True,
    )
    chances = pd.read_csv(output / "predict/p/predictions.tsv", sep="\t").filter(like="probability_")
    np.testing.assert_allclose(chances.sum(axis=1), 1, 1e-6)


def test_permutations_resume_and_give_the_p_value(dataset, output):
    succeeds(dataset, output, "group", "--permutations", 3)
    done, first = (
        {path: path.stat().st_mtime_ns for path in output.glob("work/cache/perm*/*")},
        table(output, "permutations"),
    )
    features = stamps(output, "*_factors.npz")
    succeeds(dataset, output, "group", "--permutations", 9, "--nprocs", 1)
    assert len(done) == 3 and all(path.stat().st_mtime_ns == stamp for path, stamp in done.items())
    assert stamps(output, "*_factors.npz") == features
    null, row = table(output, "permutations"), table(output, "metrics").iloc[0]
    pd.testing.assert_frame_equal(null[: len(first)], first)
    lower = (null.query("method == 'sttk'")["z"] < row["z"] - 1e-7).sum()
    assert row["p_value"] == pytest.approx(1 - lower / 10)
    assert json.loads((output / "group/test/metrics.json").read_text()).keys() == set(row.index)


def test_without_a_disease_the_true_labels_do_no_better_than_their_shuffles_at_small_unlike_sites():
    ranks = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        sites = rng.integers(4, size=40)
        points = rng.standard_normal((40, 10)) + 2 * rng.standard_normal((4, 10))[sites]
        sample = sample_of(np.arange(40) % 2, sites)
        stack = KernelStack("connectome", {}, sample.participants, [{}], {"kernels": (points @ points.T)[None]})
        test = PermutationTest([stack], sample, "nested", replace(ONCE, random_seed=seed))
        null = [row["z"] for row in test.null(range(3), None) if row["method"] == "connectome"]
        ranks.append(np.mean(test.observed["connectome"] > np.array(null)))
    assert np.mean(ranks) == pytest.approx(0.5, abs=0.1)


def test_shuffles_keep_each_sites_classes_and_repeats_fall_with_size():
    sample = sample_of([0] * 9 + [1] * 11, np.arange(20) // 7)
    target = shuffled(sample, sample.sites, np.random.default_rng(0)).target
    assert (target != sample.target).any()
    np.testing.assert_array_equal(np.bincount(sample.sites, target), np.bincount(sample.sites, sample.target))
    assert [EvaluationSettings().repeats_of("nested", n) for n in (33, 240, 1000, 9000)] == [10, 4, 1, 1]


def test_probabilities_are_the_true_ones_and_a_reversed_score_gives_the_prevalence():
    rng = np.random.default_rng(0)
    labels = (rng.random(4000) < 0.25).astype(int)
    scores = (rng.standard_normal(4000) + labels - 0.5)[:, None]
    np.testing.assert_allclose(
        probabilities(fit_calibration(scores, labels, 1), scores)[:, 1], 1 / (1 + 3 * np.exp(-scores[:, 0])), atol=0.04
    )
    np.testing.assert_allclose(
        probabilities(fit_calibration(-scores, labels, 1), scores)[:, 1], labels.mean(), atol=0.01
    )
