"""The verdict on cohorts with a confound that is hidden, mistyped, missing or measured with error."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from studies import ONCE, assessed, by_id, sample_of, stack_of

from sttk_nipype.evaluation.areas import mean_auc
from sttk_nipype.evaluation.calibration import fit_calibration, probabilities
from sttk_nipype.evaluation.class_pairs import compare_class_pairs
from sttk_nipype.evaluation.metrics import Assessment
from sttk_nipype.evaluation.motion_error import MotionError
from sttk_nipype.evaluation.protocols import Validation
from sttk_nipype.evaluation.results import cross_validate
from sttk_nipype.evaluation.sample import predicted_labels
from sttk_nipype.evaluation.screening import screen_variables
from sttk_nipype.evaluation.terms import Terms
from sttk_nipype.methods.stack import KernelStack
from sttk_nipype.numerics.winsorizing import winsorize

BETTER = "better than chance"


def assess_scores(scores, target, protocol="external", **design):
    """``scores`` is rows, rows × classes, or for the nested protocol repeats × rows."""
    scores = scores[..., None] if protocol == "nested" else scores.reshape(1, len(target), -1)
    validation = Validation("connectome", protocol, np.zeros(scores.shape[:2], int), scores, {})
    return Assessment.of(validation, sample_of(target, **design))


def draw_confound(rng, count=200, difference=1.5):
    labels = np.arange(count) % 2
    return labels, rng.standard_normal(count) + difference * labels


def draw_fields(rng, count):
    return {f"field_{index}": rng.choice(list("abc"), count) for index in range(10)}


def draw_scanner_among_random_fields(rng):
    labels, confound = draw_confound(rng)
    return 3.0 * (confound > 0.7), labels, draw_fields(rng, 200) | {"make": np.where(confound > 0.7, "GE", "Philips")}


def draw_scanner_within_site(rng):
    labels, confound = draw_confound(rng)
    site = rng.integers(2, size=200)
    return 3.0 * (confound > 0.7), labels, {"site": site, "make": (site ^ (confound > 0.7)).astype(str)}


def draw_upgrade(rng):
    labels, confound = draw_confound(rng)
    return 4.0 * (confound > 0.4), labels, {"acq_time": 2020 + confound}


def draw_mistyped_cell(rng):
    labels, confound = draw_confound(rng)
    return 2 * confound, labels, {"icv": (1500 + 130 * confound) * np.r_[1000, np.ones(199)]}


def draw_mostly_missing(rng):
    labels, confound = draw_confound(rng)
    return 2 * confound, labels, {"icv": np.where((labels == 0) & (rng.random(200) < 0.7), np.nan, confound)}


def draw_noisy_motion(rng):
    labels, confound = draw_confound(rng, 400, 1)
    return 2 * confound, labels, {"motion": np.exp(0.4 * rng.normal(confound, 0.8))}


@pytest.mark.parametrize(
    "draw_cohort",
    [
        draw_scanner_among_random_fields,
        draw_scanner_within_site,
        draw_upgrade,
        draw_mistyped_cell,
        draw_mostly_missing,
        draw_noisy_motion,
    ],
)
def test_a_confound_is_rarely_better_than_chance_and_a_disease_beside_it_is(draw_cohort):
    false_count = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        effect, labels, covariates = draw_cohort(rng)
        assessment = assess_scores(effect + rng.standard_normal(len(labels)), labels, covariates=covariates)
        assert assessment.plain.estimate.low > 0.5
        false_count += assessment.is_better()
    assert false_count <= 3  # A rate of 2.5% exceeds this once in 700 draws.
    assert assess_scores(2 * labels + rng.standard_normal(len(labels)), labels, covariates=covariates).is_better()


@pytest.mark.parametrize(
    ("draw_cohort", "verdict", "doubt"),
    [
        (draw_scanner_among_random_fields, "confounded by make", None),
        (draw_mistyped_cell, "confounded by icv", None),
        (draw_mostly_missing, "inconclusive", "unadjusted covariate"),
        (draw_noisy_motion, "inconclusive", "error in motion"),
    ],
)
def test_the_verdict_names_its_cause(draw_cohort, verdict, doubt):
    rng = np.random.default_rng(1)
    effect, labels, covariates = draw_cohort(rng)
    row = assess_scores(effect + rng.standard_normal(len(labels)), labels, covariates=covariates).row()
    assert (row["verdict"], row["doubt"]) == (verdict, doubt)


def test_a_disease_that_adjustment_only_makes_uncertain_is_not_called_confounded():
    verdicts = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        labels, age = draw_confound(rng, 40, 2)
        scores = 1.3 * labels + 0.15 * age + rng.standard_normal(40)
        verdicts.append(assess_scores(scores, labels, covariates={"age": age}).row()["verdict"])
    assert verdicts.count("inconclusive") >= 8 and verdicts.count("confounded by age") <= 3


def test_calibration_recovers_the_effect_that_exact_motion_gives():
    rng = np.random.default_rng(0)
    labels, motion = draw_confound(rng, 20_000, 1)
    scores = 0.5 * labels + 2 * motion + rng.standard_normal(20_000)
    measured = rng.normal(motion, np.sqrt(motion.var() * (1 / 0.6 - 1)))
    naive = LinearRegression().fit(np.c_[labels, measured], scores).coef_[0]
    error = MotionError.estimate(measured - measured.mean(), 1.0 * labels, np.ones((20_000, 1)))
    assert naive > 1.3
    assert naive - error.bias_factor * error.slope_weights @ scores == pytest.approx(0.5, abs=0.1)


def test_fields_that_split_the_cohort_alike_count_once():
    scanner = np.arange(30) % 3
    covariates = {"make": scanner.astype(str), "coil": np.array(list("zyx"))[scanner], "age": np.arange(30.0)}
    assert Terms.of(sample_of(np.arange(30) % 2, covariates=covariates).covariates).names == ["age", "make"]


@given(st.integers(0, 10_000), st.integers(12, 300), st.sampled_from([1000, -1000, 0.001]))
def test_winsorize_changes_only_the_cell_in_the_wrong_unit(seed, count, factor):
    values = np.random.default_rng(seed).permutation(np.linspace(1400, 1600, count))
    limited = winsorize(np.r_[values[0] * factor, values[1:], np.nan])
    np.testing.assert_array_equal(limited[1:], np.r_[values[1:], np.nan])
    assert limited[0] in (values[1:].min(), values[1:].max())


def test_one_mistyped_target_is_named_and_erases_no_effect():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((60, 5))
    moca = 25 + 2 * points[:, 0] + rng.standard_normal(60)
    stack = stack_of([points @ points.T], "connectome")
    clean, mistyped = (cross_validate([stack], sample_of(each), ONCE, {}) for each in (moca, np.r_[250, moca[1:]]))
    assert mistyped["metrics"]["verdict"][0] == BETTER
    assert mistyped["metrics"]["r"][0] == pytest.approx(clean["metrics"]["r"][0], abs=0.06)
    assert mistyped["extreme_values"].to_numpy().tolist() == [["000", "target", 250, moca[1:].max()]]
    assert clean["extreme_values"].empty


def test_one_mistyped_regressor_does_not_turn_the_regression_off():
    rng = np.random.default_rng(0)
    labels, confound = draw_confound(rng, 100)
    points = np.c_[confound, rng.standard_normal(100)]
    settings = replace(ONCE, regress_out=("icv",))
    icv = (1500 + 130 * confound) * np.r_[1000, np.ones(99)]
    sample = sample_of(labels, covariates={"icv": icv}, settings=settings)
    scores = assessed(stack_of([points @ points.T]), sample, settings=settings).validation.scores[0, 1:, 0]
    assert abs(np.corrcoef(scores, confound[1:])[0, 1]) < 0.5


def test_screening_names_a_confound_and_no_column_with_only_one_of_its_marks():
    rng = np.random.default_rng(0)
    labels, education = draw_confound(rng, 100)
    handedness = rng.permuted(np.tile(np.arange(50.0), (2, 1)), axis=1).T.ravel() / 15  # The same in both classes.
    columns = {"education": education, "symptom": rng.normal(2 * labels), "hand": handedness, "label": 1.0 * labels}
    table = pd.DataFrame(columns | {f"noise_{index}": rng.standard_normal(100) for index in range(50)})
    sample = sample_of(labels, screened=by_id(table.to_dict("records")))
    scores = education + handedness + rng.standard_normal(100)
    assert screen_variables(sample, np.arange(100), scores[:, None]) == ["education"]
    assert "education" not in sample.covariates


def test_the_detectable_auc_is_found_in_four_of_five_cohorts():
    rng = np.random.default_rng(0)
    labels = np.arange(80) % 2
    sample = sample_of(labels)

    def estimate_auc(shift):
        scores = rng.standard_normal(80) + shift * labels
        return mean_auc(scores[None, :, None], sample, np.zeros((1, 80), int), 1).estimate

    shift = np.sqrt(2) * norm.ppf(estimate_auc(0).detectable)
    assert np.mean([estimate_auc(shift).low > 0.5 for _ in range(600)]) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(("shift", "expected"), [(0, False), (0.7, True), (3, False)])
def test_only_a_borderline_verdict_depends_on_the_split(shift, expected):
    rng = np.random.default_rng(0)
    labels = np.arange(100) % 2
    quantiles = np.repeat(norm.ppf(np.arange(1, 51) / 51), 2)
    scores = 0.7 * quantiles + 0.7 * rng.standard_normal((5, 100)) + 0.72 * shift * labels
    assert assess_scores(scores, labels, "nested").row()["depends_on_split"] is expected


def test_each_pair_of_classes_has_its_own_verdict():
    rng = np.random.default_rng(0)
    labels = np.array(["AD", "CN", "MCI"] * 40)
    scores = rng.standard_normal((120, 3)) + 3 * np.outer(labels == "AD", [1, -0.5, -0.5])
    pairs = compare_class_pairs(assess_scores(scores, labels)).set_index(["class_a", "class_b"])
    assert (pairs["verdict"] == BETTER).to_dict() == {("AD", "CN"): True, ("AD", "MCI"): True, ("CN", "MCI"): False}
    rows = labels != "AD"
    expected = roc_auc_score(labels[rows] == "MCI", (scores[:, 2] - scores[:, 1])[rows])
    assert pairs.loc[("CN", "MCI"), "auc"] == pytest.approx(expected)


@pytest.mark.parametrize("class_count", [2, 3, 5])
def test_with_classes_of_one_size_the_predicted_class_is_the_most_probable(class_count):
    rng = np.random.default_rng(0)
    labels = np.arange(300) % class_count
    scores = rng.normal(0.3 + np.eye(class_count)[labels] * np.arange(1, class_count + 1))
    scores = scores[:, 1:] if class_count == 2 else scores
    most_probable = probabilities(fit_calibration(scores, labels, 1), scores).argmax(axis=1)
    np.testing.assert_array_equal(most_probable, predicted_labels(scores))


def test_the_baseline_of_covariates_has_no_verdict_and_is_no_rival():
    rng = np.random.default_rng(0)
    labels, age = draw_confound(rng, 40)
    sample = sample_of(labels, covariates={"age": age})
    stacks = [stack_of([np.outer(age, age)], "connectome"), KernelStack("confounds", {}, sample.participants, [{}], {})]
    metrics = cross_validate(stacks, sample, ONCE, {})["metrics"].set_index("method")
    assert metrics["verdict"].isna().to_dict() == {"connectome": False, "confounds": True, "selected": False}
    assert metrics.filter(like="vs_confounds").columns.empty
