"""The mask and the tables that a pipeline wrote beside a run. The app and the library select them alike."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..settings import CleaningSettings
from .confounds import Confounds, holds_regressors, list_table_files, read_confounds, read_tedana_tables
from .filenames import desc_of, find_participant_directory, list_unnamed_parts, run_id, suffix
from .files import list_participant_files, read_json
from .images import Image
from .pipelines import PLAIN, Pipeline, Tedana, Treatment, Unknown, identify, list_generators
from .sidecars import find_dataset_root


@dataclass(frozen=True)
class Companions:
    pipeline: Pipeline
    treatment: Treatment | None = None
    """None if it is unknown what has been done to the image."""
    mask: Path | None = None
    confounds: Path | None = None
    censoring: Path | None = None


def select_companions(
    image: Path, run_files: Sequence[Path], pipeline: Pipeline, treatment: Treatment | None
) -> Companions:
    """Select among ``run_files``, the files that share the ``run_id`` of ``image``."""
    table = pipeline.table(image, run_files)
    if table and treatment and treatment.filtered and holds_regressors(table):
        table = None  # It describes the image before somebody cleaned it, and perhaps cut it.
    censoring = pipeline.select_censoring_table(image, run_files)
    return Companions(pipeline, treatment, pipeline.mask(image, run_files), table, censoring)


def find_companions(image: Image, treatment: Treatment | None = None) -> Companions:
    """Search the directories of a ``*_bold`` file. ``treatment`` overrides what its pipeline implies."""
    if image.file is None or suffix(image.file) != "bold":
        return Companions(Unknown())
    path = image.file.absolute()
    directory = find_participant_directory(path)
    try:
        candidates = sorted(list_participant_files(directory) if directory else path.parent.glob("[!.]*"))
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read ({error.strerror})") from error
    key = (run_id(path), list_unnamed_parts(path))
    run_files = [file for file in candidates if (run_id(file), list_unnamed_parts(file)) == key]
    description = find_dataset_root(path) / "dataset_description.json"
    generators = list_generators(read_json(description)) if os.path.lexists(description) else []
    pipeline = identify(path, run_files, generators)
    return select_companions(path, run_files, pipeline, treatment or pipeline.treatment(path, image.metadata))


def list_input_files(image: Image, confounds: Path | None = None) -> list[Path]:
    """Return the masks and tables that cleaning ``image`` may read, for a cache key."""
    companions = find_companions(image, PLAIN)
    tables = [file for table in (confounds, companions.confounds) if table for file in list_table_files(table)]
    return [file for file in (companions.mask, companions.censoring, *tables) if file]


def read_run_tables(
    image: Image, confounds: str | os.PathLike[str] | None, settings: CleaningSettings
) -> Confounds | None:
    """Read ``confounds`` for ``image``, together with the volumes that tedana dropped or censored."""
    if image.file and desc_of(image.file) in Tedana.runs:
        companions = find_companions(image)
        if isinstance(companions.pipeline, Tedana):
            return read_tedana_tables(confounds, companions.censoring, settings, image.length)
    return None if confounds is None else read_confounds(confounds, settings, image.length)
