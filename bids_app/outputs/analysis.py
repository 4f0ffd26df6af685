"""The folder of an analysis or a prediction: what identifies it, whether it is whole, and writing it.

Nothing that is in such a folder is ever deleted. What stands in the way is moved aside.
"""

import logging
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import tomli_w

from bids_app.inputs.cohort import Cohort
from bids_app.options import SETTINGS_VERSION
from sttk_nipype import __version__
from sttk_nipype.atomic import write_text
from sttk_nipype.errors import InputError
from sttk_nipype.hashing import checksum
from sttk_nipype.preprocessing.programs import get_program_versions

from .aside import move_aside
from .dataset import NAME
from .dictionary import write_dictionary
from .digests import digest, has_checksum
from .seals import read_sealed, write_sealed

log = logging.getLogger(__name__)
RESULTS_VERSION = 2
PROVENANCE = "provenance.json"
CHANGED = "changed"
_LIBRARIES = ("nibabel", "nilearn", "nipype", "numba", "numpy", "pybids", "scikit-learn", "scipy")


def identity_of(settings: dict[str, Any], cohort: Cohort, *more: object) -> str:
    """Return a digest of all that decides the results. A file counts by its content, wherever it lies."""
    people = [vars(person) | {"runs": [run.stem for run in person.runs]} for person in cohort.people]
    design = [people, cohort.positive_class, cohort.target_name, cohort.label_name, cohort.sources]
    return digest([__version__, {name: _content(value) for name, value in settings.items()}, design, more])


def title_of(cohort: Cohort) -> str:
    """Return how the name of an analysis begins: with its classes, or with the number that it predicts."""
    if cohort.target_name:
        return _letters(cohort.target_name) or "number"
    classes = sorted(cohort.classes, key=lambda name: (name != cohort.positive_class, name))
    return "-vs-".join(_letters(name) or "class" for name in classes)[:80]


def holds(folder: Path, identity: str) -> bool:
    return read_sealed(folder / PROVENANCE).get("Fingerprint") == identity


def holds_another(folder: Path, identity: str) -> bool:
    """An analysis whose provenance is damaged is not taken for another, so that repeating it mends it."""
    if (folder / "settings.toml").exists() and not read_sealed(folder / PROVENANCE):
        return False
    return folder.exists() and not holds(folder, identity)


def is_finished(folder: Path, identity: str) -> bool:
    """Tell whether the folder holds this analysis, with every file as it was written."""
    return holds(folder, identity) and is_whole(folder, PROVENANCE)


def is_whole(folder: Path, manifest: str) -> bool:
    """Tell whether the files that ``manifest`` lists are as they were written."""
    return bool(_listed(folder, manifest)) and not damaged_files(folder, manifest)


def damaged_files(folder: Path, manifest: str) -> list[str]:
    return [name for name, expected in _listed(folder, manifest).items() if not has_checksum(folder / name, expected)]


def checksums_of(folder: Path, files: Iterable[Path]) -> dict[str, str]:
    return {path.relative_to(folder).as_posix(): checksum(path) for path in sorted(files)}


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def set_changed_files_aside(folder: Path, manifest: str) -> None:
    """Move the listed files that differ from what was written. An edit cannot be told from damage."""
    for name in damaged_files(folder, manifest):
        path = folder / name
        if path.exists():
            kept = folder / CHANGED / name
            kept.parent.mkdir(parents=True, exist_ok=True)
            if kept.exists():
                move_aside(kept)
            path.rename(kept)
            log.warning("%s was changed or damaged, and is written again; what it held is in %s", path, kept)


@contextmanager
def writing(folder: Path, identity: str) -> Iterator[Path]:
    """Yield an empty folder, whose files reach ``folder`` once they are complete."""
    new = folder.with_name(f".{folder.name}.new")
    shutil.rmtree(new, ignore_errors=True)
    new.mkdir(parents=True)
    try:
        yield new
        if holds(folder, identity):
            _repair(folder, new)
        else:
            if folder.exists() or folder.is_symlink():
                log.warning("%s held other results, which have been moved to %s", folder, move_aside(folder))
            new.rename(folder)
    finally:
        shutil.rmtree(new, ignore_errors=True)


def write_description(folder: Path, command: list[object], settings: dict[str, Any], facts: dict[str, Any]) -> None:
    """Write how the results were made: settings.toml, each table's dictionary and provenance.json."""
    for table in folder.glob("*.tsv"):
        write_dictionary(table)
    settings = {"format_version": SETTINGS_VERSION, **settings}
    write_text(folder / "settings.toml", tomli_w.dumps(settings))
    versions = {NAME: __version__, "python": python_version(), **{each: version(each) for each in _LIBRARIES}}
    with suppress(InputError):  # Only raw input needs these programs.
        versions |= get_program_versions()
    content = {"Command": shlex.join(map(str, command)), "Settings": settings, "Versions": versions}
    write_sealed(folder / PROVENANCE, {"FormatVersion": RESULTS_VERSION} | facts | content)


def list_files(folder: Path) -> None:
    """Complete provenance.json with the files that the folder holds now."""
    path = folder / PROVENANCE
    names = sorted(file.name for file in folder.iterdir() if file != path)
    checksums = checksums_of(folder, (file for file in files_in(folder) if file != path))
    write_sealed(path, read_sealed(path) | {"Files": names, "Checksums": checksums})


def _repair(folder: Path, new: Path) -> None:
    """Put the same analysis's files in again, beside whatever the user has added."""
    set_changed_files_aside(folder, PROVENANCE)
    for path in sorted(files_in(new), key=lambda path: path.name == PROVENANCE):
        target = folder / path.relative_to(new)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)


def _listed(folder: Path, manifest: str) -> dict[str, str]:
    checksums = read_sealed(folder / manifest).get("Checksums", {})
    return {name: each for name, each in checksums.items() if not name.startswith("/") and ".." not in name.split("/")}


def _content(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_content, value))
    if isinstance(value, Path):
        return checksum(value) if value.is_file() else value.name
    return value


def _letters(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "", text)[:16]
