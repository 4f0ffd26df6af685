"""A cohort in the terms of the library's nodes."""

from statistics import mean
from typing import Any

from bids_app.inputs.acquisition import SCANNER, combine_runs
from bids_app.inputs.cohort import Cohort, Person, summed_up
from bids_app.inputs.dataset import Run
from bids_app.planning.study import Study
from sttk_nipype.settings import COVARIATES


def row_of(person: Person, run: Run) -> str:
    """Name what a run is averaged into: its participant or, in a paired design, one condition of theirs."""
    return f"{person.id} ({person.run_labels[run.stem]})" if person.run_labels else person.id


def design_of(cohort: Cohort) -> dict[str, Any]:
    """Return what the tables say, by row."""
    inputs: dict[str, Any] = {name: {} for name in ("labels", "targets", "covariates", "families", "persons")}
    inputs |= {"participants": [], "test_set": []}
    for person in cohort.included:
        for run in person.runs:
            row = row_of(person, run)
            inputs["participants"].append(row)
            own = [person.run_covariates.get(each.stem, {}) for each in person.runs if row_of(person, each) == row]
            inputs["covariates"][row] = person.covariates | summed_up(own)
            if person.target is not None:
                inputs["targets"][row] = person.target
            elif label := person.run_labels.get(run.stem, person.label):
                inputs["labels"][row] = label
            if person.family:
                inputs["families"][row] = person.family
            if person.run_labels:
                inputs["persons"][row] = person.id
            if person.tested:
                inputs["test_set"].append(row)
    return inputs


def measured_design(study: Study, cohort: Cohort, qualities: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Add what the app knows of the runs and their features do not, and say where each covariate came from."""
    inputs = design_of(cohort)
    runs: dict[str, list[Run]] = {}
    for row, run in zip(inputs["participants"], cohort.runs, strict=True):
        runs.setdefault(row, []).append(run)
    inputs["screened"] = {row: summed_up(cohort.screened.get(run.stem, {}) for run in own) for row, own in runs.items()}
    for row, own in runs.items():
        # An unknown scanner gets a column too, so that the results say that it is unknown.
        inputs["covariates"][row] |= {SCANNER: None} if cohort.sources.get(SCANNER, "") is None else {}
        inputs["covariates"][row] |= combine_runs([cohort.acquisition.get(run.stem, {}) for run in own])
        sizes = [float(job.source.voxel_sizes.prod()) ** (1 / 3) for job in study.jobs_of(own)]
        inputs["covariates"][row]["voxel_size"] = round(mean(sizes), 3)
        if own[0].raw:
            corrected = [float(qualities[run.stem].get("DistortionCorrected", False)) for run in own]
            inputs["covariates"][row]["distortion_correction"] = mean(corrected)
    sources = {name: cohort.sources.get(name, "the images") for name in (*COVARIATES, *cohort.sources)}
    if any(quality.get("MeanFramewiseDisplacement") is not None for quality in qualities.values()):
        sources["motion"] = "the runs' motion estimates"
    return inputs | {"sources": sources}


def dropped_covariates(cohort: Cohort, asked: tuple[str, ...]) -> tuple[str, ...]:
    """The target is never its own covariate, even where it is measured too."""
    return (*asked, *cohort.dropped_aliases, *cohort.design_variables, *filter(None, [cohort.predicted_covariate]))
