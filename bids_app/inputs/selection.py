"""Choosing one image for each run: never a mix of spaces or of tasks, and no run twice."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from bids_app.errors import NothingSelected, UsageError, grouped, listing, refuse
from bids_app.options.selection import SelectionOptions
from sttk_nipype.errors import InputError
from sttk_nipype.scans.filenames import entities

from .cohort import Cohort, Person
from .dataset import Dataset, Run
from .filters import read_filters
from .versions import Version, acquisition_of, best_image, choose_version, concatenations

log = logging.getLogger(__name__)


def select_runs(
    options: SelectionOptions, version: Version | None = None, wanted_space: str = ""
) -> tuple[Version, Cohort]:
    """Without a ``version``, choose one: in ``wanted_space`` if any image is."""
    datasets = [Dataset(root, options) for root in options.roots]
    home = {path: dataset for dataset in datasets for path in dataset.selected()}
    _check_found(options, datasets, list(home))
    joined = concatenations(list(home), lambda path: home[path].pipeline(path))
    paths = [path for path in home if path not in joined]
    filters = read_filters(options.bids_filter_file, "bold")
    tasks = sorted({*(version.tasks if version else ()), *_values(paths, "task")})
    if len(tasks) > 1 and not options.task_id and "task" not in filters:
        raise UsageError(f"there are several tasks ({listing(tasks)}); name those to use with --task-id")
    version = version or choose_version(paths, tasks, options.space, wanted_space)

    by_acquisition = defaultdict(list)
    for path in paths:
        by_acquisition[acquisition_of(path)].append(path)
    runs = []
    passed_over = []
    for name, versions in sorted(by_acquisition.items()):
        if best := best_image(versions, version, options.voxel_size):
            runs.append(home[best].run(best))
        else:
            passed_over.append(name)
    reasons = {name.split("_")[0]: f"{name} has no image {version}" for name in passed_over}
    if not runs:
        raise NothingSelected(f"{listing(reasons.values(), 1)}, the version that the output folder holds")
    for root in sorted({dataset.root for dataset in home.values()} - {run.root for run in runs}):
        raise UsageError(
            f"{root}: it has no image {version}, as the other datasets do; process all alike, or leave it out"
        )
    for message in grouped(f"{name}: it has no image {version}, and is left out" for name in passed_over):
        log.warning("%s", message)
    if joined:
        log.info("Files that join several runs, such as %s, are not used; the single runs are", min(joined).name)
    if len(paths) > len(runs):
        log.info("Of the images of each run, the one like %s is used", runs[0].bold.name)
    return version, _everyone(options, runs, reasons)


def _everyone(options: SelectionOptions, runs: list[Run], passed_over: dict[str, str]) -> Cohort:
    """Return everyone who has a folder, with the reason if none of their runs is selected."""
    by_person = defaultdict(list)
    for run in runs:
        by_person[run.participant].append(run)
    people = []
    for who in sorted({path.name for root in options.roots for path in root.glob("sub-*/")}):
        reasons = [passed_over[who]] if who in passed_over else []
        if options.participant_label and who.removeprefix("sub-") not in options.participant_label:
            reasons = ["not selected by --participant-label"]
        elif not by_person[who] and not reasons:
            reasons = ["no image"]
        people.append(Person(who, "", tuple(by_person[who]), tuple(reasons)))
    return Cohort(people)


def _check_found(options: SelectionOptions, datasets: list[Dataset], found: list[Path]) -> None:
    absent = sorted(set(options.participant_label) - set(_values(found, "sub")))
    if absent or not found:
        there = [path for dataset in datasets for path in dataset.images()]
        people = sorted(path.name for root in options.roots for path in root.glob("sub-*/"))
        raise NothingSelected(
            f"no BOLD image matches the filters{f' for participant {listing(absent)}' if absent else ''} in "
            f"{listing(options.roots)}. Found participants: {listing(people, 6)}; "
            f"tasks: {listing(_values(there, 'task'))}; sessions: {listing(_values(there, 'ses'))}"
        )
    roots = defaultdict(set)
    for path in found:
        folder = next(parent for parent in path.parents if parent.parent in options.roots)
        if folder.name != f"sub-{entities(path)['sub']}":
            raise InputError(f"{path}: its name is of another participant than its folder")
        roots[folder.name].add(folder.parent)
    refuse(
        f"{person} is in {listing(sorted(places))}; give each person one ID of their own"
        for person, places in roots.items()
        if len(places) > 1
    )


def _values(paths: Iterable[Path], entity: str) -> list[str]:
    return sorted({value for path in paths if (value := entities(path).get(entity))})
