"""What the group and predict levels share: naming their folder, describing it, and drawing its report."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from bids_app.inputs.cohort import Cohort
from bids_app.options import Options
from bids_app.outputs import analysis, derivatives
from bids_app.outputs.seals import write_sealed
from bids_app.planning.study import Study
from sttk_nipype.atomic import link_file
from sttk_nipype.errors import InputError
from sttk_nipype.formats.models import FINGERPRINTS

REPORT_FILES = ".report.json"
"""Lists what was drawn, so that damage to it is noticed."""


def identify(options: Options, study: Study, cohort: Cohort, *more: object) -> str:
    """Return the identity of the results that these finished features will give."""
    recipes = study.recipes(cohort.runs)
    checksums = []
    for job in study.jobs_of(cohort.runs):
        for recipe in recipes:
            file = derivatives.factors(job, recipe)
            if not (sidecar := file.current()):
                raise InputError(f"{file.path}: it was removed or changed during this call; call again")
            checksums.append(sidecar["Checksum"])
    settings = {name: getattr(options, name) for name in options.deciding}
    if model := options.model or options.prior_model:
        fingerprints = model.with_name(FINGERPRINTS)  # They decide who is known to have trained it.
        settings["fingerprints"] = fingerprints if fingerprints.is_file() else None
    return analysis.identity_of(settings, cohort, checksums, cohort.acquisition, cohort.screened, *more)


def choose_folder(options: Options, title: str, identity: str) -> tuple[Options, Path]:
    """Return the folder of the results, and the options without a name that turned out to be another's."""
    parent = options.output_dir / options.level
    if options.analysis_name:
        named = parent / options.analysis_name
        if not options.name_is_inherited or not analysis.holds_another(named, identity):
            return options, named
    return replace(options, analysis_name=None), parent / f"{title}_{identity[:8]}"


def describe(options: Options, new: Path, folder: Path, facts: dict[str, Any]) -> None:
    """Write into ``new`` how the results that will lie in ``folder`` were made."""
    analysis.write_description(new, options.command_that_repeats(folder), options.stored_settings(), facts)


def write_report(
    folder: Path, write: Callable[[Path], None], pages: Callable[[], dict[str, Path]], page_folder: Path
) -> None:
    """Draw the report unless it is whole. ``pages`` is asked for the participants' pages only then."""
    if analysis.is_whole(folder, REPORT_FILES):
        return
    with drawing(folder, page_folder):
        for person, page in pages().items():
            if not (page_folder / f"{person}.html").exists() or not (folder / REPORT_FILES).exists():
                link_file(page, page_folder / f"{person}.html")
        write(folder)


@contextmanager
def drawing(folder: Path, page_folder: Path) -> Iterator[None]:
    """List the participants' pages, and the files that are written in this block, as those of the report."""
    analysis.set_changed_files_aside(folder, REPORT_FILES)
    page_folder.mkdir(exist_ok=True)
    before = {path: _version_of(path) for path in analysis.files_in(folder)}
    yield
    written = {path for path in analysis.files_in(folder) if before.get(path) != _version_of(path)}
    checksums = analysis.checksums_of(folder, written.union(page_folder.glob("sub-*.html")))
    write_sealed(folder / REPORT_FILES, {"Checksums": checksums})


def _version_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns
