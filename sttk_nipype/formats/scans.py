"""A scan as it passes between the nodes of a workflow.

The scratch format is ``.npy`` arrays one after another. The first is the time series, which is
mapped and not copied: passing a run on costs a tenth of writing and reading a NIfTI image.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict
from pathlib import Path

import numpy as np

from ..atomic import atomic_path
from ..numerics.grids import Grid
from ..scans.cleaning import read_cleaned
from ..scans.images import Image
from ..scans.portrait import Portrait, portrait_of, remember
from ..scans.scan import Scan
from ..scans.signal import SignalQuality
from ..scans.timeline import Timeline

SUFFIX = ".scan"
_held: ContextVar[dict[Path, Scan] | None] = ContextVar("held_scans", default=None)


@contextmanager
def scans_in_memory() -> Iterator[None]:
    """Hand scans on in memory, and leave their files empty. All nodes must run in this thread."""
    token = _held.set({})
    try:
        yield
    finally:
        _held.reset(token)


def save_scan(path: Path, scan: Scan) -> None:
    if (held := _held.get()) is not None:
        held[path.resolve()] = scan
        path.touch()
        return
    signal = vars(scan.signal) if scan.signal else {}
    portrait = portrait_of(scan)
    matrix = np.empty(0) if scan.matrix is None else scan.matrix
    facts = {
        "signal": list(signal),
        "grid": asdict(scan.grid),
        "timeline": asdict(scan.timeline),
        "name": scan.name,
        "portrait": {"signature": portrait.signature, "facts": portrait.facts},
    }
    arrays = [scan.mean, scan.mask, np.array(json.dumps(facts)), portrait.brain, portrait.fingerprint]
    with atomic_path(path) as partial, partial.open("wb") as stream:
        for array in (scan.uncleaned, matrix, *arrays, *signal.values()):
            np.save(stream, array, allow_pickle=False)


def load_scan(path: Path, t_r: float | None = None) -> Scan:
    """Read a scratch file, or a cleaned NIfTI image."""
    if path.suffix != SUFFIX:
        return read_cleaned(Image(path), t_r=t_r)
    if (held := _held.get()) is not None:
        return held[path.resolve()]
    series = np.load(path, mmap_mode="r")
    with path.open("rb") as stream:
        stream.seek(series.offset + series.nbytes)
        matrix = np.load(stream)
        mean = np.load(stream)
        mask = np.load(stream)
        facts = json.loads(str(np.load(stream)))
        portrait = Portrait(**facts["portrait"], brain=np.load(stream), fingerprint=np.load(stream))
        signal = {name: np.load(stream) for name in facts["signal"]}
    timeline = Timeline.from_plain(facts["timeline"])
    scan = Scan(
        np.asarray(series),
        matrix if matrix.size else None,
        mean,
        mask,
        Grid.of(**facts["grid"]),
        timeline,
        facts["name"],
        signal=SignalQuality(**signal) if signal else None,
    )
    remember(scan, portrait)
    return scan
