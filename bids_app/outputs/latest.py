"""The plain names of a run's files, which lead to the variants of the latest call."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from sttk_nipype.atomic import link_file, remove_partials
from sttk_nipype.hashing import checksum

from .derivatives import Derivative, sidecar_if_whole, sidecar_of
from .locks import locked


def is_same(source: Path, target: Path) -> bool:
    """Tell whether two names lead to one file, or to copies of it."""
    try:
        return target.samefile(source) or checksum(target) == checksum(source)
    except OSError:
        return False


def give_plain_names(output_dir: Path, participant: str, files: Iterable[Derivative]) -> None:
    """Make those of a participant's files that are finished the latest."""
    unnamed = [file for file in files if not _is_named(file) and file.current()]
    if not unnamed:
        return
    with locked(output_dir, f"{participant}.names"):
        for file in unnamed:
            link_with_sidecar(file.path, file.plain_path)


def link_with_sidecar(source: Path, target: Path) -> None:
    """Give a file and its sidecar other names. Nobody else may be writing these."""
    remove_partials(target.parent, sidecar_of(target).stem + ".")
    sidecar_of(target).unlink(missing_ok=True)
    if source != sidecar_of(source):
        link_file(source, target)
    link_file(sidecar_of(source), sidecar_of(target))


def keep_as_variants(output_dir: Path, participant: str, files: Iterable[Derivative]) -> None:
    """Keep what has these files' plain names now, if no variant holds it, as none does for release 0.1.0."""
    with locked(output_dir, f"{participant}.names"):
        for file in files:
            if sidecar := sidecar_if_whole(file.plain_path):
                earlier = replace(file, provenance=sidecar)
                if not earlier.current():
                    link_with_sidecar(file.plain_path, earlier.path)


def _is_named(file: Derivative) -> bool:
    return is_same(file.path, file.plain_path) and is_same(file.sidecar, sidecar_of(file.plain_path))
