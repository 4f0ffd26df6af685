"""Features of the scans given to estimators, kept so that no fold or clone computes them again.

A scan's features depend on that scan and the settings alone, so sharing them leaks nothing.
"""

import os
from contextlib import suppress
from pathlib import Path
from threading import Lock

import numpy as np
import xxhash
from cachetools import LRUCache

from . import __version__
from .errors import InputError
from .formats.features import load_features, save_features
from .hashing import stamp
from .methods.base import Features, Method
from .numerics.grids import Grid
from .numerics.threads import threads
from .scans.cleaning import read_cleaned
from .scans.companions import list_input_files
from .scans.history import read_history
from .scans.images import Image, ImageLike
from .settings import FeatureSettings

MAX_BYTES = 2 << 30

_cache: LRUCache[str, Features] = LRUCache(MAX_BYTES, getsizeof=lambda features: min(features.size, MAX_BYTES))
_lock = Lock()


def features_of(
    image: Image,
    method: Method,
    settings: FeatureSettings,
    *,
    grid: Grid,
    mask: ImageLike | None,
    t_r: float | None,
    folder: str | os.PathLike[str] | None,
) -> Features:
    """Return the features of a cleaned scan from memory, from ``folder``, or by computing them."""
    masked = None if mask is None else _identity(Image(mask, dimensions=3))
    companions = list(map(stamp, list_input_files(image)))
    recipe = (__version__, _identity(image), masked, companions, t_r, grid, method.name, method.relevant(settings))
    key = xxhash.xxh3_128_hexdigest(repr(recipe).encode())
    file = None if folder is None else Path(folder) / f"{key}_factors.npz"
    with _lock:
        features = _cache.get(key)
    stored = False
    if features is None and file:
        with suppress(InputError):  # A file that is missing or damaged is written again.
            features = load_features(file)
            stored = True
    elif file:
        stored = file.exists()
    if features is None:
        with threads(1):
            features = method.run_features(read_cleaned(image, mask=mask, t_r=t_r, grid=grid), settings)
    if file and not stored:
        save_features(file, features)
    with _lock:
        _cache[key] = features
    return features


def _identity(image: Image) -> tuple[object, ...]:
    """Identify a file by its size and times, and voxels in memory by their content."""
    header = (image.grid, image.orientation.tolist(), image.known_t_r(), read_history(image))
    if image.file:
        status = image.file.stat()
        return (*header, str(image.file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    data = np.asarray(image.data)
    fortran = data.flags.f_contiguous
    digest = xxhash.xxh3_128_hexdigest(np.ascontiguousarray(data.T if fortran else data).view(np.uint8).data)
    return (*header, data.shape, data.dtype.str, fortran, digest)
