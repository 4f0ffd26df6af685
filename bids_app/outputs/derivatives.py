"""A run's files in the output folder, and whether they are up to date.

Each file is kept in a folder ``variants``, under a name that ends with the fingerprint of its inputs and
settings. So files of different settings lie side by side, and no call changes what another is reading.
:mod:`bids_app.outputs.latest` gives those of the latest call their plain names.

A sidecar holds the provenance and the checksum of its file. It is removed before that file changes and
written after, so a file that matches its sidecar is whole, whenever a job was killed.
"""

import shutil
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from bids_app.planning.jobs import Job
from sttk_nipype import __version__
from sttk_nipype.atomic import atomic_path
from sttk_nipype.formats.archives import VERSIONS
from sttk_nipype.hashing import checksum, stamp
from sttk_nipype.methods import get_method
from sttk_nipype.preprocessing.template import SPACE
from sttk_nipype.scans.filenames import entities, stem
from sttk_nipype.settings import Recipe

from .dataset import NAME
from .digests import digest, has_checksum
from .seals import read_sealed, write_sealed

VARIANTS = "variants"
_FINGERPRINT_LETTERS = 16


@dataclass(frozen=True)
class Derivative:
    plain_path: Path
    """Its BIDS name, which it has while it is the latest of its variants."""
    provenance: dict[str, Any]

    @cached_property
    def path(self) -> Path:
        name, _, extension = self.plain_path.name.partition(".")
        fingerprint = self.provenance["Fingerprint"][:_FINGERPRINT_LETTERS]
        return self.plain_path.parent.joinpath(VARIANTS, f"{name}_{fingerprint}.{extension}")

    @property
    def sidecar(self) -> Path:
        return sidecar_of(self.path)

    def current(self) -> dict[str, Any] | None:
        """Return the sidecar, if the file is whole and was made from today's inputs and settings."""
        sidecar = sidecar_if_whole(self.path)
        return sidecar if sidecar and sidecar["Fingerprint"] == self.provenance["Fingerprint"] else None

    def publish(self, source: Path | None = None, /, **more: Any) -> None:
        """Move ``source`` into place, and write the sidecar."""
        if source:
            self.sidecar.unlink(missing_ok=True)
            more |= {"Bytes": source.stat().st_size, "Checksum": checksum(source)}
            with atomic_path(self.path) as partial:
                shutil.move(source, partial)
        write_sealed(self.sidecar, self.provenance | more)


def sidecar_of(path: Path) -> Path:
    return path.with_name(path.name.partition(".")[0] + ".json")


def sidecar_if_whole(path: Path) -> dict[str, Any] | None:
    """Return a file's sidecar, unless one of the two is missing or damaged. A JSON file is its own sidecar."""
    sidecar = read_sealed(sidecar_of(path))
    if not isinstance(sidecar.get("Fingerprint"), str) or not sidecar["Fingerprint"].isalnum():
        return None
    return sidecar if path.suffix == ".json" or has_checksum(path, sidecar.get("Checksum")) else None


def func_folder(job: Job) -> Path:
    return _folder_of(job, job.run.bold, "func")


def quality(job: Job) -> Derivative:
    """What cleaning found. ``Excluded`` holds the reason if the run cannot be used."""
    return Derivative(_path(job, "qc.json"), _cleaned(job))


def preview(job: Job) -> Derivative:
    return Derivative(_path(job, "preview.npz"), _extended(_cleaned(job), FormatVersion=VERSIONS["preview"]))


def alignment(job: Job) -> Derivative:
    """What a participant's page shows of a raw run's way to the template."""
    return Derivative(_path(job, "alignment.npz"), _extended(_aligned(job), FormatVersion=VERSIONS["alignment"]))


def factors(job: Job, recipe: Recipe) -> Derivative:
    """The features of one recipe. For a method that needs equal lengths, the run's quality must be known."""
    method = get_method(recipe.method)
    settings = recipe.settings
    if method.needs_equal_lengths and settings.length == steady_length(job):
        settings = replace(settings, length=None)  # Nothing is cut off, as at the participant level.
    facts = {"Method": recipe.method, "Settings": method.relevant(settings), "FormatVersion": VERSIONS["factors"]}
    return Derivative(_path(job, f"desc-{recipe.label}_factors.npz"), _extended(_cleaned(job), **facts))


def energy(job: Job, recipe: Recipe) -> Derivative:
    return replace(factors(job, recipe), plain_path=_path(job, "desc-energy_timeseries.tsv"))


def confounds(job: Job) -> Derivative:
    name = f"{stem(job.run.bold, ('space', 'desc'))}_desc-confounds_timeseries.tsv"
    return Derivative(func_folder(job) / name, _aligned(job))


def preprocessed(job: Job) -> list[Derivative]:
    """A raw run in template space, and its mask."""
    task = job.run.metadata.get("TaskName", entities(job.run.bold).get("task", ""))
    return [
        Derivative(_path(job, "desc-preproc_bold.nii.gz"), _extended(_aligned(job), TaskName=task)),
        Derivative(_path(job, "desc-brain_mask.nii.gz"), _aligned(job)),
    ]


def t1w_transform(job: Job, t1w: Path) -> Derivative:
    path = _folder_of(job, t1w, "anat") / f"{stem(t1w, ())}_from-T1w_to-{SPACE}_xfm.npz"
    return Derivative(path, _extended(_sources(job, t1w), FormatVersion=VERSIONS["registration"]))


def features(job: Job, recipe: Recipe) -> list[Derivative]:
    """The files of one recipe."""
    return [factors(job, recipe), energy(job, recipe)] if recipe.label == "sttk" else [factors(job, recipe)]


def every_file(job: Job, recipes: list[Recipe], with_preprocessed: bool) -> list[Derivative]:
    """All that a call may write of a run."""
    files = [quality(job), preview(job), *(file for recipe in recipes for file in features(job, recipe))]
    if job.run.raw:
        files += [confounds(job), alignment(job)]
        files += [t1w_transform(job, t1w) for t1w in job.run.auxiliary.t1ws]
        if with_preprocessed:
            files += preprocessed(job)
    return files


def qualities(jobs: list[Job]) -> dict[str, dict[str, Any]]:
    """Return what cleaning found, by the stem of each run. It is empty for a run that has not been cleaned."""
    return {job.run.stem: quality(job).current() or {} for job in jobs}


def steady_length(job: Job) -> int:
    """Return the number of volumes that are left once those at the start are dropped."""
    return job.length - (quality(job).current() or {}).get("DroppedVolumes", 0)


def missing(job: Job, recipes: list[Recipe]) -> list[Recipe]:
    """Return the recipes whose features are still to be computed."""
    found = quality(job).current()
    if found and found.get("Excluded"):
        return []
    others = [preview(job), confounds(job), alignment(job)] if job.run.raw else [preview(job)]
    if not (found and _are_current(others)):
        return recipes
    return [recipe for recipe in recipes if not _are_current(features(job, recipe))]


def lacks_preprocessed(job: Job) -> bool:
    excluded = (quality(job).current() or {}).get("Excluded")
    return job.run.raw and not excluded and not _are_current(preprocessed(job))


def _are_current(files: list[Derivative]) -> bool:
    return all(file.current() for file in files)


def _path(job: Job, ending: str) -> Path:
    return func_folder(job) / f"{job.stem}_{ending}"


def _folder_of(job: Job, source: Path, datatype: str) -> Path:
    session = entities(source).get("ses")
    return job.folder.joinpath(job.run.participant, f"ses-{session}" if session else "", datatype)


def _sources(job: Job, *paths: Path) -> dict[str, Any]:
    names = [_uri(job.run.dataset, job.run.root, path) for path in paths]
    fingerprint = digest(list(map(stamp, paths)))
    inputs = {"Sources": names, "SourcesFingerprint": fingerprint, "Fingerprint": fingerprint}
    return _extended(inputs, SoftwareName=NAME, SoftwareVersion=__version__)


@lru_cache(maxsize=16)
def _uri(dataset: str, root: Path, path: Path) -> str:
    return f"bids:{dataset}:{path.relative_to(root).as_posix()}"


def _aligned(job: Job) -> dict[str, Any]:
    run = job.run
    if not run.raw:
        return _extended(_sources(job, *run.files), RepetitionTime=job.t_r)
    steps = {**run.auxiliary.provenance, "dummy_scans": job.cleaning.dummy_scans, **job.slice_timing}
    return _extended(_sources(job, *run.files), RepetitionTime=job.t_r, Preprocessing=steps)


def _cleaned(job: Job) -> dict[str, Any]:
    return _extended(_aligned(job), Cleaning=asdict(job.cleaning), Grid=vars(job.grid))


def _extended(provenance: dict[str, Any], **facts: Any) -> dict[str, Any]:
    return provenance | facts | {"Fingerprint": digest([provenance["Fingerprint"], facts])}
