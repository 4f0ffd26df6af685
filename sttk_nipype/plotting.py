"""The paper's figures, for any run or cohort. Each function returns a Matplotlib figure."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from .numerics.extraction import voxel_selections
from .settings import FeatureSettings

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")


def plot_extraction(
    series: ArrayLike, e_max: ArrayLike, e_min: ArrayLike, rate: float = FeatureSettings.extraction_rate
) -> Figure:
    """Figure 2: a cleaned voxel in full, by its own largest values, and by its run's ``volume_energy``."""
    single, volumetric = voxel_selections(series, e_max, e_min, rate)
    panels = {
        "All volumes": np.arange(np.size(series)),
        f"Single-voxel rule: the top {rate:.0%} of absolute values": single,
        f"Volumetric extraction at rate {rate:g}": volumetric,
    }
    return _series_panels(np.asarray(series), panels)


def plot_extraction_rates(
    series: ArrayLike, e_max: ArrayLike, e_min: ArrayLike, rates: Sequence[float] = (0.2, 0.5, 0.7)
) -> Figure:
    """Figure 5: a cleaned voxel at the volumes that each extraction rate keeps."""
    panels = {f"Extraction rate {rate:g}": voxel_selections(series, e_max, e_min, rate)[1] for rate in rates}
    return _series_panels(np.asarray(series), panels)


def plot_sensitivity(table: pd.DataFrame) -> Figure:
    """Figure 4, from ``sensitivity.tsv``: accuracy against the extraction rate and against the rank."""
    figure = Figure((8, 3.2), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, parameter in zip(panels, ("extraction_rate", "rank"), strict=True):
        for (protocol, rows), colour in zip(table[table["parameter"] == parameter].groupby("protocol"), cycle(COLOURS)):
            label, line = ("paper (optimistic)", "s--") if protocol == "paper" else (protocol, "o-")
            spread = rows["accuracy_sd"].astype(float).fillna(0)
            axes.errorbar(rows["value"], rows["accuracy"], spread, fmt=line, color=colour, label=label, capsize=2, ms=4)
        tidy(axes, xlabel=parameter.replace("_", " ").capitalize())
    panels[0].set_ylabel("Accuracy ± SD over repeats")
    panels[1].xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(*panels[1].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return figure


def tidy(axes: Axes, **settings: object) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.set(**settings)


def _series_panels(series: np.ndarray, panels: dict[str, np.ndarray]) -> Figure:
    figure = Figure((8, 0.5 + 1.5 * len(panels)), layout="constrained")
    rows = figure.subplots(len(panels), sharex=True, sharey=True, squeeze=False)[:, 0]
    for axes, (title, volumes) in zip(rows, panels.items(), strict=True):
        axes.plot(series, color="0.8", linewidth=1)
        axes.plot(volumes, series[volumes], "o-", color=COLOURS[0], markersize=3, linewidth=1)
        axes.set_title(title, loc="left", fontsize="medium")
        tidy(axes, ylabel="Signal")
    rows[-1].set_xlabel("Volume")
    return figure
