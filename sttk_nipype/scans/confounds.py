"""A run's table of confounds or of motion: what to regress out, and which volumes to distrust.

Three layouts are read: fMRIPrep's confounds; XCP-D's ``_motion.tsv``, with the ``_outliers.tsv`` beside it;
and a ``.1D`` file of one framewise displacement a line, as C-PAC writes it. tedana's table of censored volumes
adds to fMRIPrep's confounds.
"""

import csv
import os
import re
from collections import Counter
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError
from ..settings import DENOISE_STRATEGIES, CleaningSettings
from .files import read_text
from .regressors import columns_of, scrubbed_volumes, with_expansions

MAX_BYTES = 500_000_000
MAX_LINES = 20_000
MAX_COLUMNS = 50_000
MAX_TEDANA_DUMMY_SCANS = 30
_MAX_VALUE = 1e30
_ALWAYS_READ = re.compile("framewise|steady|^(trans_x|csf|std_dvars)$")
_REGRESSORS_TOO = re.compile(f"{_ALWAYS_READ.pattern}|^(trans_|rot_|csf|white_|global_|[acw]_comp_cor|cosine)|aroma")
_BEFORE_1_2 = {"x": "trans_x", "y": "trans_y", "z": "trans_z"}
_OUTLIER_COLUMNS = re.compile("^(denoising|framewise_displacement)$")
_CENSORING_COLUMNS = re.compile("^(sample_mask|original_volume_index)$")
_MOTION_ENDING = re.compile(r"(_desc-filtered)?_motion\.tsv$")


@dataclass(frozen=True, eq=False)
class Confounds:
    """Every array has a row for each volume that was acquired, also for those that a pipeline has removed since."""

    regressors: pd.DataFrame
    dummies: int
    """The non-steady-state volumes at the start."""
    censored: np.ndarray
    displacement: np.ndarray | None
    """Framewise, in mm."""
    in_file: np.ndarray
    """Whether the image holds the volume."""


def read_confounds(path: str | os.PathLike[str], settings: CleaningSettings, length: int) -> Confounds:
    """Read the table of a run.

    Parameters
    ----------
    path : path
        The table.
    settings : CleaningSettings
        Its strategy chooses the regressors, and its threshold the volumes that are censored.
    length : int
        The number of volumes in the image.

    Returns
    -------
    Confounds
    """
    path = Path(path)
    table = _read_confounds_table(path, settings, length)
    outliers = _read_outliers(path, len(table))
    in_file = np.ones(len(table), bool) if len(table) == length else ~outliers
    if in_file.sum() != length:
        rows = f"{len(table)} rows" + (f", {outliers.sum()} of them outliers" if outliers.any() else "")
        raise InputError(f"{path}: it has {rows}, but its run has {length} volumes; use the matching table")
    return _build_confounds(path, table, settings, outliers, in_file)


def read_tedana_tables(
    path: str | os.PathLike[str] | None, censoring: Path | None, settings: CleaningSettings, length: int
) -> Confounds | None:
    """Read fMRIPrep's table at ``path`` and tedana's ``censoring`` table, for an image of ``length`` volumes.

    tedana's ``--dummy-scans`` removes volumes from the start of the image, but not from fMRIPrep's table.
    Only a censoring table records how many.
    """
    in_file = np.ones(length, bool)
    censored, dummy_count = _read_censoring(censoring, length) if censoring else (~in_file, None)
    if path is None:
        return Confounds(pd.DataFrame(index=range(length)), 0, censored, None, in_file) if censoring else None
    table = _read_confounds_table(Path(path), settings, length)
    surplus = len(table) - length
    if surplus not in (range(MAX_TEDANA_DUMMY_SCANS + 1) if dummy_count is None else (0, dummy_count)):
        dropped = f"at most {MAX_TEDANA_DUMMY_SCANS}" if dummy_count is None else f"{dummy_count:g}"
        raise InputError(
            f"{path}: it has {len(table)} rows, but its run has {length} volumes after {dropped} dummy scans; "
            "use the matching table"
        )
    return _build_confounds(Path(path), table[surplus:].reset_index(drop=True), settings, censored, in_file)


def _build_confounds(
    path: Path, table: pd.DataFrame, settings: CleaningSettings, outliers: np.ndarray, in_file: np.ndarray
) -> Confounds:
    strategy = DENOISE_STRATEGIES[settings.denoise_strategy]
    displacement = _displacement(table)
    censored = outliers.copy()
    if settings.fd_thresh:
        if displacement is None:
            raise InputError(f"{path}: it has no framewise_displacement to censor by; give --fd-thresh 0 to do without")
        censored |= displacement > settings.fd_thresh
    try:
        names = columns_of(strategy, list(table), path.with_suffix(".json"), settings.high_pass)
        regressors = _complete(table if set(names) <= set(table) else with_expansions(table), names)
        if "scrub" in strategy:
            if "std_dvars" not in table or table["std_dvars"].isna().all():
                raise InputError("it lacks std_dvars")
            censored = scrubbed_volumes(censored, table["std_dvars"].to_numpy(), strategy["scrub"])
    except InputError as error:
        raise InputError(
            f"{path}: it does not serve --denoise-strategy {settings.denoise_strategy}, because {error}; "
            "choose another strategy"
        ) from error
    unsteady = table.filter(like="non_steady_state").any(axis=1).to_numpy()
    return Confounds(regressors, int(np.cumprod(unsteady).sum()), censored, displacement, in_file)


def holds_regressors(path: str | os.PathLike[str]) -> bool:
    """Tell a table of confounds from one that only records motion."""
    return not os.fspath(path).endswith(("_motion.tsv", ".1D"))


def outliers_file(path: Path) -> Path | None:
    """Return the table of censored volumes that XCP-D wrote beside a motion table, if there is one."""
    outliers = path.with_name(_MOTION_ENDING.sub("_outliers.tsv", path.name))
    return outliers if outliers != path and os.path.lexists(outliers) else None


def list_table_files(path: Path) -> list[Path]:
    """Return every file that reading the table at ``path`` may open."""
    extra = path.with_suffix(".json") if holds_regressors(path) else outliers_file(path)
    return [path, extra] if extra and os.path.lexists(extra) else [path]


def _read_confounds_table(path: Path, settings: CleaningSettings, length: int) -> pd.DataFrame:
    table = _read_table(path, _REGRESSORS_TOO if DENOISE_STRATEGIES[settings.denoise_strategy] else _ALWAYS_READ)
    if not any(map(_ALWAYS_READ.search, table)):
        raise InputError(f"{path}: its first line names none of fMRIPrep's columns; use the table as it was written")
    return _drop_empty_rows(table, length)


def _drop_empty_rows(table: pd.DataFrame, length: int) -> pd.DataFrame:
    """Drop the rows that a spreadsheet left: at the end, or anywhere if ``length`` rows then remain."""
    filled = table.notna().any(axis=1) | (table.index == 0)
    if filled.sum() == length:
        return table[filled].reset_index(drop=True)
    return table.iloc[: max(length, filled.to_numpy().nonzero()[0].max(initial=-1) + 1)]


def _read_table(path: Path, pattern: re.Pattern[str]) -> pd.DataFrame:
    """Read the numeric columns whose normalized names match ``pattern``."""
    text = read_text(path, MAX_BYTES)
    try:
        if max(text.count("\n"), text.count("\r")) > MAX_LINES:
            raise ValueError(f"past the limit of {MAX_LINES:,} lines")
        if path.suffix == ".1D":
            text = "framewise_displacement\n" + re.sub("#[^\r\n]*", "", text)
        table = _parse_table([line for line in re.split("[\r\n]+", text) if line.strip(" ")], pattern)
    except (ValueError, csv.Error) as error:
        cause = str(error).strip()[:150]
        raise InputError(f"{path}: not a readable confounds table ({cause}); use it as it was written") from error
    return table


def _parse_table(lines: list[str], pattern: re.Pattern[str]) -> pd.DataFrame:
    if not lines:
        raise ValueError("it is empty")
    # A table that was edited in pandas or a spreadsheet often comes back with commas or semicolons.
    separator = max("\t,;", key=lines[0].count)
    if max(line.count(separator) for line in lines) >= MAX_COLUMNS:
        raise ValueError(f"past the limit of {MAX_COLUMNS:,} columns")
    rows = csv.reader(lines, delimiter=separator)
    names = list(map(_normalize_column_name, next(rows)))
    columns = {index: name for index, name in enumerate(names) if pattern.search(name)}
    if repeated := [name for name, count in Counter(columns.values()).items() if count > 1]:
        raise ValueError(f"it has the column {repeated[0]} twice")
    if not columns:
        return pd.DataFrame()
    # pandas would pad a short row and cut a long one, which can shift values into other columns.
    for number, row in enumerate(rows, 1):
        if any(row) and (len(row) < len(names) or any(row[len(names) :])):
            raise ValueError(f"row {number} has {len(row)} values for {len(names)} columns")
    table = pd.read_csv(
        StringIO("\n".join(lines)), sep=separator, dtype=float, index_col=False, usecols=list(columns)
    ).set_axis(list(columns.values()), axis=1)
    if (too_large := (table.abs() > _MAX_VALUE).any()).any():
        raise ValueError(f"{too_large.idxmax()} has a value above {_MAX_VALUE:g}")
    return table


def _normalize_column_name(heading: str) -> str:
    """fMRIPrep before 1.2 wrote RotX and FramewiseDisplacement. XCP-D's multiverse layout appends a hash."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", heading.strip()).lower().partition("_hash_")[0]
    return _BEFORE_1_2.get(name, name)


def _read_outliers(motion: Path, row_count: int) -> np.ndarray:
    path = outliers_file(motion)
    if path is None:
        return np.zeros(row_count, bool)
    # Where XCP-D writes the column denoising, that is the union of all its reasons to censor.
    table = _drop_empty_rows(_read_table(path, _OUTLIER_COLUMNS), row_count)
    return _get_flags(path, table, "denoising" if "denoising" in table else "framewise_displacement", row_count)


def _read_censoring(path: Path, length: int) -> tuple[np.ndarray, float | None]:
    """Return the volumes that tedana censored, and the number of dummy scans that it removed."""
    table = _drop_empty_rows(_read_table(path, _CENSORING_COLUMNS), length)
    censored = ~_get_flags(path, table, "sample_mask", length)
    return censored, table["original_volume_index"].iloc[0] if "original_volume_index" in table else None


def _get_flags(path: Path, table: pd.DataFrame, column: str, row_count: int) -> np.ndarray:
    if column not in table or len(table) != row_count or not table[column].isin([0, 1]).all():
        raise InputError(
            f"{path}: expected a 0 or a 1 in the column {column} for each of the run's {row_count} volumes; "
            "use the matching table"
        )
    return table[column].to_numpy() == 1


def _displacement(table: pd.DataFrame) -> np.ndarray | None:
    """Prefer XCP-D's estimate without breathing, by which it censors."""
    for name in ("framewise_displacement_filtered", "framewise_displacement"):
        if name in table and table[name].notna().any():
            return table[name].to_numpy(float)
    return None


def _complete(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Return some columns. A change since the last volume is missing in the first row, which takes the second's."""
    if absent := [name for name in names if name not in table]:
        raise InputError(f"it lacks {_some(absent)}")
    values = table[names].to_numpy(float, copy=True)
    values[:1] = np.where(np.isnan(values[:1]), values[1:2], values[:1])
    if gaps := [name for name, column in zip(names, values.T, strict=True) if not np.isfinite(column).all()]:
        raise InputError(f"values are missing in {_some(gaps)}")
    return pd.DataFrame(values, columns=names)


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (" and others" if len(names) > 3 else "")
