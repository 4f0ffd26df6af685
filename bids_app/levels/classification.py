"""Running the classification workflow on a cohort's features."""

import logging
import shutil
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from bids_app.execution.cluster import submit_workflow
from bids_app.execution.local import run_workflow
from bids_app.execution.plugin import read_plugin
from bids_app.inputs.cohort import Cohort
from bids_app.inputs.region_names import region_names
from bids_app.inputs.text import read_json
from bids_app.options import Options
from bids_app.outputs import derivatives
from bids_app.planning.resources import group_memory_mb, group_threads
from bids_app.planning.study import Study
from sttk_nipype.formats.models import load_model
from sttk_nipype.formats.tables import read_table, write_table
from sttk_nipype.methods import METHODS, get_method
from sttk_nipype.settings import EvaluationSettings
from sttk_nipype.workflows import init_classification_wf

from .design import dropped_covariates, measured_design

log = logging.getLogger(__name__)
_PERMUTATIONS_PER_JOB = 20


def classify(
    options: Options, study: Study, cohort: Cohort, qualities: dict[str, dict[str, Any]], work: Path, folder: Path
) -> dict[str, Any]:
    """Write the result tables, the maps and the model into ``folder``, and return the facts for its provenance."""
    jobs = study.jobs_of(cohort.runs)
    evaluation = options.settings(EvaluationSettings)
    evaluation = replace(evaluation, drop_covariates=dropped_covariates(cohort, options.drop_covariates))
    log.info("Classifying %d participants", len(cohort.included))
    by_rate = study.rate_recipes(min(quality["UsableVolumes"] for quality in qualities.values()))
    shuffles = max(map(evaluation.permutations_of, evaluation.protocol))
    threads = group_threads(options, len(cohort.included))
    workflow = init_classification_wf(
        settings=evaluation,
        sensitivity_rates=list(by_rate) if options.sensitivity else None,
        permutation_batches=-(-shuffles // _PERMUTATIONS_PER_JOB) if options.use_plugin else 0,
        export=options.export,
        omp_nthreads=threads,
        mem_gb=group_memory_mb(len(cohort.included), threads) / 1000,
    )
    recipes = study.method_recipes(cohort.runs)
    workflow.inputs.inputnode.trait_set(
        factors_files=[[str(derivatives.factors(job, recipe).path) for recipe in recipes] for job in jobs],
        rate_factors_files=[[str(derivatives.factors(job, each).path) for each in by_rate.values()] for job in jobs],
        **{name: value for name, value in _cohort_inputs(options, study, cohort, qualities).items() if value},
    )
    if options.use_plugin:
        outputs = submit_workflow(workflow, work, options, read_plugin(options.use_plugin))
    else:
        outputs = run_workflow(workflow, work, options)
    for path in [
        *outputs.get("importance_files", []),
        *(outputs[name] for name in outputs if name.endswith(("_file", "_dir"))),
    ]:
        shutil.move(path, folder)
    if options.sensitivity:
        run = jobs[0].run
        quality = qualities[jobs[0].run.stem]
        energy = read_table(derivatives.energy(jobs[0], recipes[0]).path)[quality["DroppedVolumes"] :]
        example = energy.assign(participant_id=run.participant, signal=quality["ExampleVoxel"])
        write_table(folder / "example_voxel.tsv", example)
    summary = outputs["summary"]
    weights = summary.get("ModelWeights", {})
    model = {"ModelMethod": " + ".join(sorted(weights, key=weights.get, reverse=True)) or None}
    return _facts(options, study, cohort, qualities, folder) | summary | model


def _cohort_inputs(
    options: Options, study: Study, cohort: Cohort, qualities: dict[str, dict[str, Any]]
) -> dict[str, Any]:
    runs = cohort.runs
    about = {
        "input_smoothed": runs[0].smoothed,
        "input_filtered": runs[0].filtered,
        "column": cohort.target_name or cohort.label_name,
        "covariates": list(options.covariates),
        "drop_covariates": list(options.drop_covariates),
        "datasets": _dataset_names(options),
    }
    return measured_design(study, cohort, qualities) | {
        "run_names": [str(run.bold) for run in runs],
        "positive_class": cohort.positive_class,
        "not_applicable": study.not_applicable(runs),
        "atlas": study.settings.atlas and str(study.settings.atlas),
        "prior_model": options.prior_model and str(options.prior_model),
        "region_names": region_names(options.atlas),
        "space": study.space,
        "about": about,
        "cache_dir": str(options.work / "cache"),
    }


def _prior_facts(path: Path) -> dict[str, Any]:
    model = load_model(path)
    return {
        "Method": model.method,
        "Classes": model.classes,
        "OverlapChecked": model.trainees is not None,
    } | model.about


def _dataset_names(options: Options) -> list[str]:
    descriptions = [root / "dataset_description.json" for root in options.roots]
    return [str(read_json(path).get("Name", "")) if path.exists() else path.parent.name for path in descriptions]


def _facts(
    options: Options, study: Study, cohort: Cohort, qualities: dict[str, dict[str, Any]], folder: Path
) -> dict[str, Any]:
    """Return what the report's methods paragraph needs beyond the settings."""
    evaluation = options.settings(EvaluationSettings)
    jobs = study.jobs_of(cohort.runs)
    evaluated = read_table(folder / "metrics.tsv").dropna(subset="n")["method"].unique()

    def count(key: str) -> int:
        return sum(bool(qualities[job.run.stem].get(key)) for job in jobs)

    return {
        "Datasets": _dataset_names(options),
        "Target": cohort.target_name,
        "Families": cohort.sources.get("family"),
        "DroppedAliases": list(cohort.dropped_aliases),
        "Decisions": list(cohort.decisions),
        "PositiveClass": cohort.positive_class,
        "Selectable": [name for name in evaluated if name in METHODS and get_method(name).selectable],
        "Space": study.space,
        "Atlas": study.settings.atlas and (options.atlas.name if options.atlas else "that of the prior model"),
        "Prior": options.prior_model and _prior_facts(options.prior_model),
        "Input": {"Pipeline": jobs[0].run.pipeline, "Treatment": str(jobs[0].run.treatment)},
        "Grid": str(jobs[0].grid),
        "Timepoints": study.settings.timepoints,
        "Repeats": {
            name: evaluation.repeats_of(name, sum(not each.tested for each in cohort.included))
            for name in evaluation.protocol
        },
        "Cleaning": [
            asdict(cleaning) | {"runs": runs} for cleaning, runs in Counter(job.cleaning for job in jobs).most_common()
        ],
        "Runs": {
            "All": len(jobs),
            "Raw": sum(job.run.raw for job in jobs),
            "ThroughT1w": count("ThroughT1w"),
            "SliceTimingCorrected": count("SliceTimingCorrected"),
            "DistortionCorrected": count("DistortionCorrected"),
            "WithConfounds": sum(job.run.raw or bool(job.run.confounds) for job in jobs),
            "LowPassAboveNyquist": sum(job.above_nyquist for job in jobs),
        },
    }
