"""The page of a ``predict`` call."""

from pathlib import Path

from bids_app.reports import tables as shared
from bids_app.reports.outliers import note_outliers
from bids_app.reports.pages import Picture, embedded_tables, write_page
from bids_app.reports.phrases import counted
from bids_app.reports.results import Prediction
from sttk_nipype.evaluation.outliers import outliers, quality_measures

from . import tables, wording

_DOWNLOADS = ("metrics", "classes", "sites", "calibration", "covariates", "predictions")


def write_prediction_report(folder: Path) -> None:
    prediction = Prediction(folder)
    people = prediction.included.set_index("participant_id")
    quality = people[["mean_fd"]].assign(outlier=outliers(quality_measures(people)))
    table, names = tables.participants(prediction)
    details = ["method", *shared.recall_columns(prediction), f"{prediction.figure}_within_site", "effective_n"]
    note_outliers(prediction.included, folder)
    write_page(
        folder / "report.html",
        "prediction.html",
        title=f"Predictions for {counted(table['participant_id'].nunique(), 'participant')}",
        conclusion=wording.conclusion(prediction),
        evidence=wording.evidence(prediction),
        validation=tables.validation_table(prediction),
        details=shared.figures_table(prediction, prediction.metrics, details),
        class_pairs=shared.build_class_pairs_table(prediction),
        sites=shared.sites_table(prediction, prediction.table("sites")),
        covariates=shared.covariates_table(prediction),
        untested=_untested(prediction),
        figures={} if prediction.headline is None else _figures(prediction),
        people=shared.people_table(prediction, table.join(quality, on="participant_id"), [*names, *quality], folder),
        flow=shared.flow_rows(prediction),
        excluded=shared.people_table(
            prediction, prediction.cohort.dropna(subset="reason"), ["status", "reason"], folder
        ),
        downloads=embedded_tables(folder, _DOWNLOADS),
        facts=prediction.facts,
    )


def _untested(prediction: Prediction) -> dict[str, list[str]]:
    """Return who is not in the validation, by the reason."""
    table = prediction.predictions
    if prediction.headline is None:
        return {}
    reasons = {
        "they trained the model": table["in_training_set"].eq(True),
        "they got no prediction": table["score"].isna(),
        "they have no label": table["label"].isna(),
    }
    return {reason: table["participant_id"][rows].unique().tolist() for reason, rows in reasons.items() if rows.any()}


def _figures(prediction: Prediction) -> dict[str, Picture]:
    from bids_app.reports import figures  # With Matplotlib, which only a validation needs.

    parts = [figures.calibration(prediction), figures.by_site(prediction, prediction.table("sites"))]
    if prediction.numeric:
        parts.append(figures.predicted_against_true(prediction, prediction.predictions.query("tested")))
    return figures.write_figures(prediction, *parts)
