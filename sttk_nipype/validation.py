"""Testing a saved model on a labelled cohort that had no part in it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .errors import InputError
from .evaluation.calibration import calibration_curve
from .evaluation.covariates import Given
from .evaluation.results import validate_externally
from .evaluation.sample import Sample
from .methods.base import People
from .methods.stack import facts_of
from .model import Model
from .settings import EvaluationSettings, covariate_name

LEAST_TESTED = 2


def external_tables(
    model: Model,
    people: People,
    predictions: pd.DataFrame,
    labels: Mapping[str, Any],
    covariates: Given,
    screened: Given,
    families: Mapping[str, str],
    settings: EvaluationSettings,
    sources: Mapping[str, str | None],
) -> dict[str, pd.DataFrame]:
    """Return ``predictions`` with the labels, and the figures of those who have one and did not train the model."""
    if model.classes:
        labels = {person: str(label) for person, label in labels.items()}
        if foreign := sorted(set(labels.values()) - set(model.classes)):
            raise InputError(f"the model's classes are {', '.join(model.classes)}, and not {', '.join(foreign)}")
    rows = predictions["observation" if "observation" in predictions else "participant_id"]
    outcome = rows.map(labels)
    trained = predictions["in_training_set"].isin([True])
    tested = (outcome.notna() & predictions["score"].notna() & ~trained).to_numpy()
    tables = {"predictions": predictions.assign(label=outcome, tested=tested)}
    if tested.sum() < LEAST_TESTED:
        return tables
    facts = dict(zip(people.ids, facts_of(people), strict=True))
    sample = Sample.of(
        rows[tested].tolist(),
        labels,
        numeric=not model.classes,
        classes=model.classes,
        families=families,
        persons=dict(zip(rows, predictions["participant_id"], strict=True)) if "observation" in predictions else None,
        covariates=covariates,
        screened=screened,
        measured=[facts.get(row, {}) for row in rows[tested]],
        settings=settings,
    )
    columns = [f"score_{name}" for name in model.classes] if len(model.classes) > 2 else ["score"]
    scores = predictions.loc[tested, columns].to_numpy(float)
    tables |= validate_externally(
        model.method, scores, sample, settings, {covariate_name(k): v for k, v in sources.items()}
    )
    if model.classes:
        chances = predictions.loc[tested, [f"probability_{name}" for name in model.classes]].to_numpy(float)
        tables["calibration"] = calibration_curve(chances, np.asarray(sample.target), model.classes)
    return tables
