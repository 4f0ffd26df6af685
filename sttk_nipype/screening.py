"""Whether a new scan is enough like a model's training scans to be given a class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .methods.base import Features
from .scans.coverage import widened

LEAST_COVERED = 0.7
MOST_DISPLACED = 0.06
MOST_MISFIT = 0.025
_SOME_RUNS = 40


@dataclass(frozen=True, eq=False)
class Screen:
    """Each limit is loose enough for a new site, and never tighter than the training scans themselves."""

    brain: np.ndarray
    """Where most training scans have data, on the coverage grid."""
    compared: np.ndarray
    """The part of that which the model reads."""
    limits: dict[str, float]

    @classmethod
    def of(cls, runs: Sequence[Features], gaps: np.ndarray | None) -> Screen | None:
        found = [(run.brain, run.facts) for run in runs if run.brain is not None]
        if len(found) < len(runs):
            return None
        brain = np.mean([own for own, _ in found], axis=0) >= 0.5
        compared = brain if gaps is None else brain & ~gaps
        if not compared.any():
            return None
        covered, displaced = np.array([_overlap(own, brain, compared) for own, _ in found]).T
        misfits = [_misfit(own, brain) for own, _ in found[:: 1 + len(found) // _SOME_RUNS]]
        limits = {
            "covered": min(LEAST_COVERED, 0.95 * np.quantile(covered, 0.05)),
            "displaced": max(MOST_DISPLACED, 1.5 * np.quantile(displaced, 0.95)),
            "misfit": max(MOST_MISFIT, 1.5 * np.quantile(misfits, 0.95)),
        }
        structure = [facts["structure"] for _, facts in found if "structure" in facts]
        if structure and np.quantile(structure, 0.05) > 0.02:
            limits["structure"] = min(0.2 * np.median(structure), 0.5 * np.quantile(structure, 0.05))
        if dark := [facts["dark"] for _, facts in found if "dark" in facts]:
            limits["dark"] = 0.15 + np.quantile(dark, 0.95)
        return cls(brain, compared, {name: round(float(limit), 3) for name, limit in limits.items()})

    def objection(self, run: Features) -> str:
        """Say how a run is unlike the training scans, if it is."""
        if run.brain is None:
            return ""
        covered, displaced = _overlap(run.brain, self.brain, self.compared)
        if displaced > self.limits["displaced"] or _misfit(run.brain, self.brain) > self.limits.get("misfit", 1):
            return "its brain does not lie where the training scans' did; check its alignment to the template"
        if covered < self.limits["covered"]:
            return f"it covers only {covered:.0%} of the brain that the model reads"
        if run.facts.get("dark", 0) > self.limits.get("dark", 1):
            return f"{run.facts['dark']:.0%} of its brain mask holds no brain; check its coverage and alignment"
        if run.facts.get("structure", 1) < self.limits.get("structure", -1):
            return "its signal is like noise: distant voxels do not move together as they do in the training scans"
        return ""


def _overlap(own: np.ndarray, brain: np.ndarray, compared: np.ndarray) -> tuple[float, float]:
    """Return the share of the compared brain that a run has, and the share that it both lacks and has elsewhere."""
    reach = widened(own)
    outside = np.mean(~widened(brain)[own]) if own.any() else 0.0
    return float(np.mean(reach[compared])), float(min(outside, np.mean(~reach[brain])))


def _misfit(own: np.ndarray, brain: np.ndarray) -> float:
    """Return the share of a run that lies outside the brain, and would not if it were moved or turned over.

    A generous mask sticks out however it lies, and a short one does not stick out. A voxel's shift is allowed.
    """
    size = np.count_nonzero(own)
    if np.count_nonzero(own & ~brain) <= MOST_MISFIT * size:
        return 0.0
    from scipy.signal import fftconvolve  # Slow to load, and few scans come this far.

    # Left and right are too alike to tell apart.
    turned = [np.flip(own, axes) for axes in ((), (1,), (2,), (1, 2))]
    outside = [1 - fftconvolve(brain.astype(np.float32), np.flip(each).astype(np.float32)) / size for each in turned]
    in_place = tuple(slice(max(side - 2, 0), side + 1) for side in own.shape)
    as_it_lies = outside[0][in_place].min()
    at_best = min(each.min() for each in outside)
    return float(as_it_lies - at_best) if at_best < as_it_lies / 2 else 0.0
