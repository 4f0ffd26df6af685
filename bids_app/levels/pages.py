"""The participants' pages. Each is drawn once, and linked to every place that shows it."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from bids_app.errors import listing
from bids_app.execution.local import in_parallel
from bids_app.options.resources import ResourceOptions
from bids_app.outputs.analysis import PROVENANCE
from bids_app.outputs.derivatives import Derivative
from bids_app.outputs.latest import is_same
from bids_app.outputs.locks import locked
from bids_app.outputs.page_files import PageFiles, content_of, files_with_plain_names, kept_page
from bids_app.planning.resources import cpu_count
from bids_app.reports.participant.page import write_participant_page
from sttk_nipype.atomic import link_file, remove_partials
from sttk_nipype.numerics.progress import map_with_progress, with_progress

log = logging.getLogger(__name__)
OWN_PAGES = "participants"
"""The folder in which an analysis has its participants' pages."""


def drawn_pages(folder: Path, people: dict[str, PageFiles], options: ResourceOptions) -> dict[str, Path]:
    """Return where each participant's page is kept under ``folder``, after drawing those that are not there yet."""
    pages = {person: kept_page(folder, person, runs) for person, runs in people.items()}
    lacking = [(page, people[person]) for person, page in pages.items() if not page.current()]
    _side_by_side(partial(_draw_kept_page, options.output_dir), lacking, options)
    return {person: page.path for person, page in pages.items()}


def update_latest_pages(people: dict[str, PageFiles], options: ResourceOptions, draw: bool) -> None:
    """Make each ``sub-X.html`` show the files that have the plain names, or remove it if that is not to be drawn."""
    folder = options.output_dir
    latest = {person: runs | files_with_plain_names(folder / person, without=runs) for person, runs in people.items()}
    if draw:
        drawn_pages(folder, latest, options)
    borrowers = analyses_without_own_pages(folder)
    held = []
    for person, runs in with_progress(latest.items(), "Names of the latest pages"):
        page = kept_page(folder, person, runs)
        target = folder / f"{person}.html"
        if is_same(page.path, target) or not (target.exists() or page.path.exists()):
            continue
        if borrowers and target.exists():
            held.append(target.name)
            continue
        with locked(folder, target.name):
            remove_partials(folder, target.name)
            if page.current():
                link_file(page.path, target)
            else:
                target.unlink(missing_ok=True)
    if held and draw:
        log.warning(
            "The report of %s, from release 0.1.0, links to %s, which are therefore left as they are; "
            "group --reports-only gives it pages of its own",
            listing((analysis.name for analysis in borrowers), 3),
            listing(held, 2),
        )


def analyses_without_own_pages(output_dir: Path) -> list[Path]:
    """Return the analyses whose reports link to the ``sub-X.html`` of the output folder, as those of 0.1.0 do."""
    folders = sorted(path.parent for path in output_dir.glob(f"group/*/{PROVENANCE}"))
    return [folder for folder in folders if (folder / "report.html").exists() and not (folder / OWN_PAGES).exists()]


def redraw_pages(pages: dict[Path, PageFiles], options: ResourceOptions) -> None:
    """Draw these pages whether or not they are there."""
    alike: dict[str, list[Path]] = {}
    for page, runs in pages.items():
        alike.setdefault(content_of(runs), []).append(page)
    tasks = [(places, pages[places[0]]) for places in alike.values()]
    _side_by_side(partial(_draw_at, options.output_dir), tasks, options)


def _side_by_side[Task](draw: Callable[[Task], None], tasks: Sequence[Task], options: ResourceOptions) -> None:
    for task in tasks[:1]:  # Workers then inherit the template and the compiled page.
        draw(task)
    if len(tasks) > 1:
        with closing(in_parallel(draw, tasks[1:], min(len(tasks) - 1, cpu_count(options)))) as done:
            map_with_progress(lambda _: next(done), tasks[1:], "Participants' pages")


def _draw_kept_page(output_dir: Path, task: tuple[Derivative, PageFiles]) -> None:
    page, runs = task
    with locked(output_dir, page.plain_path.name):
        if page.current():  # Another job has drawn it meanwhile.
            return
        remove_partials(page.path.parent)
        drawn = page.path.with_name(".page.partial.html")
        write_participant_page(drawn, page.plain_path.stem, dict(sorted(runs.items())))
        page.publish(drawn)


def _draw_at(output_dir: Path, task: tuple[list[Path], PageFiles]) -> None:
    (first, *others), runs = task
    with locked(output_dir, first.name):
        for place in (first, *others):
            remove_partials(place.parent, place.name)
        write_participant_page(first, first.stem, dict(sorted(runs.items())))
        for place in others:
            link_file(first, place)
