"""Covariates, families, numbers and pairs, against scikit-learn and explicit features."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from studies import ONCE, assessed, gaussian_stack, sample_of, stack_of

from sttk_nipype.evaluation import adjustment, search
from sttk_nipype.evaluation.areas import mean_auc
from sttk_nipype.evaluation.fitting import Prior, fit_all
from sttk_nipype.evaluation.protocols import splits_of, validate
from sttk_nipype.evaluation.results import applicable
from sttk_nipype.evaluation.splits import shuffled
from sttk_nipype.methods.stack import KernelStack
from sttk_nipype.numerics.ridge import fit_ridges


def test_the_weighted_auc_is_scikit_learns():
    rng = np.random.default_rng(0)
    labels = rng.random(60) < 0.3
    scores = rng.integers(0, 6, 60) + labels
    weights = rng.random(60) * (rng.random(60) < 0.9)
    area = mean_auc(scores[None, :, None] * 1.0, sample_of(labels), np.zeros((1, 60), int), 1, weights[None])
    assert area.estimate.value == pytest.approx(roc_auc_score(labels, scores, sample_weight=weights))


@pytest.mark.parametrize("penalty", [0.01, 8])
def test_the_chances_behind_the_weights_are_scikit_learns(penalty):
    rng = np.random.default_rng(0)
    columns = rng.standard_normal((80, 3))
    outcome = (columns @ [2, -1, 0] + rng.logistic(size=80) > 0.5) * 1.0
    found = adjustment._logistic(np.c_[np.ones(80), columns], np.r_[1e-9, [penalty] * 3], outcome)
    expected = LogisticRegression(alpha=penalty, tol=1e-10).fit(columns, outcome).predict_proba(columns)[:, 1]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(("disease", "verdict"), [(0, "confounded by age"), (2.5, "better than chance")])
def test_the_verdict_tells_a_disease_from_age(disease, verdict):
    rng = np.random.default_rng(0)
    labels = np.arange(100) % 2
    age = rng.standard_normal(100) + 1.5 * labels
    points = np.c_[age, disease * labels] + rng.standard_normal((100, 2)) * [0.2, 1]
    sample = sample_of(labels, covariates={"age": age, "motion": rng.random(100)})
    row = assessed(gaussian_stack(points), sample).row()
    assert row["auc_low"] > 0.6 and row["verdict"] == verdict


def test_classes_that_do_not_overlap_cannot_be_judged():
    labels = np.arange(40) % 2
    points = np.random.default_rng(0).standard_normal((40, 2)) + 3 * labels[:, None]
    assert assessed(gaussian_stack(points), sample_of(labels, sites=labels)).row()["verdict"] == "cannot be judged"


def test_kernel_ridge_is_scikit_learns():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((40, 6)) + 1
    target = points @ rng.standard_normal(6) + 5 + rng.standard_normal(40)
    weights = rng.uniform(0.2, 3, 30)
    train = np.arange(10, 40)
    kernels = np.array([points @ points.T, gaussian_stack(points).summary["kernels"][0]])
    coefficients, intercepts = fit_ridges(kernels, train, target[train], weights, [0.1, 10])
    found = coefficients @ kernels[:, train, :10] + intercepts[..., None]
    for number, cost in enumerate([0.1, 10]):
        linear = Ridge(1 / cost).fit(points[train], target[train], weights)
        np.testing.assert_allclose(found[0, number], linear.predict(points[:10]), atol=1e-8)
        lifted = kernels[1] + 1e6  # A large constant is an intercept that is not penalised.
        curved = KernelRidge(1 / cost, kernel="precomputed").fit(lifted[10:, 10:], target[train], weights)
        np.testing.assert_allclose(found[1, number], curved.predict(lifted[:10, 10:]), atol=1e-3)


@pytest.mark.parametrize("protocol", ["nested", "leave-site-out"])
def test_no_fold_parts_a_family(monkeypatch, protocol):
    rng = np.random.default_rng(0)
    families = rng.integers(0, 30, 60)
    sites = np.where(np.arange(60) == 0, 3, families % 4)  # One family is at two sites.
    sample = sample_of(np.arange(60) % 2, sites, families=families)
    seen = []
    fit = search.grid_scores
    monkeypatch.setattr(search, "grid_scores", lambda *given: seen.append(given[2:4]) or fit(*given))
    (folds,) = validate([gaussian_stack(rng.standard_normal((60, 2)))], sample, protocol, ONCE)[0].folds
    assert folds.max() >= 2 and (pd.Series(folds).groupby(families).nunique() == 1).all()
    assert len(seen) >= 10 and not any(set(families[train]) & set(families[test]) for train, test in seen)


def test_shuffles_keep_what_families_share_and_stay_within_a_pair():
    rng = np.random.default_rng(0)
    owners = np.arange(40) // 2
    twins = sample_of(owners % 2, families=owners)
    target = shuffled(twins, np.zeros(40), rng).target
    assert (target[::2] == target[1::2]).all() and (target != twins.target).any() and target.sum() == 20
    pairs = sample_of(np.arange(40) % 2, persons=owners.astype(str))
    target = shuffled(pairs, np.zeros(40), rng).target
    assert (target[::2] != target[1::2]).all() and (target != pairs.target).any()


def test_twins_are_no_disease_once_they_are_declared():
    rng = np.random.default_rng(0)
    families = np.arange(60) // 2
    stack = gaussian_stack(rng.standard_normal((30, 10))[families] + 0.1 * rng.standard_normal((60, 10)))
    assert assessed(stack, sample_of(families % 2)).row()["auc"] > 0.8
    assert assessed(stack, sample_of(families % 2, families=families)).row()["verdict"] != "better than chance"


@pytest.mark.parametrize("numeric", [False, True])
def test_regressing_out_equals_explicit_residual_features(numeric):
    rng = np.random.default_rng(0)
    target = rng.standard_normal(50) if numeric else np.arange(50) % 2
    sites = rng.integers(0, 3, 50)
    age = 40 + 9 * rng.standard_normal(50) + 4 * target
    design = np.c_[age, np.eye(3)[sites]]
    points = np.c_[target, design] @ rng.standard_normal((5, 8)) / 3 + rng.standard_normal((50, 8))
    train = np.arange(10, 50)
    test = np.arange(10)

    def scores(features, regress_out):
        settings = replace(ONCE, regress_out=regress_out)
        sample = sample_of(target, sites, covariates={"age": age}, settings=settings)
        fit = fit_all([stack_of([features @ features.T])], sample, train, settings, costs=[0.1])["sttk"]
        return fit.scores(sample, train, test)

    residuals = points - LinearRegression().fit(design[train], points[train]).predict(design)
    np.testing.assert_allclose(scores(points, ("age", "site")), scores(residuals, ()), atol=0.01)


def test_harmonising_makes_the_threshold_work_at_a_new_site():
    rng = np.random.default_rng(0)
    labels = np.arange(90) % 2
    sites = np.arange(90) // 30
    points = rng.standard_normal((90, 2)) + np.outer(2.5 * labels + 9 * (sites == 2) - 9 * (sites == 0), [1, 0])
    settings = replace(ONCE, regress_out=("site",))
    stack = stack_of([points @ points.T])
    plain = assessed(stack, sample_of(labels, sites), "leave-site-out").row()
    harmonised = assessed(stack, sample_of(labels, sites, settings=settings), "leave-site-out").row()
    assert plain["auc"] > 0.85 and plain["balanced_accuracy"] < 0.7 and not plain["threshold_holds"]
    assert harmonised["balanced_accuracy"] > 0.8 and harmonised["threshold_holds"]


def test_a_paired_design_finds_a_change_that_the_differences_between_people_hide():
    rng = np.random.default_rng(0)
    persons = np.arange(40) // 2
    labels = np.arange(40) % 2
    points = 9 * rng.standard_normal((20, 3))[persons] + rng.standard_normal((40, 3)) + 1.5 * labels[:, None]
    found = assessed(stack_of([points @ points.T]), sample_of(labels, persons=persons.astype(str)))
    scores = found.validation.scores[0, :, 0]
    assert found.row()["auc"] == pytest.approx(np.mean(scores[1::2] > scores[::2]))
    assert found.row()["n"] == 20 and found.row()["verdict"] == "better than chance"


DESIGNS = ["classes", "three classes", "number", "regressed", "paired", "prior", "held-out", "leave-site-out"]


@pytest.mark.parametrize("design", DESIGNS)
def test_nothing_of_a_test_person_shapes_anothers_score(design):
    rows = np.arange(48)
    protocol = design if design in ("held-out", "leave-site-out") else "nested"
    settings = replace(ONCE, folds=3, regress_out=("age", "site") if design == "regressed" else ())

    def study(changed):
        """Everything about the ``changed`` rows is different: their class, their image and their age."""
        rng = np.random.default_rng(0)
        classes = (rows + changed) % (3 if design == "three classes" else 2)
        target = classes + rng.standard_normal(48) if design == "number" else classes
        points = rng.standard_normal((2, 48, 3)) + (classes + 5 * changed)[:, None]
        sample = sample_of(
            target,
            rows // 16,
            covariates={"age": rng.standard_normal(48) + 50 * changed},
            persons=(rows // 2).astype(str) if design == "paired" else None,
            held_out=rows[::5] if design == "held-out" else (),
            settings=settings,
        )
        stacks = [gaussian_stack(points[0]), stack_of([points[1] @ points[1].T], "connectome")]
        stacks = applicable([*stacks, KernelStack("confounds", {}, sample.participants, [{}], {})], sample)
        prior = Prior(points[1, :, :1] - 0.5, {"connectome": {"sigma": 0}}) if design == "prior" else None
        return stacks, sample, prior

    def scores(changed):
        stacks, sample, prior = study(changed)
        found = validate(stacks, sample, protocol, settings, folds=folds, prior=prior, costs=[0.1, 1])
        return np.array([each.scores[0] for each in found])

    folds = splits_of(study(0 * rows)[1], protocol, settings)  # Stratifying does look at the labels.
    tested = folds[0] == 0
    changed = tested & (rows < rows[tested][4])
    before = scores(0 * rows)
    after = scores(changed * 1)
    np.testing.assert_array_equal(after[:, tested & ~changed], before[:, tested & ~changed])
    assert not np.allclose(after[:2, changed], before[:2, changed])
