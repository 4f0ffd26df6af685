"""What makes a cohort unfit for cross-validation."""

from statistics import median
from typing import Any

from bids_app.errors import UsageError, listing
from bids_app.inputs.cohort import Cohort
from bids_app.options import Options
from sttk_nipype.errors import InputError
from sttk_nipype.evaluation.sample import Sample
from sttk_nipype.settings import EvaluationSettings, check_covariate_names, covariate_name

from .design import design_of

LEAST_COVERAGE = 0.5


def check_design(cohort: Cohort, options: Options) -> None:
    _check_request(cohort, options)
    inputs = design_of(cohort)
    try:
        if not cohort.runs:
            raise InputError("no run is left to analyse")
        Sample.of(
            list(inputs["covariates"]),
            inputs["targets"] or inputs["labels"],
            numeric=bool(cohort.target_name),
            families=inputs["families"],
            persons=inputs["persons"],
            held_out=inputs["test_set"],
        ).check(options.folds)
    except InputError as error:
        reasons = [reason for person in cohort.people if not person.runs for reason in person.reasons[-1:]]
        raise InputError(f"{error}; left out: {listing(reasons, 2)}" if reasons else str(error)) from error


def without_poor_coverage(cohort: Cohort, qualities: dict[str, dict[str, Any]]) -> Cohort:
    """Leave out the runs whose brain mask is under half of the cohort's usual one."""
    sizes = {run.stem: qualities[run.stem]["BrainVoxels"] for run in cohort.runs}
    least = LEAST_COVERAGE * median(sizes.values()) if sizes else 0
    rule = f"covers under {LEAST_COVERAGE:.0%} of the brain that the median run does"
    return cohort.without_by_rule({stem: rule for stem, size in sizes.items() if size < least})


def _check_request(cohort: Cohort, options: Options) -> None:
    try:
        check_covariate_names(options.settings(EvaluationSettings), cohort.sources)
    except InputError as error:
        raise UsageError(f"{error}; add a column of your own with --covariates") from error
    for name in (covariate_name(each, [*cohort.sources]) for each in options.regress_out):
        if name == cohort.predicted_covariate:
            raise UsageError(f"--regress-out {name}: that is what is to be predicted")
        if name != "motion" and name in cohort.sources and cohort.sources[name] is None:
            raise UsageError(f"--regress-out {name}: no table gives it")
    plain = not (cohort.target_name or options.within_participant or options.regress_out or options.prior_model)
    if not plain and ("paper" in options.protocol or options.sensitivity):
        raise UsageError(
            "--protocol paper and --sensitivity redo the paper, and do not go with --target-column, "
            "--within-participant, --regress-out or --prior-model"
        )
    if options.learning_curve and "nested" not in options.protocol:
        raise UsageError("--learning-curve needs the nested protocol")
