"""Short names that change whenever their content does."""

import json
from pathlib import Path
from typing import Any

import xxhash

from sttk_nipype.hashing import checksum


def digest(content: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(content, sort_keys=True).encode())


def has_checksum(path: Path, expected: object) -> bool:
    try:
        return checksum(path) == expected
    except OSError:
        return False
