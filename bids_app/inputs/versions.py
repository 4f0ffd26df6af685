"""One acquisition in several files: which version of it the whole cohort uses."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from pathlib import Path

from bids_app.errors import NothingSelected, UsageError, listing
from sttk_nipype.errors import InputError
from sttk_nipype.scans.filenames import (
    NATIVE_SPACES,
    VERSION_ENTITIES,
    desc_of,
    entities,
    normalize_space,
    run_id,
    space_of,
    stem,
    strategy_of,
)
from sttk_nipype.scans.images import Image
from sttk_nipype.scans.pipelines import Pipeline

PREFERRED_SPACES = ("MNI152NLin2009cAsym", "MNI152NLin6Asym")
PREFERRED_DESCS = ("preproc", "", "denoisedSmoothed", "denoised", "optcomDenoised", "optcom", "cleaned")


@dataclass(frozen=True)
class Version:
    """Which of a run's images is used. It is chosen once for the cohort."""

    space: str
    desc: str
    tasks: list[str]
    strategy: str = ""
    """Entities such as C-PAC's ``reg-36Parameter``, or a multiverse layout's ``hash``."""
    other_reconstructions: list[str] = field(default_factory=list)
    """The labels of ``rec`` that are not used, because runs come in the chosen one too."""

    def includes(self, path: Path) -> bool:
        same = (space_of(path), desc_of(path), strategy_of(path)) == (self.space, self.desc, self.strategy)
        return same and _reconstruction(path) not in self.other_reconstructions

    def __str__(self) -> str:
        text = f"in space {self.space or 'native'}"
        if self.desc or self.strategy:
            text += f" with {_label(self.strategy, self.desc)}"
        return text + (" in the chosen reconstruction (rec)" if self.other_reconstructions else "")


def acquisition_of(path: Path) -> str:
    """Return what all versions of one acquisition share."""
    return stem(path, (*VERSION_ENTITIES, "rec"))


def choose_version(paths: Sequence[Path], tasks: list[str], asked_space: str | None, wanted_space: str) -> Version:
    """Choose what most runs have. ``asked_space`` is the user's, and ``wanted_space`` a model's."""
    space = _commonest(_in_suitable_spaces(paths, asked_space, wanted_space), space_of, PREFERRED_SPACES)
    in_space = [path for path in paths if space_of(path) == space]
    desc = _commonest(in_space, desc_of, PREFERRED_DESCS)
    strategy = _commonest([path for path in in_space if desc_of(path) == desc], strategy_of)
    alike = [path for path in in_space if (desc_of(path), strategy_of(path)) == (desc, strategy)]
    covered = set(map(acquisition_of, alike))
    if others := [path for path in in_space if acquisition_of(path) not in covered]:
        kinds = sorted({_label(strategy_of(path), desc_of(path)) for path in others})
        example = json.dumps({"bold": entities(Path(strategy)) | {"desc": desc or "preproc"}})
        raise UsageError(
            f"the runs were not all processed alike: {len(covered)} come as {_label(strategy, desc)}, but "
            f"{listing(sorted(set(map(acquisition_of, others))), 3)} only as {listing(kinds)}; process them alike, "
            f"or name the version to use in a --bids-filter-file, as in {example}"
        )
    return Version(space, desc, tasks, strategy, _other_reconstructions(alike))


def best_image(paths: Sequence[Path], version: Version, voxel_size: float) -> Path | None:
    """Choose among the images of one acquisition."""
    candidates = sorted(filter(version.includes, paths), key=lambda path: path.name)
    if len({entities(path).get("res") for path in candidates}) > 1:  # A label of res is not a size.
        candidates.reverse()  # Of equal sizes, the higher label wins.
        candidates.sort(key=lambda path: _rank_resolution(path, voxel_size))
    return min(candidates, key=_rank_echo, default=None)


def concatenations(paths: Sequence[Path], pipeline_of: Callable[[Path], Pipeline]) -> set[Path]:
    """Return the images that only join other runs, end to end."""
    families = defaultdict(list)
    for path in paths:
        families[stem(path, ("run", "dir", "desc"))].append(path)
    found = set()
    for family in families.values():
        for whole in family:
            parts = {run_id(path): path for path in family if _is_part(path, whole)}
            if parts and (pipeline_of(whole).concatenates or _is_as_long(whole, parts.values())):
                found.add(whole)
    return found


def _is_part(path: Path, whole: Path) -> bool:
    """Whether the name of ``path`` adds a run's number or a direction to that of ``whole``."""

    def details(image: Path) -> set[tuple[str, str]]:
        named = entities(image).items()
        return {(key, value) for key, value in named if key == "dir" or (key == "run" and value.isdigit())}

    return details(whole) < details(path)


def _is_as_long(whole: Path, parts: Iterable[Path]) -> bool:
    try:
        lengths = [Image(path).length for path in parts]
        return len(lengths) > 1 and Image(whole).length == sum(lengths)
    except InputError:  # The run's own check names the file.
        return False


def _in_suitable_spaces(paths: Sequence[Path], asked_space: str | None, wanted_space: str) -> Sequence[Path]:
    if not asked_space:
        aligned = [path for path in paths if space_of(path) not in NATIVE_SPACES]
        return [path for path in aligned if space_of(path) == normalize_space(wanted_space)] or aligned or paths
    asked = "" if asked_space == "native" else normalize_space(asked_space).casefold()
    # A template without a cohort selects all of its cohorts.
    found = [path for path in paths if f"{space_of(path).casefold()}:".startswith(f"{asked}:")]
    if not found:
        spaces = sorted({space_of(path) or "native" for path in paths})
        raise NothingSelected(f"no image is in space {asked_space}; found: {listing(spaces)}")
    return found


def _other_reconstructions(paths: Sequence[Path]) -> list[str]:
    """Labels compete only if some run has several. Otherwise sites merely name their runs differently."""
    labels = defaultdict(set)
    for path in paths:
        labels[acquisition_of(path)].add(_reconstruction(path))
    competing = {label for each in labels.values() if len(each) > 1 for label in each}
    if not competing:
        return []
    chosen = _commonest([path for path in paths if _reconstruction(path) in competing], _reconstruction)
    return sorted(competing - {chosen})


def _commonest(paths: Sequence[Path], key: Callable[[Path], str], preferred: tuple[str, ...] = ()) -> str:
    runs = defaultdict(set)
    for path in paths:
        runs[key(path)].add(acquisition_of(path))
    order = {name: place for place, name in enumerate(preferred)}
    return min(runs, key=lambda name: (-len(runs[name]), order.get(name, len(order)), name))


def _rank_echo(path: Path) -> int:
    """Prefer combined echoes, then the second (nearest 30 ms as a rule)."""
    echo = entities(path).get("echo", "")
    return abs(int(echo) - 2) if echo.isdigit() else -1


def _rank_resolution(path: Path, voxel_size: float) -> tuple[float, float]:
    """Prefer the mean voxel size nearest ``voxel_size``, then the finer one. An unreadable image comes last."""
    try:
        size = round(float(Image(path).grid.voxel_sizes.mean()), 2)
    except InputError:
        return inf, inf
    return abs(size - voxel_size), size


def _reconstruction(path: Path) -> str:
    return entities(path).get("rec", "")


def _label(strategy: str, desc: str) -> str:
    return "_".join(filter(None, [strategy, desc and f"desc-{desc}"])) or "bold without a desc"
