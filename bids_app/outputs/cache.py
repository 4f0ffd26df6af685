"""``work/cache``: keeping it within its bound, and its compiled code sound."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from sttk_nipype.hashing import checksum

from .digests import has_checksum
from .seals import read_sealed, write_sealed

MAX_BYTES = 5 * 10**9
# With a dot in front, it is what a killed job left of an entry. Nothing else in the folder is touched.
_ENTRY = re.compile(r"\.?(kernels|permutations|atlas)-[0-9a-f]{16}")
_LONGEST_JOB_SECONDS = 7 * 24 * 3600
_BLOCK_BYTES = 4096


@contextmanager
def using_cache(cache: Path) -> Iterator[None]:
    """Keep other jobs from pruning what is written or reused in this block, and prune afterwards."""
    marker = cache / f"running-{uuid4().hex}"
    marker.touch()
    _remove_damaged_code(cache)
    try:
        yield
    finally:
        marker.unlink(missing_ok=True)
    _list_code(cache)
    prune(cache, MAX_BYTES)


def prune(cache: Path, most_bytes: int) -> None:
    """Remove the entries that were used longest ago, but none that a running job has used."""
    entries = []
    for path in (path for path in cache.iterdir() if _ENTRY.match(path.name)):
        with suppress(FileNotFoundError):  # Another job is pruning too.
            entries.append((path.stat().st_mtime, _size(path), path))
    excess = sum(size for _, size, _ in entries) - most_bytes
    for _, size, path in sorted(entries):
        if excess <= 0:
            break
        with suppress(FileNotFoundError):
            if path.stat().st_mtime >= _oldest_start(cache):
                continue
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink()
        excess -= size


def _size(path: Path) -> int:
    return sum(max(each.stat().st_size, _BLOCK_BYTES) for each in (path, *path.glob("*")))


def _oldest_start(cache: Path) -> float:
    starts = []
    for marker in cache.glob("running-*"):
        with suppress(FileNotFoundError):
            start = marker.stat().st_mtime
            if time.time() - start > _LONGEST_JOB_SECONDS:  # Its job was killed.
                marker.unlink()
            else:
                starts.append(start)
    return min(starts, default=float("inf"))


def _remove_damaged_code(cache: Path) -> None:
    """Numba loads its cache unchecked, and compiles again only what is missing."""
    checksums = read_sealed(cache / "numba.json")
    for path in cache.glob("numba/*/*.nb[ci]"):
        if not has_checksum(path, checksums.get(path.relative_to(cache).as_posix())):
            path.unlink(missing_ok=True)


def _list_code(cache: Path) -> None:
    with suppress(FileNotFoundError):
        checksums = {path.relative_to(cache).as_posix(): checksum(path) for path in cache.glob("numba/*/*.nb[ci]")}
        if checksums != read_sealed(cache / "numba.json"):
            write_sealed(cache / "numba.json", checksums)
