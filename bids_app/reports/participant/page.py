"""A participant's page, drawn from the files of their runs. Quality comes first, and the features after."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bids_app.inputs.text import read_json
from bids_app.outputs.preview import CARPET_LIMIT, Preview, load_preview
from bids_app.reports.pages import write_page
from sttk_nipype import __version__
from sttk_nipype.formats.registrations import load_views
from sttk_nipype.scans.filenames import NATIVE_SPACES, space_of

from . import factors, pictures
from .measures import measures
from .steps import doubts, steps

_DVARS_CEILING = 5  # Times the median, so that one volume without signal does not flatten the trace.


def write_participant_page(page: Path, participant: str, runs: Mapping[str, Mapping[str, Path]]) -> None:
    """``runs`` maps the stem of each run to its files, by the endings of their names."""
    described = [_run(stem, files) for stem, files in runs.items()]
    write_page(
        page, "participant.html", title=participant, runs=described, version=__version__, carpet_limit=CARPET_LIMIT
    )


def _run(stem: str, files: Mapping[str, Path]) -> dict[str, Any]:
    quality = read_json(files["qc.json"])
    views = {}
    if file := files.get("alignment.npz"):
        quality = read_json(file.with_suffix(".json"))["Registration"] | quality
        views = load_views(file)
    run = {
        "name": stem,
        "excluded": quality.get("Excluded"),
        "doubts": doubts(quality),
        "measures": measures(quality),
        "steps": steps(quality),
        "registration": pictures.registration(views),
    }
    if "preview.npz" not in files:
        return run
    preview = load_preview(files["preview.npz"])
    run |= _signal(quality, preview)
    if not (preview.raw and views):
        on_template = not preview.raw and space_of(Path(stem)) not in NATIVE_SPACES
        run |= {"slices": pictures.alignment(preview, on_template), "on_template": on_template}
    if run["excluded"]:
        return run
    if file := files.get("desc-energy_timeseries.tsv"):
        run |= factors.extraction(file, quality)
    if file := files.get("desc-sttk_factors.npz"):
        run |= factors.components(file, preview)
    if file := files.get("desc-sttknet_factors.npz"):
        run["networks"] = factors.networks(file, preview)
    return run


def _signal(quality: dict[str, Any], preview: Preview) -> dict[str, Any]:
    first = quality.get("DroppedVolumes", 0)
    charts = []
    if np.isfinite(preview.dvars).any():
        title = f"DVARS in per cent of the median brightness, up to {_DVARS_CEILING} times its own median."
        dvars = preview.dvars.clip(max=_DVARS_CEILING * np.nanmedian(preview.dvars) or np.inf)
        charts.append(_time_course(title, dvars, first, preview.censored))
    if np.isfinite(preview.displacement).any():
        limit = quality["Cleaning"]["fd_thresh"]
        title = "Framewise displacement in mm." + (f" The grey line is the threshold, {limit:g} mm." if limit else "")
        charts.append(_time_course(title, preview.displacement, first, preview.censored, limit))
    carpets = {"before": preview.carpet_before, "after": preview.carpet}
    return {
        "tsnr": pictures.tsnr(preview.tsnr) if preview.tsnr.size else None,
        "charts": charts,
        "motion_known": bool(preview.displacement.size),
        "carpets": {when: pictures.carpet(values, first) for when, values in carpets.items() if values.size},
    }


def _time_course(title: str, values: np.ndarray, first: int, censored: np.ndarray, limit: float = 0) -> pictures.Chart:
    volumes = first + np.arange(len(values))
    known = np.isfinite(values)
    traces = {
        "first": (volumes[known], values[known]),
        "dots second": (volumes[censored], np.nan_to_num(values[censored])),
        "faint": (volumes[[0, -1]], np.array([limit, limit])),
    }
    if len(censored):
        title += " Dots are censored volumes."
    return pictures.chart(title, "volume", traces, zero=True)
