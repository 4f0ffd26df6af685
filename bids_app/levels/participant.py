"""The participant level: each run's features, computed once."""

import logging
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from itertools import compress
from typing import Any

from bids_app.console import Progress, loading
from bids_app.errors import grouped, listing, refuse
from bids_app.execution.local import in_parallel, scratch_folder
from bids_app.execution.plugin import read_plugin
from bids_app.inputs.cohort import Cohort
from bids_app.options import RECORDED, Options
from bids_app.outputs import derivatives
from bids_app.outputs.dataset import create_dataset, link_names
from bids_app.outputs.digests import digest
from bids_app.outputs.latest import give_plain_names
from bids_app.outputs.page_files import files_of_jobs
from bids_app.outputs.record import Record, extend_record, read_record
from bids_app.planning.dry_run import print_dry_run
from bids_app.planning.durations import run_seconds, side_by_side
from bids_app.planning.grounds import grounds_of_plan
from bids_app.planning.jobs import Job
from bids_app.planning.raw_steps import warn_of_unused_field_maps
from bids_app.planning.resources import run_memory_mb, threads_per_run, worker_count
from bids_app.planning.study import Study, open_study
from bids_app.reports.participant.steps import doubts
from sttk_nipype.errors import InputError
from sttk_nipype.methods import get_method
from sttk_nipype.numerics.progress import map_with_progress, with_progress
from sttk_nipype.preprocessing.programs import get_program_versions
from sttk_nipype.preprocessing.template import FINE_GRID, template
from sttk_nipype.settings import Recipe

from .pages import update_latest_pages

log = logging.getLogger(__name__)


def run_participant_level(options: Options) -> None:
    given = options.as_plain(RECORDED)  # What a prior model sets is not for a later call to take over.
    options, study, cohort, plans = open_own_study(options)
    if not check_or_dry_run(options, study, cohort):
        return
    extend_record(options.output_dir, Record([given], plans))
    if options.prior_model:
        from .prior import with_atlas_file

        study = with_atlas_file(study, options.work / "cache")
    compute_features(options, study, cohort)
    if not options.skip_reports and not (options.output_dir / "group" / "index.html").exists():
        from bids_app.reports.index import write_index  # With the group level's code, which is slow to load.

        write_index(options.output_dir)  # The participants' pages link to it.
    log.info("The features are in %s", options.output_dir)


def open_own_study(options: Options) -> tuple[Options, Study, Cohort, dict[str, dict[str, Any]]]:
    """Return the options with what a prior model sets, the study, its cohort, and the plans to record."""
    if options.prior_model:
        from .prior import open_for_prior  # With all that a model needs, which is slow to load.

        return *open_for_prior(options), {}
    return options, *_open_planned_study(options)


def _open_planned_study(options: Options) -> tuple[Study, Cohort, dict[str, dict[str, Any]]]:
    """Return the study, its cohort, and the plans to record.

    A call on some participants takes a recorded plan if nothing that it follows from has changed.
    Any other call reads all headers anyway.
    """
    if not options.participant_label:
        return *open_study(options, options.output_dir, None), {}
    key = digest(grounds_of_plan(options))
    recorded = read_record(options.output_dir).plans.get(key)
    study, cohort = open_study(options, options.output_dir, recorded)
    return study, cohort, {} if recorded else {key: asdict(study.plan)}


def check_or_dry_run(options: Options, study: Study, cohort: Cohort, *problems: InputError) -> bool:
    """Refuse what cannot be done. Unless this is a dry run, prepare the output folder and return True."""
    if options.dry_run:
        print_dry_run(study, cohort, options, derivatives.missing)
    study.check(cohort.runs, *problems, compared=options.level != "participant")
    if not options.dry_run:
        create_dataset(options.root_names, options)
        for sentence in cohort.decisions:
            log.info("%s", sentence)
    elif not options.skip_failed:
        refuse(study.errors_of(cohort.runs))
    return not options.dry_run


def compute_features(options: Options, study: Study, cohort: Cohort) -> Cohort:
    """Compute what is missing or stale, and show it. Returns the cohort without its unusable runs.

    A run that fails does not stop the others.
    """
    runs = cohort.runs
    recipes = study.recipes(runs)
    jobs = study.jobs_of(runs)
    failed = {run.stem: str(study.errors[run.stem]) for run in runs if run.stem in study.errors}
    if failed and options.stop_on_first_crash:
        raise InputError(next(iter(failed.values())))
    for line in grouped(failed.values()):
        log.error("%s", line)
    stale = map_with_progress(partial(_is_pending, options, recipes), jobs, "Checks of earlier results")
    pending = list(compress(jobs, stale))
    _announce(study, cohort, len(pending))
    if pending:
        failed |= _compute_pending(options, recipes, pending)

    qualities = derivatives.qualities(jobs)
    excluded = {stem: quality["Excluded"] for stem, quality in qualities.items() if quality.get("Excluded")}
    for line in grouped(f"{stem}: it is excluded: {reason}" for stem, reason in excluded.items()):
        log.warning("%s", line)
    for line in grouped(f"{stem}: {doubt}" for stem, quality in qualities.items() for doubt in doubts(quality)):
        log.warning("%s", line)
    if options.level != "predict":  # A prediction shows its runs in its own folder.
        _make_latest(options, study, jobs, recipes)
    if failed and not options.skip_failed:
        raise InputError(
            f"{len(failed)} of {len(runs)} runs failed, and the others are kept; "
            "repair their files, or leave them out with --skip-failed"
        )
    reasons = {stem: _without_roots(message, options) for stem, message in failed.items()}
    return cohort.without(reasons | {stem: f"{stem}: {reason}" for stem, reason in excluded.items()})


def _compute_pending(options: Options, recipes: list[Recipe], jobs: list[Job]) -> dict[str, str]:
    """Return the message of each run that fails, by its stem."""
    names = link_names(options.output_dir)
    jobs = [
        replace(job, run=replace(job.run, dataset=names.get(job.run.root.as_uri(), job.run.dataset))) for job in jobs
    ]
    failed = {}
    workers = 1 if options.use_plugin else worker_count(options, jobs, options.methods)
    progress = Progress(len(jobs), workers, side_by_side([run_seconds(job, recipes) for job in jobs], workers))
    with closing(_process(options, recipes, jobs, workers, progress.remind)) as results:
        for job, failure in progress.of(results, lambda result: result[0].run.stem):
            if failure and options.stop_on_first_crash:
                raise InputError(failure)
            if failure:
                failed[job.run.stem] = failure
    for line in grouped(sorted(failed.values())):
        log.error("%s", line)
    return failed


def _without_roots(message: str, options: Options) -> str:
    """The reason goes into tables and pages, which are shared."""
    for root in sorted({*options.roots, options.output_dir, options.work}, reverse=True):
        message = message.replace(f"{root}/", "")
    return message


def _make_latest(options: Options, study: Study, jobs: list[Job], recipes: list[Recipe]) -> None:
    """Give this call's files their plain names, and show them on the participants' pages."""
    for job in with_progress(jobs, "Names of the latest results"):
        files = derivatives.every_file(job, recipes, options.save_preprocessed)
        give_plain_names(options.output_dir, job.run.participant, files)
    update_latest_pages(files_of_jobs(jobs, study.settings), options, draw=not options.skip_reports)


def _announce(study: Study, cohort: Cohort, pending: int) -> None:
    jobs = study.jobs_of(cohort.runs)
    for method, reason in study.not_applicable(cohort.runs).items():
        log.warning("%s does not apply: %s", method, reason)
    facts = [f"{len(cohort.runs)} runs, {len(jobs) - pending} of them up to date", *(str(job.grid) for job in jobs[:1])]
    if any(get_method(name).extracts for name in study.options.methods):
        facts.append(f"{study.settings.timepoints} volumes are extracted from each")
    log.info("; ".join(facts))
    warn_of_unused_field_maps(jobs)
    if coarse := [job.run.stem for job in jobs if job.above_nyquist]:
        names = listing(coarse, 2)
        log.warning("The low-pass lies above the Nyquist frequency of %s, which get the high-pass only", names)


def _is_pending(options: Options, recipes: list[Recipe], job: Job) -> bool:
    if scratch_folder(options, job.run.stem).exists():  # Its job was interrupted.
        return True
    return bool(derivatives.missing(job, recipes)) or (
        options.save_preprocessed and derivatives.lacks_preprocessed(job)
    )


def _process(
    options: Options, recipes: list[Recipe], jobs: list[Job], workers: int, waiting: Callable[[], None]
) -> Generator[tuple[Job, str | None]]:
    with loading():
        from .run import process_run  # With Nipype, which a finished dataset need not wait for.

    threads = threads_per_run(options, workers)
    work = partial(process_run, replace(options, omp_nthreads=threads), options.save_preprocessed, recipes)
    if options.use_plugin:
        from bids_app.execution.cluster import submit_each

        needs = {job.run.stem: (threads, run_memory_mb(job, options.methods)) for job in jobs}
        return submit_each(work, jobs, needs, options, read_plugin(options.use_plugin))
    # What every worker needs is loaded once, before they fork.
    with loading():
        for module in ("networkx", "nipype.pipeline.plugins"):
            import_module(module)
    if any(job.run.raw for job in jobs):
        import_module(".raw", __package__)
        get_program_versions()  # Refuses once, instead of once for each run.
        template()
    if any(job.run.auxiliary.t1ws for job in jobs):
        template(FINE_GRID)
    return in_parallel(work, jobs, workers, waiting)
