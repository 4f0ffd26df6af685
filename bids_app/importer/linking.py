"""Writing the BIDS tree of ``sttk-import``. Nothing is written until every image has been checked."""

import re
from dataclasses import dataclass
from pathlib import Path

import nibabel as nb
import numpy as np
import pandas as pd

from bids_app.errors import UsageError, listing, refuse
from bids_app.inputs.text import read_json
from sttk_nipype import __version__
from sttk_nipype.atomic import atomic_path, write_json, write_text
from sttk_nipype.errors import InputError
from sttk_nipype.formats.tables import read_table, write_table
from sttk_nipype.scans.images import MAX_VOLUMES, Image
from sttk_nipype.scans.pipelines import SttkImport, Treatment

from .patterns import Source

NAME = SttkImport.name
_DESCS = {treatment: desc for desc, treatment in SttkImport.runs.items()}


@dataclass(frozen=True)
class _Checked:
    source: Source
    stem: Path
    """Where it goes, without an extension."""
    image: Image
    t_r: float | None
    """None for a T1w."""


@dataclass(frozen=True)
class Import:
    root: Path
    task: str
    space: str | None
    t_r: float | None
    treatment: Treatment | None
    """None for raw images."""

    @property
    def raw(self) -> bool:
        return self.treatment is None

    def write(self, runs: list[Source], anatomies: list[Source]) -> None:
        checked = []
        problems = []
        for suffix, sources in (("bold", runs), ("T1w", anatomies)):
            for source in sources:
                try:
                    checked.append(self._check(source, suffix))
                except InputError as error:
                    problems.append(error)
        refuse(problems)
        if not (self.raw or self.space):
            _check_one_grid([each.image for each in checked])
        self._describe()
        for each in checked:
            sidecar = self._sidecar(each.source, each.t_r) if each.t_r else {}
            write_json(each.stem.with_suffix(".json"), sidecar | {"ImportedFrom": str(each.source.files[0])})
            _place(each.source, each.stem, each.t_r)
        self._list(runs)

    def _check(self, source: Source, suffix: str) -> _Checked:
        image = _first_image(source, suffix)
        t_r = self._repetition_time(image, source) if suffix == "bold" else None
        stem = self._stem(source, suffix)
        self._check_place(source, stem)
        return _Checked(source, stem, image, t_r)

    def _repetition_time(self, image: Image, source: Source) -> float:
        if self.t_r is None and (len(source.files) > 1 or image.known_t_r() is None):
            raise image.error("its header gives no plausible repetition time; state it with --t-r")
        return image.repetition_time(self.t_r)

    def _stem(self, source: Source, suffix: str) -> Path:
        bold = suffix == "bold"
        names = {"task": self.task, **source.names}
        if self.treatment:
            names |= {"space": self.space or "template", "desc": _DESCS[self.treatment]}
        keys = ("sub", "ses", "task", "run", "space", "desc") if bold else ("sub", "ses", "run")
        parts = [f"{key}-{names[key]}" for key in keys if key in names]
        folders = [part for part in parts if part.startswith(("sub-", "ses-"))]
        return Path(self.root, *folders, "func" if bold else "anat", "_".join([*parts, suffix]))

    def _check_place(self, source: Source, stem: Path) -> None:
        sidecar = stem.with_suffix(".json")
        earlier = read_json(sidecar).get("ImportedFrom") if sidecar.exists() else None
        if earlier not in (None, str(source.files[0])) and Path(earlier).exists():
            raise InputError(
                f"{source.files[0]}: {stem.name} is {earlier} already; give each person one ID of their own"
            )
        # Imported again as something else, it would be there twice and the stale account could be chosen.
        for other in stem.parent.glob(f"{stem.name.split('_space-')[0]}_space-*.json"):
            if other != sidecar:
                raise InputError(f"{source.files[0]}: it is imported already, as {other.stem}; use a new BIDS_DIR")

    def _sidecar(self, source: Source, t_r: float) -> dict[str, object]:
        sidecar: dict[str, object] = {"TaskName": source.names.get("task", self.task), "RepetitionTime": t_r}
        if not self.treatment:
            return sidecar
        done = ["aligned to a template"]
        if self.treatment.smoothed:
            done.append("smoothed")
        if self.treatment.filtered:
            done.append("denoised and filtered")
        reference = {"SpatialReference": self.space or "template", "SkullStripped": False}
        return sidecar | reference | {"Description": f"Before the import it was {', '.join(done)}."}

    def _describe(self) -> None:
        path = self.root / "dataset_description.json"
        kind = "raw" if self.raw else "derivative"
        if path.exists():
            found = read_json(path)
            if NAME not in str(found.get("GeneratedBy")) or found.get("DatasetType") != kind:
                raise UsageError(
                    f"{self.root} holds a dataset that is not a {kind} one of {NAME}; choose another folder"
                )
            return
        if any(self.root.glob("sub-*")):
            raise UsageError(f"{self.root} holds a dataset that {NAME} did not write; choose another folder")
        made = {"GeneratedBy": [{"Name": NAME, "Version": __version__}]}
        write_json(path, {"Name": self.root.name, "BIDSVersion": "1.10.0", "DatasetType": kind} | made)
        write_text(self.root / "README", f"Made by {NAME}. The images are links: keep their sources where they are.\n")

    def _list(self, runs: list[Source]) -> None:
        """Add the people to participants.tsv, and keep whatever else it holds by now."""
        path = self.root / "participants.tsv"
        rows = pd.DataFrame(
            {"participant_id": f"sub-{run.names['sub']}", "site": run.names.get("site")} for run in runs
        )
        table = rows.drop_duplicates().dropna(axis=1).set_index("participant_id")
        if path.exists():
            table = read_table(path, as_text=True).set_index("participant_id").combine_first(table)
        write_table(path, table.sort_index().reset_index())


def _check_one_grid(images: list[Image]) -> None:
    for image in images:
        if not image.grid.matches(images[0].grid):
            raise image.error(
                f"its grid is not that of {images[0].name}; if both are in one template, name it with --space"
            )


def _first_image(source: Source, suffix: str) -> Image:
    files = source.files
    if len(files) == 1:
        image = Image(files[0], dimensions=4 if suffix == "bold" else 3)
        if not isinstance(image.header, nb.Nifti1Header):
            raise image.error("Analyze 7.5 does not say which side is left; convert it to NIfTI")
        return image
    # SPM keeps every stage of a run in one folder, with another prefix for each.
    kinds = {re.sub(r"\d+", "#", str(file)): file.name for file in reversed(files)}
    if len(kinds) > 1 or suffix != "bold" or len(files) > MAX_VOLUMES:
        raise InputError(
            f"{files[0].parent}: {len(files)} images ({listing(sorted(kinds.values()), 4)}) match as one; "
            "narrow the pattern to one series, as in sw*.nii"
        )
    try:
        first = _first_image(Source(source.names, files[:1]), "T1w")
    except InputError as error:
        raise InputError(
            f"{error}. {files[1].name} matches too; tell runs apart with {{run}} or {{session}}"
        ) from error
    for file in files:
        if not Image(file, dimensions=3).grid.matches(first.grid):
            raise InputError(f"{file}: its grid is not that of {files[0].name}; reslice the volumes first")
    numbers = np.array([[int(n) for n in re.findall(r"\d+", str(file))] for file in files], object)
    steps = np.diff(numbers, axis=0)
    gaps = np.flatnonzero((steps != steps[0]).any(axis=1))
    if len(gaps):
        raise InputError(
            f"{files[gaps[0] + 1]}: it does not follow on from {files[gaps[0]].name}; is a volume missing?"
        )
    return first


def _place(source: Source, stem: Path, t_r: float | None) -> None:
    first = source.files[0]
    linked = len(source.files) == 1 and first.suffix != ".img"
    target = stem.with_suffix(".nii.gz" if linked and first.suffix == ".gz" else ".nii")
    with atomic_path(target) as partial:
        if linked:
            partial.symlink_to(first)
            return
        images = [Image(file, dimensions=3 if len(source.files) > 1 or t_r is None else 4) for file in source.files]
        data = np.concatenate([chunk.astype(np.float32) for image in images for chunk in image.chunks()], axis=3)
        joined = nb.Nifti1Image(data if t_r else data[..., 0], np.array(images[0].grid.affine))
        joined.set_qform(joined.affine, "aligned")
        joined.header.set_xyzt_units("mm", "sec")
        joined.header["pixdim"][4] = t_r or 1
        joined.to_filename(partial)
