"""The methods paragraphs of an analysis, written from what was really done."""

import re
from pathlib import Path
from typing import Any

from bids_app.reports import covariates
from bids_app.reports.flow import flow_sentences
from bids_app.reports.pages import render
from bids_app.reports.phrases import counted, joined
from bids_app.reports.results import Results
from sttk_nipype.atomic import write_text
from sttk_nipype.evaluation.fitting import SEARCHED_PEOPLE
from sttk_nipype.evaluation.motion_error import RELIABILITY
from sttk_nipype.evaluation.protocols import variance_factor
from sttk_nipype.methods import METHODS, get_method
from sttk_nipype.methods.base import Method
from sttk_nipype.preprocessing.quality import EPI
from sttk_nipype.scans.regressors import COMPONENTS_PER_TISSUE
from sttk_nipype.scans.timeline import MIN_DEGREES_OF_FREEDOM, MIN_SECONDS
from sttk_nipype.settings import COSTS, DENOISE_STRATEGIES, FeatureSettings

from . import brain, wording

_FILE = "CITATION.md"
_REFERENCE = re.compile(r"(\S+) [A-Z]+\b[^(]*\((\d{4})\)\. ")
_MOST_VALUES = 6
_LIMITS = {
    "seconds": MIN_SECONDS,
    "freedom": MIN_DEGREES_OF_FREEDOM,
    "components": COMPONENTS_PER_TISSUE,
    "searched": SEARCHED_PEOPLE,
}


def write_citation(folder: Path) -> None:
    write_text(folder / _FILE, "\n\n".join(methods_text(Results(folder))) + "\n")


def stored_methods_text(results: Results) -> list[tuple[str, bool]]:
    """Return each paragraph that the analysis's own release wrote, and whether it is a reference."""
    path = results.folder / _FILE
    paragraphs = path.read_text("utf-8", "replace").split("\n\n") if path.exists() else []
    return [(text, bool(_REFERENCE.match(text))) for text in paragraphs]


def methods_text(results: Results) -> list[str]:
    """Return the paragraphs, and then each reference."""
    facts = results.facts
    evaluated = results.metrics[results.metrics["n"] > 0]
    methods = [get_method(name) for name in evaluated["method"].unique() if name in METHODS]
    text = render(
        "methods.md",
        results=results,
        facts=facts,
        settings=facts["Settings"],
        joined=joined,
        counted=counted,
        variance_factor=variance_factor,
        flow=flow_sentences(results.cohort),
        sites=results.included["site"].nunique(),
        families=wording.families(results),
        strategies=DENOISE_STRATEGIES,
        descriptions=[method.text.format(**_placeholders(facts)) for method in methods],
        grids=[grid for method in methods if (grid := _grid(method, facts["Settings"]["ranks"]))],
        costs=_values(list(COSTS)),
        maps=brain.brain_methods_text(results),
        registration=EPI,
        limits=_LIMITS,
        compared=wording.brain_compared(results) if "BrainCompared" in facts else "",
        overlap=wording.overlap_with_prior(results) if facts["Prior"] else "",
        adjustment=covariates.adjustment(results),
        adjusted=covariates.with_status(results, "adjusted"),
        reliability=RELIABILITY,
        extreme_count=len(results.table("extreme_values")),
        regression=covariates.regression(results),
        attempted=set(results.metrics["protocol"]),
        computed=set(evaluated.dropna(subset=results.figure)["protocol"]),
        shuffles=results.metrics.groupby("protocol")["permutations"].max().fillna(0).astype(int).to_dict(),
    )
    paragraphs = [" ".join(part.split()) for part in text.split("\n\n") if part.strip()]
    known = [*render("references.md").splitlines(), brain.REFERENCE]
    references = {line for line in known if _is_cited(line, " ".join(paragraphs))}
    return paragraphs + sorted(references.union(*(method.references for method in methods)))


def _placeholders(facts: dict[str, Any]) -> dict[str, Any]:
    atlas = f"the regions of an atlas ({facts['Atlas']})" if facts["Atlas"] else "equal cubes that fill the grid"
    return {"timepoints": facts["Timepoints"], "ranks": joined(facts["Settings"]["ranks"], "or"), "atlas": atlas}


def _grid(method: Method, ranks: list[int]) -> str:
    points = method.grid(FeatureSettings(ranks=tuple(ranks)))
    axes = [
        f"{name} ({each.description[0].lower()}{each.description[1:]}; {_values([point[name] for point in points])})"
        for name, each in method.parameters.items()
    ]
    return f"for {method.name}, {joined(axes)}" if axes else ""


def _values(values: list[float]) -> str:
    texts = [f"{value:g}" for value in sorted(set(values))]
    return f"{len(texts)} values from {texts[0]} to {texts[-1]}" if texts[_MOST_VALUES:] else joined(texts, "or")


def _is_cited(reference: str, text: str) -> bool:
    found = _REFERENCE.match(reference)
    return bool(found and re.search(rf"\b{found[1]}\b\D{{,20}}{found[2]}", text))
