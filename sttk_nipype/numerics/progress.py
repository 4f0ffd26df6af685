"""Saying how far a long step has come."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from threading import Lock
from time import monotonic

from .threads import thread_map

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 20


class _Tally:
    """Once a step has taken a while, logs the pieces that are done and the time that is left."""

    def __init__(self, name: str, total: int) -> None:
        self._name = name
        self._total = total
        self._done = 0
        self._started = monotonic()
        self._last_line = self._started
        self._lock = Lock()

    def count(self) -> None:
        with self._lock:
            self._done += 1
            if monotonic() - self._last_line > SECONDS_BETWEEN_LINES and self._done < self._total:
                self._last_line = monotonic()
                left = (self._last_line - self._started) * (self._total - self._done) / self._done
                log.info("%s: %d of %d are done, and about %.0f s are left", self._name, self._done, self._total, left)


def with_progress[Piece](pieces: Collection[Piece], name: str) -> Iterator[Piece]:
    """Yield the pieces of a loop, and say how far it has come."""
    tally = _Tally(name, len(pieces))
    for piece in pieces:
        yield piece
        tally.count()


def map_with_progress[Piece, Result](
    work: Callable[[Piece], Result], pieces: Iterable[Piece], name: str
) -> list[Result]:
    """Run ``thread_map``, and say how far it has come."""
    pieces = list(pieces)
    tally = _Tally(name, len(pieces))

    def counted(piece: Piece) -> Result:
        result = work(piece)
        tally.count()
        return result

    return thread_map(counted, pieces)
