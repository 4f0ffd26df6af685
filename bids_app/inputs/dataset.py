"""Finding a dataset's BOLD images, and the files that belong to each."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from bids_app.errors import MissingInput, NothingSelected, listing
from bids_app.options.selection import SelectionOptions
from sttk_nipype.errors import InputError
from sttk_nipype.scans.companions import select_companions
from sttk_nipype.scans.confounds import list_table_files
from sttk_nipype.scans.filenames import desc_of, entities, is_nifti, run_id, stem, suffix
from sttk_nipype.scans.files import list_participant_files
from sttk_nipype.scans.pipelines import (
    CLEANED,
    FILTERED,
    PLAIN,
    SMOOTHED,
    Pipeline,
    Treatment,
    identify,
    list_generators,
)

from .auxiliary import Auxiliary, find_auxiliary
from .filters import passes, read_filters
from .sidecars import SidecarReader
from .text import read_json

INPUT_TYPES = {"preprocessed": PLAIN, "smoothed": SMOOTHED, "filtered": FILTERED, "cleaned": CLEANED}


@dataclass(frozen=True)
class Run:
    root: Path
    dataset: str
    """A name for the root that no other root of the call has."""
    bold: Path
    metadata: dict[str, Any]
    raw: bool
    treatment: Treatment | None = PLAIN
    """None if neither the pipeline nor ``--input-type`` says what has been done to the image."""
    pipeline: str = ""
    mask: Path | None = None
    confounds: Path | None = None
    """A table of confounds, or of motion alone."""
    auxiliary: Auxiliary = field(default_factory=Auxiliary)
    flaw: str = ""
    """Why a sidecar cannot be read. It stops this run only."""
    censoring: Path | None = None
    """tedana's table of censored volumes."""

    @property
    def participant(self) -> str:
        return f"sub-{entities(self.bold)['sub']}"

    @property
    def session(self) -> str:
        return entities(self.bold).get("ses", "")

    @property
    def stem(self) -> str:
        """How the names of this run's derivatives begin."""
        return stem(self.bold, ("desc",))

    @property
    def smoothed(self) -> bool:
        return self.treatment is not None and self.treatment.smoothed

    @property
    def filtered(self) -> bool:
        return self.treatment is not None and self.treatment.filtered

    @property
    def files(self) -> list[Path]:
        """The images and tables that its features are computed from."""
        tables = list_table_files(self.confounds) if self.confounds else []
        return [path for path in (self.bold, self.mask, *tables, self.censoring, *self.auxiliary.files) if path]


class Dataset:
    """One BIDS root, raw or derivative, with the files of the participants whom the options select."""

    def __init__(self, root: Path, options: SelectionOptions) -> None:
        if not root.is_dir():
            raise MissingInput(f"{root}: no such folder")
        folders = sorted(root.glob("sub-*/"))
        if not folders:
            below = sorted({path.parent for depth in ("*", "*/*") for path in root.glob(f"{depth}/sub-*/")})
            hint = f"; did you mean {listing(below)}?" if below else ""
            raise NothingSelected(f"{root}: it holds no sub-* folder, so it is not a BIDS dataset{hint}")
        self.root = root
        self._options = options
        self._filters = {kind: read_filters(options.bids_filter_file, kind) for kind in ("bold", "t1w")}
        self._sidecars = SidecarReader(root)
        # Listing others would make one participant's job as slow as the dataset is large.
        if options.participant_label:
            folders = [folder for folder in folders if folder.name.removeprefix("sub-") in options.participant_label]
        try:
            self._files = sorted(path for folder in folders for path in list_participant_files(folder))
        except OSError as error:
            raise MissingInput(f"{error.filename}: cannot be read ({error.strerror})") from error
        self._by_run = defaultdict(list)
        for path in self._files:
            self._by_run[run_id(path)].append(path)

    def images(self, kind: str = "bold") -> list[Path]:
        """Return all images of one suffix."""
        return [path for path in self._files if is_nifti(path) and suffix(path) == kind]

    def selected(self) -> list[Path]:
        """Return every version of every run that the options select."""
        options = self._options
        return [
            path
            for path in self.images()
            if entities(path).get("part", "mag") == "mag"
            and (not options.session_label or entities(path).get("ses") in options.session_label)
            and (not options.task_id or entities(path).get("task") in options.task_id)
            and passes(path, self.root, self._filters["bold"])
            and ("desc" in self._filters["bold"] or desc_of(path) not in self.pipeline(path).by_products)
        ]

    def pipeline(self, bold: Path) -> Pipeline:
        return identify(bold, self._by_run[run_id(bold)], list_generators(self._description))

    def run(self, bold: Path) -> Run:
        kind = self._options.input_type
        name = self._options.root_names[self.root]
        named = entities(bold)
        flaw = ""
        try:
            metadata = self._sidecars.read_metadata(bold)
        except InputError as error:
            metadata = {}
            flaw = str(error)
        derived = self._description.get("DatasetType") == "derivative" or "space" in named or "desc" in named
        if kind == "raw" or (kind == "auto" and not derived):
            t1ws = self._anatomies[named["sub"]]
            auxiliary = find_auxiliary(self.root, bold, t1ws, self._sidecars.read_metadata, self._options.ignore)
            return Run(self.root, name, bold, metadata, raw=True, auxiliary=auxiliary, flaw=flaw)

        pipeline = self.pipeline(bold)
        treatment = pipeline.treatment(bold, metadata) if kind == "auto" else INPUT_TYPES[kind]
        companions = select_companions(bold, self._by_run[run_id(bold)], pipeline, treatment)
        return Run(
            self.root,
            name,
            bold,
            metadata,
            raw=False,
            treatment=treatment,
            pipeline=pipeline.name,
            mask=None if "masks" in self._options.ignore else companions.mask,
            confounds=companions.confounds,
            flaw=flaw,
            censoring=companions.censoring,
        )

    @cached_property
    def _description(self) -> dict[str, Any]:
        path = self.root / "dataset_description.json"
        return read_json(path) if os.path.lexists(path) else {}

    @cached_property
    def _anatomies(self) -> dict[str, list[Path]]:
        by_person = defaultdict(list)
        for path in self.images("T1w"):
            named = entities(path)
            plain = named.get("part", "mag") == "mag" and "space" not in named
            if plain and passes(path, self.root, self._filters["t1w"]):
                by_person[named["sub"]].append(path)
        return by_person
