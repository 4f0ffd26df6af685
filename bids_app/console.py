"""What the user sees: a progress bar on a terminal, and plain lines in a batch job's log."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic

from .errors import EXIT_STATUS

log = logging.getLogger("bids_app")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = "" if sys.stderr.isatty() else self.formatTime(record, "%Y-%m-%d %H:%M:%S ")
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return time + level + super().format(record)


def run_command(command: Callable[[Sequence[str]], None], argv: Sequence[str] | None) -> int:
    """Run a command with logging set up, and turn its failure into one message and an exit status."""
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A batch job's locale may not have × or a label's letters.
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    for logger in (log, logging.getLogger("sttk_nipype")):
        logger.handlers = [handler]
        logger.propagate = False
        logger.setLevel(logging.INFO)
    atexit.register(gc.freeze)  # The process ends without a last search.
    try:
        command(argv)
    except tuple(EXIT_STATUS) as error:
        log.error("%s", str(error) or "interrupted", exc_info="-v" in argv or "--verbose" in argv)
        return next(status for kind, status in EXIT_STATUS.items() if isinstance(error, kind))
    finally:
        gc.unfreeze()
    return 0


@contextmanager
def loading() -> Iterator[None]:
    """Keep the garbage collector from searching the modules that are imported here, which costs half a second."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class Progress:
    """How far the runs have come. ``expected`` is in seconds, and holds until the first is done."""

    def __init__(self, total: int, workers: int, expected: float) -> None:
        self._total = total
        self._workers = workers
        self._expected = expected
        self._done = 0
        self._started = monotonic()

    def of[Item](self, items: Iterable[Item], name: Callable[[Item], str]) -> Iterator[Item]:
        """Pass the finished runs on, and count them."""
        for item in self._with_bar(items) if sys.stderr.isatty() else items:
            self._done += 1
            if not sys.stderr.isatty():
                log.info("[%d/%d] %s%s", self._done, self._total, name(item), self._time_left())
            yield item

    def remind(self) -> None:
        """Show that the work goes on while no run finishes."""
        elapsed = duration(monotonic() - self._started)
        log.info("After %s, %d of %d runs are done%s", elapsed, self._done, self._total, self._time_left())

    def _time_left(self) -> str:
        if self._done == self._total:
            return ""
        elapsed = monotonic() - self._started
        whole = elapsed * self._total / max(self._done, self._workers) if self._done else self._expected
        return f"; about {duration(whole - elapsed)} to go" if whole > elapsed else "; it takes longer than estimated"

    def _with_bar[Item](self, items: Iterable[Item]) -> Iterator[Item]:
        from tqdm import tqdm
        from tqdm.contrib.logging import logging_redirect_tqdm

        tqdm.monitor_interval = 0  # Its thread would be running when the workers are forked.
        with logging_redirect_tqdm([log]):
            yield from tqdm(items, total=self._total, unit="run", desc="Features")


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def print_table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
