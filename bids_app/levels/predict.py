"""The predict level: a saved model, with its own cleaning, grid and number of volumes, applied to new scans."""

import logging
import re
from pathlib import Path

from bids_app.errors import MissingInput
from bids_app.inputs.quality import with_quality
from bids_app.options import Options
from bids_app.outputs import analysis, derivatives
from bids_app.outputs.cache import using_cache
from bids_app.outputs.cohort_table import cohort_table
from bids_app.outputs.latest import link_with_sidecar
from bids_app.outputs.locks import locked
from bids_app.outputs.page_files import files_of_jobs
from bids_app.planning.jobs import Job
from bids_app.reports.prediction.page import write_prediction_report
from bids_app.reports.terminal import print_predictions
from sttk_nipype.errors import InputError
from sttk_nipype.formats.models import load_model
from sttk_nipype.hashing import checksum
from sttk_nipype.settings import Recipe

from .analyses import choose_folder, describe, identify, write_report
from .pages import drawn_pages
from .participant import check_or_dry_run, compute_features
from .prior import with_atlas_file
from .scoring import open_for_model, score

log = logging.getLogger(__name__)


def run_predict_level(options: Options) -> None:
    path = options.model
    assert path
    if not path.is_file():
        raise MissingInput(f"{path}: no such file; give the model.npz of an analysis")
    model = load_model(path)
    store = options.output_dir / "predict_features"  # Shared by all predictions, so that no run is computed twice.
    options, study, cohort = open_for_model(options, model, store)
    if not check_or_dry_run(options, study, cohort):
        return
    with using_cache(options.work / "cache"):
        study = with_atlas_file(study, options.work / "cache")
        selected = study.jobs_of(cohort.runs)
        cohort = compute_features(options, study, cohort)
        cohort = with_quality(cohort, derivatives.qualities(study.jobs_of(cohort.runs)))
        if not cohort.runs:
            raise InputError("no run is left to classify")
        qualities = derivatives.qualities(study.jobs_of(cohort.runs))
        identity = identify(options, study, cohort, cohort_table(cohort, qualities).to_csv())
        title = re.sub(r"[^\w-]", "", path.parent.name)[:40] or "model"
        options, folder = choose_folder(options, title, identity)

        with locked(options.output_dir, f"predict-{folder.name}"):
            if analysis.is_finished(folder, identity):
                log.info("The prediction is up to date")
            else:
                with analysis.writing(folder, identity) as new:
                    facts = score(options, model, study, cohort, qualities, new)
                    facts["Model"]["Checksum"] = checksum(path)
                    describe(options, new, folder, facts | {"Fingerprint": identity})
                    _link_run_files(selected, study.recipes(cohort.runs), options.save_preprocessed, new)
                    analysis.list_files(new)
            if not options.skip_reports:
                people = files_of_jobs(selected, study.settings)
                write_report(folder, write_prediction_report, lambda: drawn_pages(store, people, options), folder)
    print_predictions(folder)


def _link_run_files(jobs: list[Job], recipes: list[Recipe], with_preprocessed: bool, folder: Path) -> None:
    """Give a prediction its runs' files, under their plain names."""
    for job in jobs:
        for file in derivatives.every_file(job, recipes, with_preprocessed):
            if file.current():
                link_with_sidecar(file.path, folder / file.plain_path.relative_to(job.folder))
