"""Which files a participant's page is drawn from, and where the drawn page is kept."""

from collections.abc import Collection
from pathlib import Path

from bids_app.planning.jobs import Job
from sttk_nipype import __version__
from sttk_nipype.hashing import checksum
from sttk_nipype.numerics.progress import with_progress
from sttk_nipype.settings import FeatureSettings, Recipe

from . import derivatives
from .derivatives import Derivative, sidecar_if_whole
from .digests import digest
from .seals import read_sealed, write_sealed

RunFiles = dict[str, Path]
"""A run's files, by the endings of their plain names."""
PageFiles = dict[str, RunFiles]
"""A participant's runs, by their stems."""

PAGE_LIST = "pages.json"
_QUALITY = "qc.json"
# The files that a page shows of a run have to agree in these entries of their sidecars.
_SHARED_KEYS = ("SourcesFingerprint", "Preprocessing", "Cleaning", "Grid")
_METHODS = ("sttk", "sttk-net")
_ENDINGS = (
    "preview.npz",
    "alignment.npz",
    "desc-energy_timeseries.tsv",
    "desc-sttk_factors.npz",
    "desc-sttknet_factors.npz",
)


def files_of_jobs(jobs: list[Job], settings: FeatureSettings) -> dict[str, PageFiles]:
    """Return each participant's files of these settings, also of methods that only an earlier call asked for."""
    recipes = [Recipe(method, settings) for method in _METHODS]
    people: dict[str, PageFiles] = {}
    for job in with_progress(jobs, "Checks of the pages' files"):
        files = {}
        for file in derivatives.every_file(job, recipes, with_preprocessed=False):
            ending = file.plain_path.name.removeprefix(f"{job.stem}_")
            if ending in (_QUALITY, *_ENDINGS) and file.current():
                files[ending] = file.path
        if _QUALITY in files:
            people.setdefault(job.run.participant, {})[job.stem] = files
    return people


def files_with_plain_names(folder: Path, without: Collection[str] = ()) -> PageFiles:
    """Return the latest files in a participant's folder, ``without`` the runs of these stems."""
    runs = {}
    for path in sorted(folder.rglob(f"sub-*_{_QUALITY}")):
        stem = path.name.removesuffix(f"_{_QUALITY}")
        if stem in without or not (quality := sidecar_if_whole(path)):
            continue
        runs[stem] = {_QUALITY: path}
        for ending in _ENDINGS:
            file = path.with_name(f"{stem}_{ending}")
            sidecar = sidecar_if_whole(file)
            if sidecar and all(sidecar[key] == quality.get(key) for key in _SHARED_KEYS if key in sidecar):
                runs[stem][ending] = file
    return runs


def content_of(runs: PageFiles) -> str:
    """Return a digest that is the same for two pages just if they show the same."""
    checksums = {stem: {ending: checksum(path) for ending, path in files.items()} for stem, files in runs.items()}
    return digest([__version__, checksums])


def kept_page(folder: Path, participant: str, runs: PageFiles) -> Derivative:
    """The page of these files, which is drawn once for all analyses that show it."""
    return Derivative(folder / participant / f"{participant}.html", {"Fingerprint": content_of(runs)})


def save_page_files(analysis: Path, output_dir: Path, people: dict[str, PageFiles]) -> None:
    """Note in an analysis's folder what its participants' pages show, so that they can be drawn again."""
    listed = {
        person: {
            stem: {ending: path.relative_to(output_dir).as_posix() for ending, path in files.items()}
            for stem, files in runs.items()
        }
        for person, runs in people.items()
    }
    write_sealed(analysis / PAGE_LIST, listed)


def load_page_files(analysis: Path, output_dir: Path) -> dict[str, PageFiles]:
    """Return the files of those of an analysis's participants whose files are all still whole."""
    people = {}
    for person, listed in read_sealed(analysis / PAGE_LIST).items():
        runs = {stem: {ending: output_dir / name for ending, name in files.items()} for stem, files in listed.items()}
        if all(sidecar_if_whole(path) for files in runs.values() for path in files.values()):
            people[person] = runs
    return people
