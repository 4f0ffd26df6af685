"""Knowing one scan under two names, also after rounding, trimming, rescaling or another mask.

A fingerprint is the time series of 27 boxes in the middle of the grid. Two runs are the same scan
if, at some shift in time, the boxes agree along most of their leading directions.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from ..numerics.progress import with_progress
from .scan import Scan

BOXES = 27
_CANDIDATES = 12
_DIRECTIONS = 8
_LEAST_OVERLAP = 0.7  # Of the shorter run.


def fingerprint(scan: Scan) -> np.ndarray:
    """Return volumes × boxes as bytes. Censored volumes and boxes outside the brain are zero."""
    shape = np.array(scan.grid.shape)
    sampled = np.zeros(scan.grid.shape, bool)
    step = max(1, shape.min() // 24)
    sampled[::step, ::step, ::step] = True
    columns = np.flatnonzero(sampled.T[scan.mask.T])
    position = np.argwhere((sampled & scan.mask).T)[:, ::-1]
    third = np.floor((position + 0.5) / shape * 5).astype(int) - 1
    central = ((third >= 0) & (third < 3)).all(axis=1)
    members = np.eye(BOXES, dtype=np.float32)[third[central] @ [9, 3, 1]]
    members[:, members.sum(axis=0) < 0.3 * members.sum(axis=0).max(initial=0)] = 0
    usable = scan.timeline.usable
    boxes = _standardised((scan.cleaned(voxels=columns[central]) @ members)[usable].astype(float))
    # People who do one task share the mean of the boxes.
    common = _standardised(boxes.mean(axis=1, keepdims=True))
    values = np.zeros((len(usable), BOXES))
    values[usable] = _standardised(boxes - common * (common * boxes).mean(axis=0))
    return np.round(25 * values).clip(-127, 127).astype(np.int8)


def same_scans(a: Sequence[np.ndarray], b: Sequence[np.ndarray] | None = None) -> list[tuple[int, int]]:
    """Return the pairs of fingerprints that are of one scan: between two sequences, or within one."""
    others = a if b is None else b
    if not (len(a) and len(others)):
        return []
    # How the boxes correlate does not depend on a shift, so it says which few pairs are worth aligning.
    connections = np.ma.masked_invalid([_connections(each) for each in (*a, *others)])
    deviations = _standardised((connections - connections.mean(axis=0)).filled(0).T)
    likeness = deviations[:, : len(a)].T @ deviations[:, len(a) :]
    nearest = np.argsort(-likeness, axis=1)[:, :_CANDIDATES].tolist()
    pairs = {(i, j) for i, row in enumerate(nearest) for j in row}
    if b is None:
        pairs = {(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]}
    return sorted((i, j) for i, j in with_progress(pairs, "Checks for copies") if _is_copy(a[i], others[j]))


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    """Return the median correlation along the boxes' leading directions, at the shift where the runs agree best."""
    both = first.any(axis=0) & second.any(axis=0)
    if np.count_nonzero(both) < 6:
        return 0.0
    x = first[:, both].astype(np.float32)
    y = second[:, both].astype(np.float32)
    size = fft.next_fast_len(len(x) + len(y), real=True)
    cross = fft.irfft((fft.rfft(x, size, axis=0) * fft.rfft(y, size, axis=0).conj()).sum(axis=1), size)
    overlap = int(np.ceil(_LEAST_OVERLAP * min(len(x), len(y))))
    shifts = np.arange(overlap - len(y), len(x) - overlap + 1)
    shift = shifts[cross[shifts].argmax()]
    x = x[max(shift, 0) :]
    y = y[max(-shift, 0) :][: len(x)]
    x = x[: len(y)]
    usable = x.any(axis=1) & y.any(axis=1)
    if np.count_nonzero(usable) < overlap / 2:
        return 0.0
    x = _standardised(x[usable])
    y = _standardised(y[usable])
    # A task or an artefact that two people share can rule every box, but it fills only a few directions.
    directions = np.linalg.svd(np.vstack([x, y]), full_matrices=False)[2][:_DIRECTIONS].T
    return float(np.median((_standardised(x @ directions) * _standardised(y @ directions)).mean(axis=0)))


def _is_copy(first: np.ndarray, second: np.ndarray) -> bool:
    # A task's block of a few volumes can agree well by chance.
    return agreement(first, second) > (0.8 if min(len(first), len(second)) >= 40 else 0.99)


def _connections(values: np.ndarray) -> np.ndarray:
    """Return the correlation of each pair of boxes, and NaN where the run lacks one."""
    boxes = _standardised(values.astype(np.float32))
    boxes[:, ~values.any(axis=0)] = np.nan
    return (boxes.T @ boxes)[np.triu_indices(BOXES, 1)] / len(boxes)


def _standardised(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(axis=0)
    spread = centred.std(axis=0)
    return centred / np.where(spread > 1e-12, spread, np.inf)
