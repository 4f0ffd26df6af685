"""What is to be computed: the selected runs as jobs, and the recipes of their features."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from bids_app.errors import listing, refuse
from bids_app.inputs.cohort import Cohort
from bids_app.inputs.dataset import Run
from bids_app.inputs.selection import select_runs
from bids_app.inputs.validation import bids_flaws
from bids_app.options.features import FeatureOptions
from sttk_nipype.errors import InputError
from sttk_nipype.methods import get_method
from sttk_nipype.numerics.progress import map_with_progress
from sttk_nipype.preprocessing.template import SPACE
from sttk_nipype.scans.atlas import read_atlas
from sttk_nipype.scans.filenames import NATIVE_SPACES
from sttk_nipype.settings import CleaningSettings, FeatureSettings, Recipe

from .checks import cohort_problems
from .jobs import FlawedSidecar, Job, lacking_confounds, make_job
from .plan import Plan, make_plan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    """Jobs and errors are by the stem of their run."""

    options: FeatureOptions
    plan: Plan
    settings: FeatureSettings
    space: str
    jobs: dict[str, Job]
    errors: dict[str, InputError]

    @classmethod
    def of(
        cls,
        options: FeatureOptions,
        plan: Plan,
        runs: list[Run],
        folder: Path,
        cleaning: CleaningSettings,
        settings: FeatureSettings,
    ) -> Study:
        """Make a job of each run, on the plan's grid, or note why it cannot be used."""
        study = cls(options, plan, settings, SPACE if runs[0].raw else plan.version.space, {}, {})
        extracts = any(get_method(method).extracts for method in options.methods)
        least = (settings.timepoints if extracts else settings.length) or 0
        partly = bool(lacking_confounds(runs))

        def add(run: Run) -> None:
            used = replace(run, confounds=None) if partly else run
            try:
                job = make_job(used, folder, options, cleaning, plan.grid)
                if job.length < least and not job.exclusion:
                    raise InputError(
                        f"{run.bold}: its {job.length} volumes are fewer than the {least} "
                        "that are extracted from every run"
                    )
                study.jobs[run.stem] = job
            except InputError as error:
                study.errors[run.stem] = error

        map_with_progress(add, runs, "Checks of headers and tables")
        return study

    def jobs_of(self, runs: list[Run]) -> list[Job]:
        return [self.jobs[run.stem] for run in runs if run.stem in self.jobs]

    def errors_of(self, runs: list[Run]) -> list[InputError]:
        return [self.errors[run.stem] for run in runs if run.stem in self.errors]

    def exclusions(self) -> dict[str, str]:
        """Return the message for each run that its header or table excludes."""
        return {stem: f"{stem}: {job.exclusion}" for stem, job in self.jobs.items() if job.exclusion}

    def check(self, runs: list[Run], *more: InputError, compared: bool) -> None:
        """Refuse with all problems at once, if one stops the work. Runs that are ``compared`` need a template."""
        problems = [*more, *cohort_problems(runs)]
        if not self.options.skip_bids_validation:
            problems += bids_flaws(runs)
        if compared and runs and self.space in NATIVE_SPACES:
            problems.append(
                InputError(
                    f"{runs[0].bold}: it is in {self.space or 'native'} space, where people cannot be compared; "
                    "use images in a template space, with its name in theirs (space-MNI152NLin6Asym)"
                )
            )
        errors = self.errors_of(runs)
        if problems or (not self.options.skip_failed and any(isinstance(e, FlawedSidecar) for e in errors)):
            refuse([*problems, *errors])

    def not_applicable(self, runs: list[Run]) -> dict[str, str]:
        """Return the methods that the lengths of these runs rule out, with the reason."""
        lengths = [self.settings.length or job.length for job in self.jobs_of(runs) if not job.exclusion] or [0]
        reasons = {method: get_method(method).length_conflict(lengths) for method in self.options.methods}
        return {method: reason for method, reason in reasons.items() if reason}

    def method_recipes(self, runs: list[Run]) -> list[Recipe]:
        ruled_out = self.not_applicable(runs)
        if len(ruled_out) == len(self.options.methods):
            refuse(f"{method} does not apply: {reason}" for method, reason in ruled_out.items())
        return [Recipe(method, self.settings) for method in self.options.methods if method not in ruled_out]

    def rate_recipes(self, shortest: int | None = None) -> dict[float, Recipe]:
        """Return sttk at each extraction rate of the sensitivity analysis that the shortest run allows."""
        if not self.options.sensitivity:
            return {}
        most = min(*self.plan.lengths, shortest) if shortest else min(self.plan.lengths)
        middle = median(self.plan.lengths)
        recipes = {}
        for tenths in range(1, 11):
            rate = tenths / 10
            count = round(rate * middle)
            if 2 <= count <= most:
                variant = "" if count == self.settings.timepoints else f"N{count}"
                recipes[rate] = Recipe("sttk", replace(self.settings, timepoints=count), variant)
        return recipes

    def recipes(self, runs: list[Run]) -> list[Recipe]:
        return list(dict.fromkeys([*self.method_recipes(runs), *self.rate_recipes().values()]))


def open_study(options: FeatureOptions, folder: Path, recorded: dict[str, Any] | None) -> tuple[Study, Cohort]:
    """Select the runs and read their headers. ``recorded`` is the plan, if an earlier call has made it."""
    cleaning = options.settings(CleaningSettings)
    if recorded:
        plan = Plan.of(recorded)
        _, cohort = select_runs(options, plan.version)
        check_confounds(cohort.runs, options.denoise_strategy)
    else:
        version, everyone = select_runs(replace(options, participant_label=()))
        plan = make_plan(version, everyone.runs, cleaning)
        cohort = select_runs(options, version)[1] if options.participant_label else everyone
        check_confounds(everyone.runs, options.denoise_strategy)
    if options.atlas:
        read_atlas(options.atlas)
    settings = options.settings(FeatureSettings).for_lengths(plan.lengths)
    grid = plan.grid.coarsened(options.voxel_size) if plan.grid and not cohort.runs[0].raw else None
    study = Study.of(options, replace(plan, grid=grid), cohort.runs, folder, cleaning, settings)
    return replace(study, plan=plan), cohort


def check_confounds(runs: list[Run], strategy: str) -> None:
    """Denoising a part of a cohort would itself make a difference between people."""
    if lacking := lacking_confounds(runs):
        names = listing((run.bold for run in lacking), 3)
        if strategy != "none":
            raise InputError(
                f"{names}: no table of confounds or motion, although other runs have one; "
                "add it, or give --denoise-strategy none"
            )
        log.warning("%s: no table of confounds or motion, so no run's table is used and nothing is censored", names)
