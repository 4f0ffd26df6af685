"""Which cohorts can answer the question at all."""

import numpy as np
import pytest

from sttk_nipype.evaluation.metrics import Assessment
from sttk_nipype.evaluation.protocols import Validation
from sttk_nipype.evaluation.sample import Sample


@pytest.mark.parametrize(("sexes", "verdict"), [("FM", "cannot be judged"), ("??", "better than chance")])
def test_two_of_three_classes_that_differ_wholly_in_sex_cannot_be_compared(sexes, verdict):
    rng = np.random.default_rng(0)
    target = np.arange(90) % 3
    given = [["?", *sexes][label] for label in target]
    covariates = {row: {"sex": rng.choice(["F", "M"]) if sex == "?" else sex} for row, sex in enumerate(given)}
    sample = Sample.of(list(range(90)), dict(enumerate(map(str, target))), covariates=covariates)
    scores = 2 * np.eye(3)[target] + rng.standard_normal((90, 3))
    tested = Validation("sttk", "external", np.zeros((1, 90), int), scores[None], {})
    assert Assessment.of(tested, sample).row()["verdict"] == verdict
