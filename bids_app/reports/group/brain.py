"""The section "Where in the brain": what survives the test of the maps, or why nothing is shown."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from bids_app.reports.pages import data_uri
from bids_app.reports.phrases import number
from bids_app.reports.results import Results
from sttk_nipype.formats.tables import read_table
from sttk_nipype.maps.inference import ALPHA, PERMUTATIONS, STRONGEST

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REFERENCE = "Winkler AM, et al. (2014). Permutation inference for the general linear model. NeuroImage 92, 381–397."
_MEASURES = {
    "amplitude": "each voxel's share of the fluctuations in the run's components",
    "connectivity": "each voxel's mean squared correlation with all other voxels, relative to the median voxel",
    "connections": "the correlation between each two regions",
}
_NUMBERS = r"^([xyz](_[ab])?|effect|p_corrected|participants|tests|surviving|half_.+)$"
_ROWS_SHOWN = 10


def brain_section(results: Results) -> dict[str, Any] | None:
    """Return what the template brain.html shows, or None if no method of the analysis reads the images."""
    if not (results.folder / "maps.tsv").exists():
        return {"summary": "This analysis was made before maps were tested. Repeat it to get them.", "tested": []}
    maps, regions, connections = (_table(results, name) for name in ("maps", "regions", "connections"))
    if maps.empty:
        return None
    tested = maps.dropna(subset="measure")
    reasons = maps.dropna(subset="note").groupby("note", sort=False)["method"].agg(", ".join)
    shown = [
        {
            "figure": _figure_name(image),
            "image": image,
            "download": data_uri((results.folder / "maps" / image).read_bytes(), "gzip", "application"),
            "peaks": _peak_rows(peaks),
            "count": len(peaks),
            "connections": _connection_rows(connections[connections["image"] == image]),
            "connection_count": int((connections["image"] == image).sum()),
        }
        for image, peaks in regions.groupby("image", sort=False)
    ]
    return {
        "summary": _summary(tested, regions),
        "without": [f"There is no map for {methods}: {reason}." for reason, methods in reasons.items()],
        "tested": _map_rows(tested),
        "measures": {name: _MEASURES[name] for name in tested["measure"]},
        "shown": shown,
        "rows_shown": _ROWS_SHOWN,
        "strongest": STRONGEST,
        "smallest_p": 1 / (1 + PERMUTATIONS),
    }


def brain_figures(results: Results) -> Iterator[tuple[str, Figure, str]]:
    """Yield the name, figure and caption of each map in which something survives."""
    if not (results.folder / "regions.tsv").exists() or (regions := _table(results, "regions")).empty:
        return
    from .brain_plots import brain_figure  # Nilearn's plotting takes seconds to import.

    connections = _table(results, "connections")
    on_template = str(results.facts["Space"]).upper().startswith("MNI152")
    for image, peaks in regions.groupby("image", sort=False):
        title = _title(peaks)
        red, blue = _colour_meanings(peaks["direction"].iloc[0])
        own = connections[connections["image"] == image]
        figure = brain_figure(results.folder / "maps" / image, peaks, own, title, (red, blue), on_template)
        caption = f"{title}. Red means {red}, and blue means {blue}, among people with equal covariates."
        if len(own):
            caption += " A region has the colour of its strongest connection."
        yield _figure_name(image), figure, caption


def brain_methods_text(results: Results) -> str:
    """Return the sentences for a paper's methods section, which cite ``REFERENCE``; or none if no map was tested."""
    if not (results.folder / "maps.tsv").exists():
        return ""
    tested = _table(results, "maps").dropna(subset="measure")
    if tested.empty:
        return ""
    measures = "; ".join(f"from {row.method}, {_MEASURES[row.measure]}" for row in tested.itertuples())
    return (
        f"To locate differences, these measures were taken from the features of {tested['participants'].iloc[0]:.0f} "
        f"participants: {measures}. Each was related to the target by a partial correlation {_adjustment(tested)}, "
        "with participants weighted by the inverse of their residual variance. The family-wise error rate over all "
        f"{tested['tests'].sum():,.0f} tests was held at {ALPHA} by the largest absolute correlation in each of "
        f"{PERMUTATIONS} permutations of the residualised target (Winkler et al., 2014), which respected any "
        "families, repeated measures and sites that were adjusted for. An effect also had to pass that threshold with "
        "a heteroscedasticity-consistent standard error and, where it followed motion, after regression calibration."
    )


def _table(results: Results, name: str) -> pd.DataFrame:
    """A region's name is text, even if it looks like a number."""
    table = read_table(results.folder / f"{name}.tsv", as_text=True)
    return table.astype(dict.fromkeys(table.filter(regex=_NUMBERS), float))


def _title(peaks: pd.DataFrame) -> str:
    first = peaks.iloc[0]
    title = f"{first['method']}: {first['measure']}"
    return f"{title}, {first['label']} against the other classes" if "_class-" in first["image"] else title


def _figure_name(image: str) -> str:
    return f"map_{image.removesuffix('.nii.gz')}"


def _colour_meanings(direction: str) -> tuple[str, str]:
    word, _, rest = direction.partition(" ")
    more, less = ("stronger", "weaker") if word in ("stronger", "weaker") else ("higher", "lower")
    return f"{more} {rest}", f"{less} {rest}"


def _adjustment(tested: pd.DataFrame) -> str:
    names = tested["adjusted_for"].iloc[0]
    return "with no covariate" if pd.isna(names) else f"adjusted for {names.replace('_', ' ')}"


def _summary(tested: pd.DataFrame, regions: pd.DataFrame) -> str:
    if tested.empty:
        return "No map could be tested."
    test = (
        f"{tested['tests'].sum():,.0f} voxels and connections were tested in {tested['participants'].iloc[0]:.0f} "
        f"participants, {_adjustment(tested)}."
    )
    correction = f"the correction for all of them (p ≤ {ALPHA})"
    if regions.empty:
        return f"{test} None survives {correction}, so no map is drawn. That does not show that there is no difference."
    count = tested["surviving"].sum()
    return f"{test} {count:,.0f} {'survives' if count == 1 else 'survive'} {correction}, and nothing else is drawn."


def _map_rows(tested: pd.DataFrame) -> list[list[str]]:
    if tested.empty:
        return []
    rows = [["Method", "Measure", "Tests", "Surviving", "Halves: correlation", "Halves: same direction"]]
    for row in tested.itertuples():
        halves = (
            ["n/a"] * 2
            if pd.isna(row.half_correlation)
            else [_signed(row.half_correlation), f"{row.half_same_sign:.0%}"]
        )
        rows.append([row.method, row.measure, f"{row.tests:,.0f}", f"{row.surviving:,.0f}", *halves])
    return rows


def _peak_rows(peaks: pd.DataFrame) -> list[list[str]]:
    rows = [[_place(row), *_finding(row)] for _, row in peaks.head(_ROWS_SHOWN).iterrows()]
    return [["Peak (x, y, z in mm)", "Direction", "Effect", "Corrected p"], *rows]


def _connection_rows(connections: pd.DataFrame) -> list[list[str]]:
    rows = [
        [_place(row, "_a"), _place(row, "_b"), *_finding(row)] for _, row in connections.head(_ROWS_SHOWN).iterrows()
    ]
    return rows and [["Connection between (mm)", "and (mm)", "Direction", "Effect", "Corrected p"], *rows]


def _place(row: pd.Series, end: str = "") -> str:
    position = ", ".join(str(round(row[axis + end])) for axis in "xyz").replace("-", "−")
    return position if pd.isna(row["name" + end]) else f"{row['name' + end]} ({position})"


def _finding(row: pd.Series) -> list[str]:
    return [row["direction"], _signed(row["effect"]), f"{row['p_corrected']:.3f}"]


def _signed(value: float) -> str:
    return number(value, sign="+")
