"""Cache keys of files."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import xxhash

MAX_HASHED_BYTES = 8 << 20
_SAMPLE_BYTES = 1 << 15
_CACHE_SIZE = 1 << 16


class _FileState(NamedTuple):
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int


def checksum(path: Path) -> str:
    """Return the digest of a file's bytes. It is read again only if it has changed."""
    return _hash_file(path, _get_state(path))


def stamp(path: Path) -> list[object]:
    """Return a key that changes with every edit of a file, without reading over ``MAX_HASHED_BYTES`` of it."""
    try:
        state = _get_state(path)
        digest = _hash_file(path, state) if state.size <= MAX_HASHED_BYTES else _hash_sample(path, state)
    except OSError:  # The reader of the file reports the error.
        return [path.name]
    return [path.name, state.size, state.mtime_ns, digest]


def _get_state(path: Path) -> _FileState:
    status = path.stat()
    return _FileState(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


@lru_cache(_CACHE_SIZE)
def _hash_file(path: Path, state: _FileState) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()


@lru_cache(_CACHE_SIZE)
def _hash_sample(path: Path, state: _FileState) -> str:
    """Hash both ends of a file, and its ctime unless a gzip trailer holds the CRC of all its content."""
    with path.open("rb") as stream:
        head = stream.read(_SAMPLE_BYTES)
        stream.seek(-_SAMPLE_BYTES, os.SEEK_END)
        tail = stream.read()
    # The trailer ends with the length of the last gzip member, which is short if there are many.
    has_crc = head.startswith(b"\x1f\x8b") and int.from_bytes(tail[-4:], "little") >= state.size
    return xxhash.xxh3_128_hexdigest(head + tail + (b"" if has_crc else str(state.ctime_ns).encode()))
