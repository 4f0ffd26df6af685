"""The ``*_factors.npz`` files: what one method keeps of one run."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from math import prod
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from ..errors import InputError, NotApplicable
from ..methods import get_method
from ..methods.base import Features
from ..numerics.grids import Grid
from ..scans.coverage import coverage_grid
from .archives import load_archive, save_archive

_RECENT_BYTES = 200_000_000


def save_features(path: str | os.PathLike[str], features: Features) -> None:
    plain = ("method", "settings", "length", "cleaning", "signature", "not_applicable", "facts")
    metadata = {name: getattr(features, name) for name in plain} | {"grid": asdict(features.grid)}
    arrays = dict(features.arrays)
    if features.brain is not None and features.fingerprint is not None:
        arrays |= {"run.brain": np.packbits(features.brain), "run.fingerprint": features.fingerprint}
    save_archive(path, "factors", metadata, arrays)


def load_features(path: str | os.PathLike[str]) -> Features:
    metadata, arrays = load_archive(path, "factors")
    grid = Grid.of(**metadata.pop("grid"))
    if "run.brain" in arrays:
        metadata["brain"] = unpack_mask(arrays.pop("run.brain"), coverage_grid(grid).shape)
        metadata["fingerprint"] = arrays.pop("run.fingerprint")
    return Features(**metadata, grid=grid, arrays=arrays, name=os.fspath(path))


def unpack_mask(bits: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return np.unpackbits(bits, count=prod(shape)).reshape(shape).astype(bool)


def load_factors(path: str | os.PathLike[str]) -> Any:
    """Read a ``*_factors.npz`` file.

    Parameters
    ----------
    path : path
        A file that the app or ``FactorizeTensor`` wrote.

    Returns
    -------
    dict
        For the methods that factorise by CP, a :class:`ShiftedCP` for each rank. For the others, arrays by name.
    """
    features = load_features(path)
    if features.not_applicable:
        raise NotApplicable(f"{path}: {features.method} does not apply: {features.not_applicable}")
    return get_method(features.method).unpack(features.arrays)


class FeatureFiles(Sequence[Features]):
    """Features that stay on disk until they are asked for, so that no cohort need fit in memory."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return FeatureFiles(self.paths[index])
        path = self.paths[index]
        if not Path(path).exists():
            raise InputError(f"{path}: these features are gone; compute them again")
        status = Path(path).stat()
        return _recent_features(path, status.st_ino, status.st_size, status.st_ctime_ns)


@cached(LRUCache(_RECENT_BYTES, getsizeof=lambda features: features.size), lock=Lock())
def _recent_features(path: str, *state: int) -> Features:
    """Each stage of an analysis reads the same files."""
    return load_features(path)
