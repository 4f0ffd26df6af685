"""The raw datasets behind derivatives. Their sidecars name the scanner, which those of a pipeline do not."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from sttk_nipype.errors import InputError
from sttk_nipype.scans.filenames import run_id

from .dataset import Run
from .sidecars import SidecarReader
from .text import read_json

log = logging.getLogger(__name__)


def find_raw_roots(root: Path, label_files: Sequence[Path]) -> list[Path]:
    """Return the other datasets that ``root`` was derived from, and those that hold ``label_files``."""
    candidates = [root.resolve()]
    for candidate in candidates:  # It grows, since XCP-D links to fMRIPrep's output, and that to the raw dataset.
        candidates += [path for path in _list_sources(candidate) if path not in candidates]
    for directory in (path.absolute().parent for path in label_files):
        candidates.append((directory.parent if directory.name == "phenotype" else directory).resolve())
    return [path for path in list(dict.fromkeys(candidates))[1:] if any(path.glob("sub-*/"))]


def read_run_fields(runs: Sequence[Run], raw_roots: dict[Path, list[Path]]) -> dict[str, dict[str, str]]:
    """Return the sidecar fields of each run and of its raw image, by its stem. ``raw_roots`` is by the run's root."""
    versions = {root: _read_pipeline_version(root) for root in raw_roots}
    get_reader = cache(SidecarReader)
    metadata = {}
    errors = []
    for run in runs:
        fields: dict[str, Any] = {}
        # Of a multi-echo run, the first echo describes the acquisition.
        name = f"{run_id(run.bold)}_echo-1_part-mag_bold.nii.gz"
        for root in () if run.raw else reversed(raw_roots[run.root]):
            if not (root / run.participant).is_dir():
                continue
            try:
                directory = root.joinpath(run.participant, f"ses-{run.session}" if run.session else "", "func")
                fields |= get_reader(root).read_metadata(directory / name)
            except InputError as error:
                errors.append(error)
        fields |= run.metadata | {"pipeline_version": versions[run.root]}
        metadata[run.stem] = {name: text for name, value in fields.items() if (text := _format_field(value))}
    if errors:
        log.warning(
            "The scanner of %d runs is unknown, because a raw sidecar is unreadable: %s", len(errors), errors[0]
        )
    return metadata


def _format_field(value: Any) -> str:
    """Converters round one setting differently, so a number keeps four digits."""
    if isinstance(value, list):
        return " ".join(map(_format_field, value))
    if isinstance(value, dict):
        return " ".join(f"{name} {_format_field(value[name])}" for name in sorted(value))
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else " ".join(str(value).split())


def _read_description(root: Path) -> dict[str, Any]:
    with suppress(InputError):
        return read_json(root / "dataset_description.json")
    return {}


def _read_pipeline_version(root: Path) -> list[Any]:
    entries = _read_description(root).get("GeneratedBy")
    entries = entries if isinstance(entries, list) else [entries]
    return [[entry.get("Name"), entry.get("Version")] for entry in entries if isinstance(entry, dict)]


def _list_sources(root: Path) -> Iterator[Path]:
    links = _read_description(root).get("DatasetLinks")
    paths = (
        [root / unquote(str(link).removeprefix("file://")) for link in links.values()]
        if isinstance(links, dict)
        else []
    )
    paths += [root / "sourcedata", root / "sourcedata/raw"]
    paths += [directory.parent for directory in (root, root.parent) if directory.name == "derivatives"]
    return (path.resolve() for path in paths if path.is_dir())
