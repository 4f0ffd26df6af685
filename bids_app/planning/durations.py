"""About how long the work takes, on the machine that the manual's page on performance describes."""

from collections.abc import Iterable, Sequence
from math import ceil, prod

from sttk_nipype.settings import Recipe

from .jobs import Job

START_UP_SECONDS = 1.5
PAGE_SECONDS = 0.1
_TYPICAL_VALUES = 61 * 73 * 61 * 255
# For a run of so many values. A method that is not listed takes about a tenth of a second or less.
_METHOD_SECONDS = {"sttk": 0.35, "sttk-permt": 0.3, "sttk-nonte": 1.7, "st-dusk": 1.2, "fk": 0.7, "skl": 0.7}


def run_seconds(job: Job, recipes: Iterable[Recipe]) -> float:
    """Return the time that one core needs to clean a run and compute these features."""
    values = job.length * prod(job.source.shape)
    seconds = 0.25 + 4e-9 * job.run.bold.stat().st_size + 4e-9 * values
    if job.run.raw:
        seconds += 10 + 3e-7 * values + 8 * bool(job.run.auxiliary.t1ws)
    size = job.length * prod(job.grid.shape) / _TYPICAL_VALUES
    return seconds + size * sum(_METHOD_SECONDS.get(recipe.method, 0.05) for recipe in recipes)


def side_by_side(seconds: Sequence[float], workers: int) -> float:
    """Return the time that tasks of these durations take together."""
    return sum(seconds) / len(seconds) * ceil(len(seconds) / workers) if seconds else 0


def group_seconds(participants: int, permutations: int, cpus: int) -> float:
    """Return the time that the group level takes from finished features."""
    analysis = 0.13 * participants + 1e-4 * participants**2
    return 5 + (analysis + 0.26 * permutations * (participants / 100) ** 2) / cpus
