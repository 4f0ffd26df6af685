"""From the ``X`` of an estimator to features."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage

from .feature_cache import features_of
from .formats.features import load_features
from .methods import get_kernel_method
from .methods.base import Features, People
from .model import Model
from .numerics.grids import Grid, commonest_grid
from .scans.images import Image, ImageLike
from .settings import FeatureSettings, require

ScanLike = ImageLike | Sequence[str | os.PathLike[str]]
_SCAN_EXTENSIONS = (".nii", ".nii.gz", ".img", ".hdr", ".mgz", ".npz")


@dataclass(frozen=True, eq=False)
class Describer:
    methods: list[str]
    settings: FeatureSettings
    mask: ImageLike | None
    t_r: float | None
    memory: str | os.PathLike[str] | None
    grid: Grid | None = None

    def for_prior(self, prior: Model) -> Describer:
        """Describe scans as a prior model needs, with its methods too."""
        used = {name for method in prior.methods for name in get_kernel_method(method).uses}
        required = {name: getattr(prior.settings, name) for name in used}
        ranks = required.get("ranks", self.settings.ranks)
        require(
            self.settings.ranks in (ranks, FeatureSettings.ranks),
            f"rank={self.settings.ranks}, but prior_model requires rank={ranks}; omit rank",
        )
        settings = _override_settings(self.settings, required, "prior_model")
        return replace(
            self, methods=list(dict.fromkeys([*self.methods, *prior.methods])), settings=settings, grid=prior.grid
        )

    def fitted(self, X: Iterable[ScanLike]) -> tuple[Describer, dict[str, People]]:
        """Settle the grid and the number of volumes to extract by the training scans, and describe those."""
        scans = _opened(X)
        images = [scan for scan in scans if isinstance(scan, Image)]
        stored = [features for scan in scans if not isinstance(scan, Image) for features in scan.values()]
        settings = self.settings
        for features in stored[: len(self.methods)]:
            required = {name: value for name, value in features.settings.items() if name != "atlas"}
            settings = _override_settings(settings, required, features.name)
        if images:
            settings = settings.for_lengths([image.length for image in images])
        grid = self.grid or commonest_grid([each.grid for each in stored or images])
        settled = replace(self, settings=settings, grid=grid)
        return settled, settled._described(scans)

    def features(self, X: Iterable[ScanLike]) -> dict[str, People]:
        return self._described(_opened(X))

    def _described(self, scans: list[Image | dict[str, Features]]) -> dict[str, People]:
        return {name: People.of([self._of_scan(scan, name) for scan in scans]) for name in self.methods}

    def _of_scan(self, scan: Image | dict[str, Features], name: str) -> Features:
        assert self.grid
        method = get_kernel_method(name)
        if not isinstance(scan, Image):
            files = ", ".join(each.name for each in scan.values())
            require(name in scan, f"{files}: these are features of {', '.join(scan)}, but those of {name} are needed")
            return scan[name]
        if scan.header is None and not scan.grid.matches(self.grid):
            raise scan.error(f"its shape {scan.grid.shape} is not on the grid of the other scans")
        return features_of(
            scan, method, self.settings, grid=self.grid, mask=self.mask, t_r=self.t_r, folder=self.memory
        )


def split_scans(X: Iterable[ScanLike], covariates: Any = None) -> tuple[Iterable[ScanLike], Any]:
    """Return the scans and their covariates. A data frame holds both, so that a splitter keeps them together."""
    if not isinstance(X, pd.DataFrame):
        return X, covariates
    require(len(X) > 0, "X holds no scan")
    columns = [name for name, column in X.items() if _is_scan(column.iloc[0])]
    require(
        len(columns) == 1 or "scan" in columns,
        f"X must have one column of scans, or one named 'scan', but its columns of scans are {columns}",
    )
    name = "scan" if "scan" in columns else columns[0]
    others = X.drop(columns=columns)
    require(covariates is None or others.empty, "give covariates either as columns of X or as covariates, not both")
    return X[name].tolist(), covariates if others.empty else others


def _is_scan(value: object) -> bool:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value).lower().endswith(_SCAN_EXTENSIONS)
    return isinstance(value, SpatialImage | np.ndarray | list | tuple)


def _override_settings(settings: FeatureSettings, required: dict[str, Any], source: str) -> FeatureSettings:
    """Take the values that ``source`` requires, and refuse a parameter that was set to another."""
    for name in required.keys() & {"timepoints", "keep_mean"}:
        value = getattr(settings, name)
        require(
            value in (required[name], getattr(FeatureSettings, name)),
            f"{name}={value!r}, but {source} requires {name}={required[name]!r}; omit {name}",
        )
    return replace(settings, **required)


def _opened(X: Iterable[ScanLike]) -> list[Image | dict[str, Features]]:
    require(isinstance(X, Iterable) and not isinstance(X, str), "X must be a sequence of scans, not a single one")
    scans: list[Image | dict[str, Features]] = []
    for entry in X:
        files: list = list(entry) if isinstance(entry, list | tuple) else [entry]
        if files and all(isinstance(file, str | os.PathLike) and os.fspath(file).endswith(".npz") for file in files):
            scans.append({features.method: features for features in map(load_features, files)})
        else:
            scans.append(Image(entry))  # type: ignore[arg-type]
    require(bool(scans), "X holds no scan")
    return scans
