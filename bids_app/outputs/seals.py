"""JSON files that show whether they are still as they were written."""

import json
from pathlib import Path
from typing import Any

from sttk_nipype.atomic import write_json

from .digests import digest

_MAX_BYTES = 50_000_000


def write_sealed(path: Path, content: dict[str, Any]) -> None:
    as_read = json.loads(json.dumps(content))
    write_json(path, as_read | {"Seal": digest(as_read)})


def read_sealed(path: Path) -> dict[str, Any]:
    """Return a file's content, or nothing if it is missing or damaged. Release 0.1.0 wrote no seals."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            return {}
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict):
            return {}
        seal = content.pop("Seal", None)
        return content if seal is None or seal == digest(content) else {}
    except OSError, ValueError, RecursionError:
        return {}
