"""``classes.tsv``: the figures and the verdict of each pair of three or more classes."""

from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .metrics import Assessment
from .verdict import BETTER, INCONCLUSIVE, Doubt

_FAMILY_WISE_LEVEL = 0.05


def compare_class_pairs(assessment: Assessment) -> pd.DataFrame:
    """Rank the people of two classes by the difference of those classes' scores."""
    classes = assessment.sample.classes
    minimum_z = -ndtri(_FAMILY_WISE_LEVEL / comb(len(classes), 2))
    rows = []
    for first, second in combinations(range(len(classes)), 2):
        pair = _select_pair(assessment, first, second)
        row = pair.validation.name | {"class_a": classes[first], "class_b": classes[second]}
        row |= {"n": pair.count_people(pair.validation.tested), **pair.plain.estimate.columns("auc")}
        row |= pair.get_adjusted_columns()
        if row["verdict"] == BETTER and pair.calibrated.estimate.z < minimum_z:
            row |= {"verdict": INCONCLUSIVE, "doubt": Doubt.MULTIPLE_PAIRS}
        rows.append(row)
    return pd.DataFrame(rows).drop(columns="optimistic")


def _select_pair(assessment: Assessment, first: int, second: int) -> Assessment:
    sample = assessment.sample
    validation = assessment.validation
    rows = np.flatnonzero(np.isin(sample.target, (first, second)))
    classes = [sample.classes[first], sample.classes[second]]
    pair = replace(sample.among(rows), classes=classes, target=(sample.target[rows] == second).astype(int))
    scores = validation.scores[:, rows][..., [second]] - validation.scores[:, rows][..., [first]]
    return Assessment.of(replace(validation, folds=validation.folds[:, rows], scores=scores), pair)
