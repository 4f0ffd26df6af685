"""BIDS file names, kept as they are written: ``run-01`` and ``run-1`` are two runs."""

import re
from pathlib import Path

# C-PAC writes a run once for each denoising strategy (reg) and each filter of the motion estimates (filt).
# The multiverse layout of XCP-D and NiBabies writes it once for each set of parameters (hash).
STRATEGY_ENTITIES = ("filt", "reg", "hash")
# These tell apart versions of one run. All other entities tell apart runs.
VERSION_ENTITIES = ("echo", "part", "space", "cohort", "res", "desc", *STRATEGY_ENTITIES)
NATIVE_SPACES = (
    "",
    "T1w",
    "T2w",
    "anat",
    "bold",
    "func",
    "boldref",
    "run",
    "session",
    "individual",
    "orig",
    "native",
    "scanner",
)
_FMRIPREP_1_0 = re.compile(r"(.+)_bold(_space-[^_]+)?(?:_variant-([^_]+))?_(preproc|brainmask|confounds)(\..+)")
_FMRIPREP_1_0_ENDINGS = {
    "preproc": ("preproc", "bold"),
    "brainmask": ("brain", "mask"),
    "confounds": ("confounds", "timeseries"),
}


def current_name(path: Path) -> str:
    """Return a file's name; for a file of fMRIPrep before 1.2, the name that it has had since."""
    old = _FMRIPREP_1_0.fullmatch(path.name) if "_bold_" in path.name else None
    if not old:
        return path.name
    run, space, variant, kind, extension = old.groups(default="")
    desc, ending = _FMRIPREP_1_0_ENDINGS[kind]
    return f"{run}{space}_desc-{variant or desc}_{ending}{extension}"


def entities(path: Path) -> dict[str, str]:
    # Older releases of C-PAC have a suffix that looks like an entity: framewise-displacement-power.
    pairs = (part.partition("-") for part in _parts(path) if not part.startswith("framewise-"))
    return {key: value for key, dash, value in pairs if dash}


def suffix(path: Path) -> str:
    return _parts(path)[-1]


def is_nifti(path: Path) -> bool:
    """Tell a volume from a surface's ``.dtseries.nii``, and from any other file."""
    return path.name.partition(".")[2] in ("nii", "nii.gz")


def stem(path: Path, without: tuple[str, ...]) -> str:
    return "_".join(f"{key}-{value}" for key, value in entities(path).items() if key not in without)


def run_id(path: Path) -> str:
    """Return what all files of one run share."""
    return stem(path, VERSION_ENTITIES)


def space_of(path: Path) -> str:
    named = entities(path)
    return normalize_space(named.get("space", "") + (f":cohort-{named['cohort']}" if "cohort" in named else ""))


def normalize_space(space: str) -> str:
    """Spell a template's cohort one way.

    >>> normalize_space("MNIPediatricAsym+5"), normalize_space("MNIPediatricAsym_cohort-5")
    ('MNIPediatricAsym:cohort-5', 'MNIPediatricAsym:cohort-5')
    """
    return re.sub(r"(\+|_cohort-)(?=\d+$)", ":cohort-", space)


def desc_of(path: Path) -> str:
    return entities(path).get("desc", "")


def strategy_of(path: Path) -> str:
    return "_".join(f"{key}-{value}" for key, value in entities(path).items() if key in STRATEGY_ENTITIES)


def list_unnamed_parts(path: Path) -> list[str]:
    """Return the parts of a file name that are neither an entity nor the suffix. A BIDS name has none."""
    return [part for part in _parts(path)[:-1] if "-" not in part]


def find_participant_directory(path: Path) -> Path | None:
    name = f"sub-{entities(path).get('sub')}"
    return next((parent for parent in path.parents if parent.name == name), None)


def _parts(path: Path) -> list[str]:
    return current_name(path).split(".")[0].split("_")
