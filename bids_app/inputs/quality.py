"""The conditions of ``--where`` that are about what was measured in each run."""

from collections.abc import Mapping
from typing import Any

from bids_app.errors import UsageError

from .cohort import Cohort
from .conditions import Condition
from .designs import check_test_set, only_pairs
from .headings import column_key

# By the name in a condition, the key in a run's quality sidecar.
MEASURES = {
    "mean_fd": "MeanFramewiseDisplacement",
    "volumes": "Volumes",
    "usable_volumes": "UsableVolumes",
    "censored_volumes": "CensoredVolumes",
    "dropped_volumes": "DroppedVolumes",
    "degrees_of_freedom": "DegreesOfFreedom",
    "brain_voxels": "BrainVoxels",
    "non_finite_voxels": "NonFiniteVoxels",
    "noise_level": "NoiseLevel",
    "registration_match": "RegistrationMatch",
}


def measure_of(condition: Condition) -> str | None:
    key = "meanfd" if column_key(condition.name) == "motion" else column_key(condition.name)
    return next((measure for name, measure in MEASURES.items() if column_key(name) == key), None)


def with_quality(cohort: Cohort, qualities: Mapping[str, Mapping[str, Any]]) -> Cohort:
    """Leave out the runs that break a condition, and check the design again. ``qualities`` is by the run's stem."""
    for condition in cohort.quality_conditions:
        measure = measure_of(condition) or ""
        rules = {}
        values = []
        for person in cohort.included:
            for run in person.runs:
                value = qualities.get(run.stem, {}).get(measure)
                if value is None and measure == MEASURES["mean_fd"]:
                    value = person.run_covariates.get(run.stem, {}).get("motion")
                values += [] if value is None else [value]
                if rule := condition.breach([] if value is None else [value]):
                    rules[run.stem] = rule
        if cohort.runs and len(rules) == len(cohort.runs):
            found = f"its values are {min(values):g} to {max(values):g}" if values else "it is not known for any"
            raise UsageError(f"{condition}: no run meets it; {found}")
        cohort = cohort.without_by_rule(rules)
    cohort = only_pairs(cohort)
    check_test_set(cohort)
    return cohort
