"""What the first screen says of stored results, which are changed here to each case that it must explain."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_curve

from bids_app.reports import plots
from bids_app.reports.flow import flow_sentences
from bids_app.reports.group import wording
from bids_app.reports.group.citation import methods_text
from bids_app.reports.phrases import estimate
from bids_app.reports.prediction import wording as prediction_wording
from bids_app.reports.results import Prediction, Results
from sttk_nipype.evaluation.summaries import roc_curves
from sttk_nipype.formats.tables import read_table, write_table

CHANCE = "not distinguishable from chance"


def interval(name, value, low, high):
    return {name: value, f"{name}_low": low, f"{name}_high": high}


@pytest.fixture
def folder(full_output, tmp_path):
    return shutil.copytree(full_output / "group/test", tmp_path / "copy", ignore=shutil.ignore_patterns("participants"))


def change(folder, name, **columns):
    write_table(folder / f"{name}.tsv", read_table(folder / f"{name}.tsv").assign(**columns))


def add_facts(folder, **facts):
    path = folder / "provenance.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | facts))


def first_screen(folder):
    results = Results(folder)
    return " ".join([wording.conclusion(results)[0], *wording.evidence(results), *wording.circumstances(results)])


@pytest.mark.parametrize(
    ("verdict", "plain", "adjusted", "reason"),
    [
        ("confounded by age", (0.8, 0.7, 0.9), (0.55, 0.4, 0.7), "age accounts for most of the difference"),
        ("cannot be judged", (0.9, 0.8, 0.95), (np.nan,) * 3, "barely overlap in their covariates, above all in age"),
        ("below chance", (0.2, 0.1, 0.4), (0.2, 0.1, 0.45), "The usual causes are luck"),
        (
            "inconclusive",
            (0.7, 0.52, 0.8),
            (0.7, 0.48, 0.85),
            "plain AUC is above chance, but the adjusted interval is not",
        ),
        (CHANCE, (0.49, 0.3, 0.7), (0.7, 0.52, 0.85), "a finding needs both"),
        (CHANCE, (0.5, 0.3, 0.7), (0.5, 0.3, 0.72), "of up to 0.72 is compatible"),
        ("better than chance", (0.76, 0.69, 0.82), (0.6, 0.51, 0.68), "Quote the adjusted AUC"),
        ("better than chance", (0.6, 0.45, 0.7), (0.7, 0.52, 0.85), "covariates can also hide"),
    ],
)
def test_each_verdict_comes_with_its_reason(folder, verdict, plain, adjusted, reason):
    change(folder, "metrics", verdict=verdict, **interval("auc", *plain), **interval("auc_adjusted", *adjusted))
    change(folder, "covariates", standardised_difference=lambda table: 0.1 - 3 * (table["covariate"] == "age"))
    text = first_screen(folder)
    assert verdict in text.split(". ")[0] and reason in text
    assert ("better than chance" in text) == (verdict == "better than chance")
    assert ("figures were adjusted" in text) == (verdict != "cannot be judged")


def test_a_result_that_is_not_better_than_chance_states_its_limits(folder):
    figures = interval("auc", 0.8, 0.7, 0.9) | interval("auc_adjusted", 0.7, 0.55, 0.8) | {"auc_detectable": 0.774}
    change(folder, "metrics", verdict="inconclusive", doubt="error in motion", depends_on_split=True, **figures)
    text = first_screen(folder)
    for phrase in ("measured with error", "finds with 80% power is 0.77", "depends on the split into folds"):
        assert phrase in text


def test_the_headline_names_the_pairs_of_classes_that_are_told_apart(folder):
    change(folder, "metrics", verdict="better than chance")
    pairs = {"class_a": ["AD", "AD", "CN"], "class_b": ["CN", "MCI", "MCI"], "auc": [0.9, 0.8, 0.4]}
    write_table(folder / "classes.tsv", pd.DataFrame(pairs | {"verdict": ["better than chance"] * 2 + [CHANCE]}))
    expected = "tell AD from CN and AD from MCI better than chance (not shown for CN from MCI)"
    assert expected in wording.conclusion(Results(folder))[0]


def test_no_covariate_is_claimed_that_was_not_seen(folder):
    change(folder, "metrics", verdict="better than chance", **interval("auc_adjusted", 0.9, 0.7, 1))
    change(folder, "covariates", status="unknown", source="unknown")
    assert wording.conclusion(Results(folder)) == (
        "The scans tell the classes apart better than chance, but age and sex could not be checked.",
        "warning",
    )
    for text in (first_screen(folder), " ".join(methods_text(Results(folder)))):
        assert "not adjusted for site, age, sex, scan date, motion" in text
        assert "were adjusted for" not in text and "without any image" not in text and "alike" not in text


def test_warnings_reach_the_first_screen(folder):
    figures = interval("auc", 0.7, 0.6, 0.8) | {"threshold_holds": False, "p_value": 0.2, "permutations": 99}
    change(folder, "metrics", verdict="better than chance", **figures)
    change(folder, "covariates", regressed_out=lambda table: table["covariate"] == "site")
    write_table(folder / "lookalikes.tsv", pd.DataFrame({"participant_id": ["sub-02"], "other_id": ["sub-07"]}))
    add_facts(folder, BrainCompared=0.83)
    text = first_screen(folder)
    for phrase in (
        "sub-02 and sub-07",
        "83% of the brain",
        "threshold does not carry over",
        "centred on its own scans",
        "p = 0.2; the smallest possible was 0.01",
        "can disagree with the verdict",
    ):
        assert phrase in text


def test_sites_left_out_are_claimed_only_if_they_have_a_figure(folder):
    claim = "tested on whole sites that were left out"
    assert claim in " ".join(methods_text(Results(folder)))
    change(folder, "metrics", auc=lambda table: table["auc"].where(table["protocol"] == "nested"))
    assert claim not in " ".join(methods_text(Results(folder)))
    assert "Nothing can be said of new sites" in first_screen(folder)


@pytest.mark.parametrize(("verdict", "words"), [("better than chance", "is a gain"), (CHANCE, "shows no gain")])
def test_a_prior_is_compared_and_its_assumption_stated(folder, verdict, words):
    metrics = read_table(folder / "metrics.tsv").assign(verdict=verdict, **interval("auc_vs_prior", 0.2, 0.1, 0.3))
    write_table(
        folder / "metrics.tsv", pd.concat([metrics, metrics.query("method == 'selected'").assign(method="prior")])
    )
    add_facts(folder, Prior={"Method": "sttk-net", "OverlapChecked": False, "participants": {"a": 200, "b": 283}})
    assert f"+0.20 (+0.10 to +0.30), which {words}" in first_screen(folder)
    assert "assumed, and was not checked" in first_screen(folder)
    assert "483 participants) served as a prior" in " ".join(methods_text(Results(folder)))


def test_a_prediction_explains_itself(folder):
    model = {"Method": "sttk", "Classes": ["control", "patient"], "participants": {"control": 90, "patient": 10}}
    add_facts(folder, Model=model | {"verdict": "confounded by age", "protocol": "nested", "auc": 0.8})
    (folder / "metrics.tsv").unlink()
    rows = {"participant_id": ["sub-01", "sub-02"], "predicted": ["patient", None], "score": [0.3, np.nan]}
    rows |= {"probability_patient": [0.25, np.nan], "probability_control": [0.75, np.nan], "in_training_set": False}
    write_table(folder / "predictions.tsv", pd.DataFrame(rows))
    assert "do not rely" in prediction_wording.conclusion(Prediction(folder))[0]
    text = " ".join(prediction_wording.evidence(Prediction(folder)))
    assert "sub-01 is predicted to be patient at a probability of 0.25" in text
    assert "may reflect age" in text and "1 person got no prediction" in text


@pytest.mark.parametrize(
    ("name", "values", "text"),
    [
        ("auc_vs_connectome", (0.16, -0.002, 0.32), "+0.16 (−0.002 to +0.32)"),
        ("auc_vs_connectome", (-0.001, 0.0, 0.0), "0.00 (0.00 to 0.00)"),
        ("auc", (0.7, 0.5004, 0.9), "0.70 (0.5004 to 0.90)"),
        ("mae", (0.00312, 0.002, 0.00456), "0.00312 (0.00200 to 0.00456)"),
    ],
)
def test_rounding_never_hides_on_which_side_of_chance_a_bound_lies(name, values, text):
    assert estimate(interval(name, *values), name) == text
    assert estimate(pd.Series(interval(name, *values)), name) == text


def test_everyone_is_counted_once_under_the_reason_that_took_their_last_run():
    short = "sub-0{}_task-rest: it has {} s of data, under the 120 s that are needed"
    reasons = [short.format(1, 90), f"no label; {short.format(2, 100)}", "no image", "sub-04_run-2: listed", None]
    cohort = pd.DataFrame({"status": ["excluded"] * 3 + ["included"] * 2, "reason": reasons})
    assert flow_sentences(cohort) == [
        '3 of 5 people were excluded: 2 for "it has 90–100 s of data, under the 120 s that are needed" '
        'and 1 for "no image".',
        'Of those who remained, 1 run was left out: 1 for "listed".',
    ]


def test_long_site_names_stay_distinct():
    names = [f"University Hospital of the {place}, research wing, scanner one" for place in ("North", "South")]
    figure = plots.intervals({"nested": pd.DataFrame({"value": 0.6, "low": 0.5, "high": 0.7}, names)}, "auc")
    assert [" ".join(label.get_text().split()) for label in figure.axes[0].get_yticklabels()] == names


def test_a_roc_curve_with_ties_is_that_of_scikit_learn():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"label": rng.choice(["a", "b"], 41), "score": rng.integers(0, 9, 41)})
    curve = roc_curves(rows.assign(method="m", repeat=0, fold=0), ["a", "b"])[1:]
    expected = np.interp(curve["false_positive_rate"], *roc_curve(rows["label"] == "a", rows["score"])[:2])
    np.testing.assert_allclose(curve["true_positive_rate"], expected)
