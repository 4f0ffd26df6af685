"""Threads that never change a result.

BLAS rounds differently with each number of threads, and an iterative fit magnifies that. So it gets
one, and the work is shared out in pieces that do not depend on the number.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import scipy.linalg  # noqa: F401  # Its BLAS must be loaded to be found.
from threadpoolctl import ThreadpoolController

_count = ContextVar("threads", default=1)
_libraries = cache(ThreadpoolController)  # Finding them takes longer than a small stage.


@contextmanager
def threads(count: int) -> Iterator[None]:
    token = _count.set(count)
    try:
        with _libraries().limit(limits=1):
            yield
    finally:
        _count.reset(token)


def has_spare_thread() -> bool:
    return _count.get() > 1


def thread_map[Piece, Result](work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> list[Result]:
    """Work on the pieces with the threads that the caller was given. Inside a piece there is one."""
    if not has_spare_thread():
        return list(map(work, pieces))
    pool = ThreadPoolExecutor(_count.get())
    try:
        return list(pool.map(work, pieces))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # So that Ctrl-C does not wait for every piece.
