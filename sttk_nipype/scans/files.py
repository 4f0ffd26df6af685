"""Listing and reading the small files that accompany an image."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import InputError

UNFETCHED = "it is a link to a file that is not there; fetch it, as with datalad get"
MAX_JSON_BYTES = 20_000_000
_IGNORED_DIRECTORIES = ("dwi", "fmap", "perf", "figures", "log")
_MAX_DEPTH = 3  # A session's func directory, and a directory for each run in it.


def list_participant_files(directory: Path, depth: int = 0) -> Iterator[Path]:
    """Yield the files below a ``sub-*`` directory, including broken links and excluding sidecars."""
    for entry in list(os.scandir(directory)):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            if depth < _MAX_DEPTH and entry.name not in _IGNORED_DIRECTORIES:
                yield from list_participant_files(Path(entry), depth + 1)
        elif entry.name.startswith("sub-") and not entry.name.endswith(".json"):
            yield Path(entry)


def read_text(path: Path, max_bytes: int) -> str:
    """Decode UTF-8 or UTF-16. Other bytes are replaced, because only numbers and ASCII keys are used."""
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path}: {UNFETCHED}")
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than the limit of {max_bytes // 10**6} MB")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from error
    return content.decode(json.detect_encoding(content), errors="replace")


def read_json(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_JSON_BYTES)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a JSON object, in braces")
    return content
