"""``--prior-model``: cleaning and describing a cohort as the model of another one needs."""

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from bids_app.errors import MissingInput, UsageError
from bids_app.inputs.cohort import Cohort
from bids_app.inputs.selection import select_runs
from bids_app.options import DECLARED, Options
from bids_app.planning.plan import Plan, make_plan
from bids_app.planning.study import Study, check_confounds
from sttk_nipype.atomic import atomic_path
from sttk_nipype.formats.models import load_model
from sttk_nipype.methods import METHODS, get_method
from sttk_nipype.model import Model
from sttk_nipype.priors import class_order
from sttk_nipype.scans.atlas import read_atlas
from sttk_nipype.scans.pipelines import Treatment
from sttk_nipype.settings import CleaningSettings, FeatureSettings

from .scoring import check_treatment


def open_for_prior(options: Options) -> tuple[Options, Study, Cohort]:
    assert options.prior_model
    if not options.prior_model.is_file():
        raise MissingInput(f"{options.prior_model}: no such file; give the model.npz of an analysis")
    model = load_model(options.prior_model)
    needed = _get_feature_settings(model)
    options = _taking_over(options, model)
    if options.atlas:  # Its file has the numbers by which a label table names the regions.
        needed.pop("atlas", None)
    version, everyone = select_runs(replace(options, participant_label=()), wanted_space=model.space)
    cohort = select_runs(options, version)[1] if options.participant_label else everyone
    check_confounds(everyone.runs, model.cleaning.denoise_strategy)
    plan = make_plan(version, everyone.runs, options.settings(CleaningSettings))
    _check_planned_options(options, plan, model)
    plan = replace(plan, grid=model.grid)
    settings = replace(options.settings(FeatureSettings), **needed).for_lengths(plan.lengths)
    study = Study.of(options, plan, cohort.runs, options.output_dir, model.cleaning, settings)
    model.check_space(str(cohort.runs[0].bold), study.space)
    check_treatment(model, cohort.runs, options.input_type)
    return options, study, cohort


def check_given_options(given: Mapping[str, Any], model_path: Path) -> None:
    """Refuse an option that the user gave with another value than the model's, even if that is its default."""
    model = load_model(model_path)
    # The model's settings omit the steps that its input came with, as they would be omitted for this cohort.
    treatment = Treatment(model.about.get("input_smoothed", False), model.about.get("input_filtered", False))
    for name, required in _get_fixed_options(model).items():
        value = tuple(sorted(set(given[name]))) if isinstance(given.get(name), tuple) else given.get(name)
        is_skipped = name in treatment.skipped_settings and value == DECLARED[name].default
        if value not in (required, None, "auto") and not is_skipped:
            raise UsageError(
                f"--{name.replace('_', '-')} {value}: the model sets it to {required} ({model_path}); "
                "leave the option out"
            )


def check_prior(options: Options, cohort: Cohort) -> None:
    """Refuse a prior whose classes are not the cohort's, before any work."""
    if options.prior_model:
        class_order(load_model(options.prior_model), cohort.classes)


def with_atlas_file(study: Study, cache: Path) -> Study:
    """Nodes take files, and a model holds its atlas as an image."""
    atlas = study.settings.atlas
    if atlas is None or isinstance(atlas, os.PathLike):
        return study
    path = cache / f"atlas-{read_atlas(atlas).digest}.nii.gz"
    with atomic_path(path) as partial:
        atlas.to_filename(partial)
    return replace(study, settings=replace(study.settings, atlas=path))


def _get_feature_settings(model: Model) -> dict[str, Any]:
    return {name: getattr(model.settings, name) for method in model.methods for name in get_method(method).uses}


def _get_fixed_options(model: Model) -> dict[str, Any]:
    values = asdict(model.cleaning) | _get_feature_settings(model)
    return {name: value for name, value in values.items() if name in DECLARED and name != "atlas"}


def _taking_over(options: Options, model: Model) -> Options:
    """Return the options with the model's cleaning and features."""
    if options.atlas and "atlas" in _get_feature_settings(model):
        atlas = model.settings.atlas
        if atlas is None or read_atlas(atlas).digest != read_atlas(options.atlas).digest:
            raise UsageError(f"--atlas {options.atlas}: the prior model has other regions; leave the option out")
    methods = tuple(name for name in METHODS if name in (*options.methods, *model.methods))
    return replace(options, methods=methods, **_get_fixed_options(model))


def _check_planned_options(options: Options, plan: Plan, model: Model) -> None:
    """Refuse the options whose effect depends on the headers. Their defaults are in every settings.toml."""
    if plan.grid and options.voxel_size != DECLARED["voxel_size"].default:
        sizes = plan.grid.coarsened(options.voxel_size).voxel_sizes
        if not np.allclose(sizes, model.grid.voxel_sizes, rtol=0.01):
            raise UsageError(
                f"--voxel-size {options.voxel_size:g}: the prior model needs {model.grid}; leave the option out"
            )
    required = _get_feature_settings(model).get("timepoints")
    if required and options.extraction_rate != DECLARED["extraction_rate"].default:
        settings = FeatureSettings(extraction_rate=options.extraction_rate).for_lengths(plan.lengths)
        if settings.timepoints != required:
            raise UsageError(
                f"--extraction-rate {options.extraction_rate:g}: the prior model needs {required} volumes of each run; "
                "leave the option out"
            )
