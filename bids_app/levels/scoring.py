"""What a model needs of new scans, and its scores for them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from bids_app.errors import listing
from bids_app.inputs.cohort import Cohort
from bids_app.inputs.dataset import Run
from bids_app.inputs.labels import with_known_outcomes
from bids_app.inputs.selection import select_runs
from bids_app.options import Options
from bids_app.outputs import derivatives
from bids_app.outputs.cohort_table import cohort_table
from bids_app.planning.plan import Plan
from bids_app.planning.resources import cpu_count
from bids_app.planning.study import Study, check_confounds
from sttk_nipype.errors import InputError
from sttk_nipype.formats.tables import write_table
from sttk_nipype.model import Model
from sttk_nipype.scans.filenames import NATIVE_SPACES
from sttk_nipype.settings import COVARIATES, covariate_name

from .design import dropped_covariates, measured_design


def open_for_model(options: Options, model: Model, folder: Path) -> tuple[Options, Study, Cohort]:
    options = replace(options, methods=tuple(model.methods), sensitivity=False)
    version, cohort = select_runs(options, wanted_space=model.space)
    check_confounds(cohort.runs, model.cleaning.denoise_strategy)
    study = Study.of(options, Plan(version, model.grid, []), cohort.runs, folder, model.cleaning, model.settings)
    if study.space not in NATIVE_SPACES:
        model.check_space(str(cohort.runs[0].bold), study.space)
    check_treatment(model, cohort.runs, options.input_type)
    cohort = with_known_outcomes(
        cohort,
        replace(options, within_participant=options.within_participant or model.paired),
        options.roots,
        classes=model.classes,
        column=model.about.get("column"),
        covariates=model.about.get("covariates", ()),
        required=model.needs,
        dropped=_dropped(options, model),
    )
    if lacking := [name for name in model.needs if name != "motion" and cohort.sources.get(name, "") is None]:
        raise InputError(f"the model needs each participant's {listing(lacking)}, and no table gives that")
    return options, study, cohort


def check_treatment(model: Model, runs: list[Run], input_type: str) -> None:
    for run in runs if input_type != "cleaned" else []:
        model.check_treatment(str(run.bold), run.smoothed, run.filtered, "--input-type cleaned")


def score(
    options: Options, model: Model, study: Study, cohort: Cohort, qualities: dict[str, dict[str, Any]], folder: Path
) -> dict[str, Any]:
    """Write the tables of a prediction into ``folder``, and return the facts for its provenance."""
    from sttk_nipype.interfaces import Predict

    recipes = study.recipes(cohort.runs)
    jobs = study.jobs_of(cohort.runs)
    design = measured_design(study, cohort, qualities)
    node = Predict(
        model_file=options.model,
        factors_files=[str(derivatives.factors(job, recipe).path) for recipe in recipes for job in jobs],
        participants=design["participants"] * len(recipes),
        labels=design["targets"] or design["labels"],
        drop_covariates=list(dropped_covariates(cohort, _dropped(options, model))),
        num_threads=cpu_count(options),
        **{name: design[name] for name in ("covariates", "screened", "families", "persons", "sources")},
    )
    node.run(cwd=str(folder))
    write_table(folder / "cohort.tsv", cohort_table(cohort, qualities))
    facts: dict[str, Any] = {
        "Method": model.method,
        "Classes": model.classes,
        "Space": model.space,
        "Needs": model.needs,
    }
    facts |= {"KnowsTrainingSet": model.trainees is not None, "Screens": model.screen is not None}
    positive = model.classes[1] if len(model.classes) == 2 else None
    return {
        "Model": facts | model.about,
        "PositiveClass": positive,
        "Target": None if model.classes else model.about.get("column"),
        "DroppedAliases": list(cohort.dropped_aliases),
        "Decisions": list(cohort.decisions),
    }


def _dropped(options: Options, model: Model) -> tuple[str, ...]:
    """A model is tested with the adjustment that it was validated with, as far as that names standard covariates."""
    inherited = [name for name in model.about.get("drop_covariates", ()) if covariate_name(name) in COVARIATES]
    return (*options.drop_covariates, *inherited)
