"""``--dry-run``: what a call would do, from headers and tables alone."""

from collections import Counter, defaultdict
from collections.abc import Callable
from math import prod

from bids_app.console import duration, print_table
from bids_app.errors import complaint_in, listing
from bids_app.inputs.cohort import Cohort
from bids_app.options import Options
from bids_app.options.resources import ResourceOptions
from sttk_nipype.methods import get_method
from sttk_nipype.scans.confounds import outliers_file
from sttk_nipype.settings import EvaluationSettings, Recipe

from . import durations
from .jobs import Job
from .raw_steps import print_raw_steps
from .resources import cpu_count, run_memory_mb, worker_count
from .study import Study

# By whether an aligned run is smoothed, and whether it is filtered.
_STATES = {
    (False, False): "preprocessed",
    (True, False): "smoothed",
    (False, True): "filtered",
    (True, True): "cleaned",
}
Missing = Callable[[Job, list[Recipe]], list[Recipe]]
"""Tells which features of a run are still to be computed."""


def print_dry_run(study: Study, cohort: Cohort, options: Options, missing: Missing) -> None:
    """Print the runs, who is left out, how the tables were read, the classes by site, and what the work needs."""
    cohort = cohort.without({stem: str(error) for stem, error in study.errors.items()} | study.exclusions())
    labelled = [person for person in cohort.included if person.label or person.run_labels or person.target is not None]
    jobs = study.jobs_of(cohort.runs)
    if jobs:
        _print_runs(study, cohort, bool(labelled))
    print_raw_steps(jobs)
    _print_left_out(cohort)
    if cohort.decisions:
        print("\nTables:", *cohort.decisions, sep="\n  ")
    _print_classes(cohort)
    if jobs:
        print()
        print_table([*_inputs(study, jobs), *_cleaning(jobs), *_covariates(cohort)])
        print()
        needs = _needs(study, jobs, len(labelled), options)
        print_table([*needs, ["Time", _time(study, jobs, len(labelled), options, missing)]])


def _print_runs(study: Study, cohort: Cohort, labelled: bool) -> None:
    rows = [["Run", "Volumes", "TR", cohort.target_name or "Label", "Site"]]
    for person in cohort.included:
        for job in study.jobs_of(list(person.runs)):
            label = person.run_labels.get(job.run.stem, person.label) if person.target is None else f"{person.target:g}"
            if person.tested:
                label += " (test set)"
            rows.append([job.run.bold.name, str(job.length), f"{job.t_r:g}", label, person.site])
    print_table([row[: 5 if labelled else 3] for row in rows])


def _print_left_out(cohort: Cohort) -> None:
    groups = defaultdict(list)
    for person in cohort.people:
        for reason in person.reasons:
            groups[complaint_in(reason)].append((person.id, reason))
    print(f"\nLeft out: {sum(map(len, groups.values())) or 'nobody'}")
    for group in groups.values():
        if len(group) <= 3:
            for who, reason in group:
                print(f"  {who}: {reason}")
        else:
            (who, reason), *others = group
            print(f"  {who}: {reason}")
            print(f"    Likewise {len(others)} more: {', '.join(dict.fromkeys(other for other, _ in others))}")


def _print_classes(cohort: Cohort) -> None:
    counts = Counter((person.site or "unknown", person.label) for person in cohort.included if person.label)
    if counts:
        sites = sorted({site for site, _ in counts})
        classes = sorted({name for _, name in counts})
        print()
        print_table([["Site", *classes], *([site, *(counts[site, name] for name in classes)] for site in sites)])
    if cohort.positive_class:
        print(f"A high score means {cohort.positive_class}.")


def _inputs(study: Study, jobs: list[Job]) -> list[list[str]]:
    runs = [job.run for job in jobs]
    people = len({run.participant for run in runs})
    states = {"raw" if run.raw else _STATES[run.smoothed, run.filtered] for run in runs}
    rows = [["Input", f"{len(jobs)} runs of {people} people, {listing(sorted(states))}"]]
    if pipelines := sorted({run.pipeline for run in runs} - {""}):
        rows.append(["Pipeline", listing(pipelines)])
    if details := sorted({run.treatment.details for run in runs if run.treatment} - {""}):
        rows.append(["Its settings", listing(details, 2)])
    return [*rows, ["Space", study.space or "native"], ["Grid", listing(dict.fromkeys(job.grid for job in jobs), 2)]]


def _cleaning(jobs: list[Job]) -> list[list[str]]:
    described = [_cleaning_of(job) for job in jobs]
    return [[step, "; ".join(sorted({each[step] for each in described}))] for step in described[0]]


def _cleaning_of(job: Job) -> dict[str, str]:
    run = job.run
    settings = job.cleaning
    no_smoothing = "done already" if run.smoothed else "off"
    no_filter = "done already" if run.filtered else "off"
    low_pass = f"{settings.low_pass:g} Hz" if settings.low_pass else no_filter
    censored = ["volumes without signal"]
    if run.censoring or (run.confounds and outliers_file(run.confounds)):
        censored.append("the pipeline's outliers")
    if settings.fd_thresh and (run.raw or run.confounds):
        censored.append(f"framewise displacement above {settings.fd_thresh:g} mm")
    dummies = "those that are not in a steady state" if settings.dummy_scans is None else str(settings.dummy_scans)
    return {
        "Brain mask": "the template's" if run.raw else "the run's own" if run.mask else "found from the voxels",
        "Smoothing": f"{settings.smoothing:g} mm" if settings.smoothing else no_smoothing,
        "Detrending": "linear" if settings.detrend else no_filter,
        "High-pass": f"{settings.high_pass:g} Hz" if settings.high_pass else no_filter,
        "Low-pass": "off where it lies above the Nyquist frequency" if job.above_nyquist else low_pass,
        "Denoising": "done already" if run.filtered else settings.denoise_strategy,
        "First volumes dropped": dummies,
        "Censored": ", ".join(censored),
        "Motion": "measured" if run.raw else "from each run's table" if run.confounds else "not recorded with the runs",
    }


def _covariates(cohort: Cohort) -> list[list[str]]:
    if not cohort.sources:
        return []
    sources = {name: source or "unknown" for name, source in cohort.sources.items()}
    if "motion" in sources and all(run.raw or run.confounds for run in cohort.runs):
        sources["motion"] = "measured in each run"
    return [["Covariates", ", ".join(f"{name} ({source})" for name, source in sources.items())]]


def _needs(study: Study, jobs: list[Job], classified: int, resources: ResourceOptions) -> list[list[str]]:
    options = study.options
    runs = [job.run for job in jobs]
    recipes = study.recipes(runs)
    workers = worker_count(resources, jobs, options.methods)
    methods = [get_method(recipe.method) for recipe in recipes]
    stored = sum(0.2 + sum(method.megabytes(job.grid, job.length) for method in methods) for job in jobs)
    stored += sum(job.length * prod(job.grid.shape) * 3e-6 for job in jobs if job.run.raw and options.save_preprocessed)
    stored += 0.8 * classified
    points = sum(len(get_method(recipe.method).grid(recipe.settings)) for recipe in recipes)
    scratch = workers * max(job.scratch_mb for job in jobs) + 8e-6 * points * classified**2 + 0.4 * classified
    memory = max(run_memory_mb(job, options.methods) for job in jobs)
    return [
        ["Extracted", f"{study.settings.timepoints or 'all'} time points"],
        ["Methods", listing(dict.fromkeys(recipe.method for recipe in recipes))],
        *(["Not applicable", f"{method}: {reason}"] for method, reason in study.not_applicable(runs).items()),
        ["Workers", f"{workers}, of up to {memory} MB each"],
        ["Disk space", f"about {stored:,.0f} MB of results, and up to {scratch:,.0f} MB in the work folder"],
    ]


def _time(study: Study, jobs: list[Job], classified: int, options: Options, missing: Missing) -> str:
    recipes = study.recipes([job.run for job in jobs])
    seconds = [durations.run_seconds(job, lacking) for job in jobs if (lacking := missing(job, recipes))]
    cpus = cpu_count(options)
    features = durations.side_by_side(seconds, worker_count(options, jobs, options.methods))
    total = durations.START_UP_SECONDS + features
    if not options.skip_reports:
        total += durations.PAGE_SECONDS * len(seconds) / cpus
    if options.level == "group":
        evaluation = options.settings(EvaluationSettings)
        total += durations.group_seconds(classified, max(map(evaluation.permutations_of, evaluation.protocol)), cpus)
    where = " if the jobs ran one after another" if options.use_plugin else ""
    return f"about {duration(total)}{where}, with {len(seconds)} of {len(jobs)} runs still to compute"
