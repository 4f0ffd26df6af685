"""Validating several methods on the same folds, and the tables that this gives."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..methods import COHORT_ALONE, CONFOUNDS, CONNECTOME, METHODS, PRIOR, SELECTED
from ..methods.covariates import summary_of
from ..methods.stack import KernelStack
from ..settings import EvaluationSettings
from .areas import difference
from .balance import covariates_table, list_extreme_values
from .class_pairs import compare_class_pairs
from .fitting import Prior
from .learning_curve import learning_curve
from .metrics import Assessment
from .permutations import PermutationTest, p_value
from .protocols import EXTERNAL, HELD_OUT, NESTED, PAPER, Validation, protocols_of, validate
from .relatives import lookalikes
from .sample import PERSON, Sample, predicted_labels

log = logging.getLogger(__name__)

OPTIMISTIC = "optimistic: the best of the grid, chosen on the test folds"
_NAME = ["method", "protocol", "optimistic"]


def applicable(stacks: Sequence[KernelStack], sample: Sample) -> list[KernelStack]:
    """Return the stacks that have kernels, in the order of ``METHODS``. One without an image gets the covariates."""
    for stack in stacks:
        if stack.participants != sample.participants:
            raise InputError(f"the kernels of {stack.method} are for other participants than the rest")
    found = sorted((s for s in stacks if not s.not_applicable), key=lambda stack: list(METHODS).index(stack.method))
    return [stack if stack.summary else replace(stack, summary=summary_of(sample.covariates)) for stack in found]


def cross_validate(
    stacks: Sequence[KernelStack],
    sample: Sample,
    settings: EvaluationSettings,
    not_applicable: Mapping[str, str],
    cache: Path | None = None,
    prior: Prior | None = None,
    sources: Mapping[str, str | None] | None = None,
) -> dict[str, pd.DataFrame]:
    """Return the result tables by name.

    ``not_applicable`` gives the reason for each method that gets a row although it has no kernels,
    and ``sources`` says where each covariate was read.
    """
    sample.check(settings.folds)
    if PAPER in settings.protocol and (sample.numeric or not sample.regressors.columns.empty):
        raise InputError("the paper's protocol is for classes of different people, with no covariate regressed out")
    reasons = {**not_applicable, **{stack.method: stack.not_applicable for stack in stacks if stack.not_applicable}}
    if not (stacks := applicable(stacks, sample)):
        raise InputError("; ".join(f"{method} does not apply: {reason}" for method, reason in reasons.items()))
    assessments = []
    rows = []
    nulls = []
    for protocol in protocols_of(sample, settings):
        log.info("Validating under the %s protocol", protocol)
        validations = validate(stacks, sample, protocol, settings, prior=prior)
        first = Assessment.of(validations[0], sample)
        found = [replace(first, validation=validation) for validation in validations]
        test = PermutationTest(stacks, sample, protocol, settings, prior)
        null = test.null(range(test.count), cache)
        own = [_metrics(each, found) | _significance(each.validation, test, null) for each in found]
        name = {"protocol": protocol, "optimistic": protocol == PAPER}
        own += [name | {"method": method, "note": f"not applicable: {reason}"} for method, reason in reasons.items()]
        rows += sorted(own, key=lambda row: [*METHODS, PRIOR, COHORT_ALONE, SELECTED].index(row["method"]))
        assessments += found
        nulls += null
    tables = _tables(rows, assessments, settings, sources or {}) | {
        "folds": pd.DataFrame(
            each.validation.name | {"repeat": repeat, "fold": fold, **choice}
            for each in assessments
            for (repeat, fold), choice in each.validation.choices.items()
        ),
        "permutations": pd.DataFrame(nulls, columns=None if nulls else [*_NAME, "permutation", first.figure]),
        "lookalikes": lookalikes(stacks, sample),
    }
    if settings.learning_curve:
        tables["learning_curve"] = learning_curve(stacks, sample, settings, prior)
    return tables


def validate_externally(
    method: str, scores: np.ndarray, sample: Sample, settings: EvaluationSettings, sources: Mapping[str, str | None]
) -> dict[str, pd.DataFrame]:
    """Return the tables of a model's scores for people who had no part in it."""
    validation = Validation(method, EXTERNAL, np.zeros((1, len(scores)), int), scores[None], {})
    assessment = Assessment.of(validation, sample)
    tables = _tables([_metrics(assessment, [])], [assessment], settings, sources)
    return {name: table for name, table in tables.items() if name != "predictions"}


def score_columns(scores: np.ndarray, classes: list[str]) -> dict[str, np.ndarray]:
    """Return the class or number and the score of each row of scores. Several classes get a score column each."""
    if not classes:
        return {"predicted": scores[:, 0], "score": scores[:, 0]}
    columns = {"predicted": np.array(classes, object)[predicted_labels(scores)], "score": scores.max(axis=1)}
    if len(classes) > 2:
        columns |= {f"score_{name}": column for name, column in zip(classes, scores.T, strict=True)}
    return columns


def _tables(
    rows: list[dict[str, Any]],
    assessments: list[Assessment],
    settings: EvaluationSettings,
    sources: Mapping[str, str | None],
) -> dict[str, pd.DataFrame]:
    metrics = pd.DataFrame(rows)
    figure = assessments[0].figure
    accuracies = [] if figure == "r" else ["accuracy", "balanced_accuracy"]
    leading = ["method", "protocol", "n", *accuracies, figure, f"{figure}_low", f"{figure}_high"]
    honest = [each for each in assessments if each.validation.protocol != PAPER]
    headline = _headline(honest)
    sample = assessments[0].sample
    return {
        **({"classes": compare_class_pairs(headline)} if headline and len(sample.classes) > 2 else {}),
        "extreme_values": list_extreme_values(sample),
        "metrics": metrics.reindex(columns=list(dict.fromkeys([*leading, *metrics.columns]))),
        "predictions": pd.concat([_predictions(each.validation, each.sample) for each in assessments]),
        "sites": _sites(honest, figure),
        "covariates": covariates_table(sample, headline, settings, sources),
    }


def _headline(assessments: list[Assessment]) -> Assessment | None:
    """The procedure that the model comes from, on the test set if there is one."""
    found = {(each.validation.protocol, each.validation.method): each for each in assessments}
    wanted = ((HELD_OUT, SELECTED), (NESTED, SELECTED), *found)
    return next((found[key] for key in wanted if key in found), None)


def _metrics(assessment: Assessment, rivals: list[Assessment]) -> dict[str, Any]:
    validation = assessment.validation
    row = validation.name | assessment.row()
    if validation.protocol == PAPER:
        return row | {"note": OPTIMISTIC}
    if np.isnan(row[assessment.figure]):
        return row | {"note": "no figure: too few people, or only one class, wherever people can be compared"}
    if np.isnan(row[f"{assessment.figure}_adjusted"]):
        return row | {"note": "no adjusted figure: the covariates alone almost determine the target"}
    for rival in rivals:
        name = rival.validation.method
        if name in (CONNECTOME, PRIOR, COHORT_ALONE) and validation.method not in (name, CONFOUNDS):
            sample = assessment.sample
            areas = (assessment.adjusted[0], rival.adjusted[0])
            gain = difference(*areas, sample.groups, validation.inflation, limit=2 if sample.numeric else 1)
            row |= gain.columns(f"{assessment.figure}_vs_{name.replace(' ', '_')}")
    if row.get("threshold_holds") is False:
        row["note"] = "the scores rank people within a new site, but the threshold does not carry over to it"
    return row


def _significance(validation: Validation, test: PermutationTest, null: list[dict[str, Any]]) -> dict[str, Any]:
    own = pd.DataFrame(row for row in null if row["method"] == validation.method)
    row: dict[str, Any] = {"permutations": len(own)}
    if "accuracy" in own:
        row |= {"shuffled_accuracy": own["accuracy"].mean(), "shuffled_accuracy_sd": own["accuracy"].std()}
    if "z" in own:
        row["z"] = test.observed[validation.method]
        row["p_value"] = p_value(row["z"], own["z"].tolist())
    return row


def _sites(assessments: list[Assessment], figure: str) -> pd.DataFrame:
    rows = []
    for each in assessments:
        sample = each.sample
        for site, name in enumerate(sample.site_names if len(sample.site_names) > 1 else []):
            people = (sample.sites == site) & each.validation.tested
            if people.any():
                rows.append(each.validation.name | {"site": name} | each.figures(people))
    return pd.DataFrame(rows, columns=None if rows else [*_NAME, "site", "n", figure])


def _predictions(validation: Validation, sample: Sample) -> pd.DataFrame:
    repeat, row = np.nonzero(validation.folds >= 0)
    people = sample.participants if sample.persons is None else sample.regressors[PERSON]
    return pd.DataFrame(
        {
            "participant_id": np.array(people)[row],
            "method": validation.method,
            "protocol": validation.protocol,
            "repeat": repeat,
            "fold": validation.folds[repeat, row],
            "label": sample.target[row] if sample.numeric else np.array(sample.classes)[sample.target[row]],
            **score_columns(validation.scores[repeat, row], sample.classes),
            "site": np.array(sample.site_names)[sample.sites[row]],
            **validation.name,
        }
    )
