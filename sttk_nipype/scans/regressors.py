"""Which of fMRIPrep's columns a denoising strategy takes, and which volumes it scrubs.

The choice is that of Nilearn's ``load_confounds``, which only reads a table that lies under fMRIPrep's
name beside an image. Making it here lets a dry run check every table without writing a file.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from ..errors import InputError
from .files import read_json

COMPONENTS_PER_TISSUE = 5
MAX_DVARS = 1.5  # Standardised.
COSINE_CUTOFF = 1 / 128  # Hz. fMRIPrep takes its cosines out before it computes CompCor.
_SIGNALS = {
    "motion": ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"),
    "wm_csf": ("csf", "white_matter"),
    "global_signal": ("global_signal",),
}
_EXPANSIONS = {"basic": ("",), "full": ("", "_derivative1", "_power2", "_derivative1_power2")}


def signal_columns(strategy: Mapping[str, Any]) -> list[str]:
    """List the regressors that are the same for every run, which components are not."""
    return [
        signal + ending
        for kind, signals in _SIGNALS.items()
        if kind in strategy
        for signal in signals
        for ending in _EXPANSIONS[strategy[kind]]
    ]


def with_expansions(table: pd.DataFrame) -> pd.DataFrame:
    """Add the signals' changes and squares where a table lacks them, as those of early releases do."""
    expansions: dict[str, np.ndarray] = {}
    for signal in chain.from_iterable(_SIGNALS.values()):
        if signal in table:
            values = table[signal].to_numpy()
            changes = np.diff(values, prepend=np.nan)
            columns = (values, changes, values**2, changes**2)
            expansions |= {signal + ending: column for ending, column in zip(_EXPANSIONS["full"], columns, strict=True)}
    return table.join(pd.DataFrame({name: column for name, column in expansions.items() if name not in table}))


def columns_of(strategy: Mapping[str, Any], available: Sequence[str], sidecar: Path, high_pass: float) -> list[str]:
    """List a strategy's regressors, for a table with the ``available`` columns and this JSON file."""
    names = signal_columns(strategy)
    if "compcor" in strategy:
        combined = strategy["compcor"] == "anat_combined"
        names += _combined_columns(available, sidecar) if combined else _compcor_columns(available, sidecar)
        if high_pass < COSINE_CUTOFF:
            names += [name for name in available if name.startswith("cosine")]
    if "ica_aroma" in strategy:
        components = [name for name in available if "aroma" in name]
        if not components:
            raise InputError("it has no components of ICA-AROMA, which fMRIPrep has not run since 23.1")
        names += components
    return sorted(names)


def scrubbed_volumes(moved: np.ndarray, dvars: np.ndarray, shortest: int) -> np.ndarray:
    """Add to the volumes that ``moved`` those of high DVARS, and the stretches of under ``shortest`` between them."""
    stretches, _ = ndimage.label(~(moved | (dvars > MAX_DVARS)))
    return (stretches == 0) | (np.bincount(stretches)[stretches] < shortest)


def _compcor_columns(available: Sequence[str], sidecar: Path) -> list[str]:
    """Take the first components of white matter and of CSF."""
    names = []
    for tissue, prefix in (("WM", "w_comp_cor"), ("CSF", "c_comp_cor")):
        components = [name for name in available if name.startswith(prefix)]
        if not components:  # Early releases call them all a_comp_cor, and give the tissue in the sidecar.
            tissues = _tissues(sidecar)
            components = [name for name in available if name.startswith("a_comp_cor") and tissues.get(name) == tissue]
        if not components:
            raise InputError(f"it has no CompCor components of {tissue}")
        names += components[:COMPONENTS_PER_TISSUE]
    return names


def _combined_columns(available: Sequence[str], sidecar: Path) -> list[str]:
    """Take every component of white matter and CSF together."""
    tissues = _tissues(sidecar)
    names = [name for name in available if name.startswith("a_comp_cor") and tissues.get(name) == "combined"]
    if not names:
        raise InputError("it has no CompCor components of the combined mask")
    return names


def _tissues(sidecar: Path) -> dict[str, str]:
    try:
        return {name: about.get("Mask") for name, about in read_json(sidecar).items()}
    except (InputError, AttributeError) as error:
        raise InputError(f"its sidecar {sidecar.name}, which gives each component's tissue, cannot be read") from error
