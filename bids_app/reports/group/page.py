"""The page of an analysis."""

from pathlib import Path

from bids_app.reports import tables as shared
from bids_app.reports.outliers import note_outliers
from bids_app.reports.pages import embedded_tables, write_page
from bids_app.reports.results import Results
from sttk_nipype.atomic import remove_partials
from sttk_nipype.evaluation.protocols import HELD_OUT, LEAVE_SITE_OUT, NESTED

from . import tables, wording
from .brain import brain_section
from .citation import stored_methods_text
from .figures import write_figures
from .summaries import summary_tables

_PEOPLE = ("label", "site", "score", "correct", "test_set", "mean_fd", "outlier")
_DOWNLOADS = (
    *(
        "metrics",
        "classes",
        "roc",
        "confusion",
        "calibration",
        "sites",
        "permutations",
        "learning_curve",
        "sensitivity",
    ),
    *("table1", "covariates", "flow", "scores", "regions", "connections", "maps"),
)


def write_group_report(folder: Path) -> None:
    results = Results(folder)
    summaries = summary_tables(results)
    pages = folder / "participants"
    remove_partials(folder)
    note_outliers(results.included, pages)
    scores = summaries["scores"].astype({"label": float}) if results.numeric else summaries["scores"]
    left_out = results.cohort.dropna(subset="reason")
    tests = [f"{results.figure}_within_site", "effective_n", "p_value"]
    write_page(
        folder / "report.html",
        "group.html",
        title=wording.comparison(results),
        conclusion=wording.conclusion(results),
        evidence=wording.evidence(results),
        circumstances=wording.circumstances(results),
        obstacles=wording.obstacles(results),
        descriptions=tables.descriptions(results),
        has_test_set=results.protocol == HELD_OUT,
        performance=tables.performance_table(results, results.protocol),
        details=tables.details_table(results, [*shared.recall_columns(results), *tests]),
        class_pairs=shared.build_class_pairs_table(results),
        differences=tables.differences_table(results),
        nested=tables.performance_table(results, NESTED),
        across_sites=tables.performance_table(results, LEAVE_SITE_OUT),
        confusions=tables.confusion_tables(summaries["confusion"], results.classes) if "confusion" in summaries else {},
        brain=brain_section(results),
        paper=tables.paper_table(results),
        cohort=tables.cohort_table(results, summaries["table1"]),
        covariates=shared.covariates_table(results),
        flow=shared.flow_rows(results),
        excluded=shared.people_table(results, left_out, ("label", "status", "reason"), pages),
        parameters=tables.parameter_table(results),
        people=shared.people_table(results, scores, _PEOPLE, pages),
        headline=None if results.headline is None else results.headline["method"],
        figures=write_figures(results, summaries),
        downloads=embedded_tables(folder, _DOWNLOADS),
        methods=stored_methods_text(results),
        facts=results.facts,
    )
