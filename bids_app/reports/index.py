"""``group/index.html``: every analysis of an output folder, with its verdict and the settings that differ."""

import logging
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd

from bids_app.options import ANALYSIS
from bids_app.outputs.analysis import PROVENANCE
from bids_app.outputs.aside import move_aside
from bids_app.outputs.digests import has_checksum
from bids_app.outputs.locks import locked
from bids_app.outputs.seals import read_sealed
from bids_app.outputs.sharing import without_paths
from sttk_nipype.atomic import remove_partials, write_text

from .pages import Cell, render
from .phrases import FIGURE_NAMES, estimate
from .results import Results

log = logging.getLogger(__name__)
_OUR_TITLE = "Analyses · sttk-nipype".encode()
_MOST_ITEMS = 6


class Entry(NamedTuple):
    """An analysis's row. Its ``facts`` are shown only where the analyses differ in them."""

    name: Cell
    verdict: str
    figure: Cell | str = ""
    people: str = ""
    facts: dict[str, str] | None = None


def write_index(output_dir: Path) -> None:
    path = output_dir / "group" / "index.html"
    with locked(output_dir, "index"):
        entries = [_entry(found.parent) for found in sorted(path.parent.glob(f"[!.]*/{PROVENANCE}"))]
        text = render("index.html", title="Analyses", rows=_rows(entries))
        old = path.read_bytes() if path.exists() else b""
        if old == text.encode():
            return
        if old and _OUR_TITLE not in old:
            log.warning("%s held something else, which is now in %s", path, move_aside(path))
        remove_partials(path.parent, path.name)
        write_text(path, text)


def _rows(entries: list[Entry]) -> list[list[Any]]:
    known = [entry.facts for entry in entries if entry.facts]
    names = dict.fromkeys(name for facts in known for name in facts)
    differing = [name for name in names if len({facts.get(name) for facts in known}) > 1]
    rows: list[list[Any]] = [["Analysis", "Verdict", "Result", "Participants", *differing]]
    for entry in entries:
        facts = [entry.facts.get(name, "default") if entry.facts else "" for name in differing]
        rows.append([entry.name, entry.verdict, entry.figure, entry.people, *facts])
    return rows


def _entry(folder: Path) -> Entry:
    targets = [name for name in ("report.html", "metrics.tsv") if (folder / name).exists()]
    name = Cell(folder.name, quote(f"{folder.name}/{targets[0]}") if targets else "")
    damaged = Entry(name, "cannot be read; repeat the analysis")
    facts = read_sealed(folder / PROVENANCE)
    checksums = facts.get("Checksums", {})
    tables = [
        table for table in ("metrics.tsv", "cohort.tsv", "predictions.tsv", "covariates.tsv") if table in checksums
    ]
    if not facts or not all(has_checksum(folder / table, checksums[table]) for table in tables):
        return damaged
    try:
        results = Results(folder)
        headline = results.headline
        if headline is None or pd.isna(headline["verdict"]):
            return Entry(name, "no estimate of performance", "", _people(results), _facts(facts))
        return Entry(name, str(headline["verdict"]), _figure(results, headline), _people(results), _facts(facts))
    except KeyError, TypeError, ValueError:  # Release 0.1.0 kept no checksums that would have shown the damage.
        return damaged


def _figure(results: Results, headline: pd.Series) -> Cell | str:
    for column in (results.decisive, results.figure):
        if pd.notna(headline.get(column)):
            return Cell(f"{FIGURE_NAMES[column]} {estimate(headline, column)}", order=float(headline[column]))
    return ""


def _people(results: Results) -> str:
    counts = (f"{count} {label}" for label, count in sorted(results.counts.items()))
    return ", ".join(counts) or str(len(results.included))


def _facts(provenance: dict[str, Any]) -> dict[str, str]:
    facts = {"Dataset": _listed(provenance["Datasets"]), "Release": provenance["Versions"]["sttk-nipype"]}
    settings = without_paths(provenance)["Settings"]
    return facts | {"--" + name.replace("_", "-"): _listed(settings[name]) for name in ANALYSIS if name in settings}


def _listed(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    items = value if isinstance(value, list) else [value]
    words = [f"{item:g}" if isinstance(item, float) else str(item) for item in items]
    if len(words) > 2 * _MOST_ITEMS:
        return f"{' '.join(words[:_MOST_ITEMS])} and {len(words) - _MOST_ITEMS} more"
    return " ".join(words)
