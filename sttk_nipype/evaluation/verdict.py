"""The verdict on one validation: what its figures show, and no more."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

import numpy as np

from .areas import Area
from .intervals import Z, compute_standard_error

if TYPE_CHECKING:
    from .metrics import Assessment

BETTER = "better than chance"
INCONCLUSIVE = "inconclusive"
CHANCE = "not distinguishable from chance"
BELOW = "below chance"
NO_OVERLAP = "cannot be judged"
CONFOUNDED = "confounded by "

_CONFOUNDED_Z = 1.0
_MIN_REPEATS_FOR_SD = 4
_SPLIT_SHARE_OF_VARIANCE = 0.4 / 1.85  # Of a single split; see ``variance_factor``.


class Doubt(StrEnum):
    """Why a result is inconclusive."""

    WIDE_INTERVAL = "wide interval"
    MOTION_ERROR = "error in motion"
    UNADJUSTED_COVARIATE = "unadjusted covariate"
    MULTIPLE_PAIRS = "multiple pairs"


@dataclass(frozen=True)
class Verdict:
    text: str
    doubt: Doubt | None = None


def decide_verdict(assessment: Assessment) -> Verdict:
    chance = assessment.chance
    plain = assessment.plain.estimate
    if np.isnan(assessment.adjusted[0].estimate.value):
        return Verdict(NO_OVERLAP)
    if is_above_chance(assessment):
        doubt = find_doubt(assessment)
        return Verdict(INCONCLUSIVE if doubt else BETTER, doubt)
    if plain.low > chance:
        if assessment.adjustment.terms.names and _is_mostly_explained(assessment):
            return Verdict(CONFOUNDED + _find_explaining_covariate(assessment))
        return Verdict(INCONCLUSIVE, Doubt.WIDE_INTERVAL)
    return Verdict(BELOW if plain.high < chance else CHANCE)


def is_above_chance(assessment: Assessment) -> bool:
    chance = assessment.chance
    return bool(assessment.adjusted[0].estimate.low > chance and assessment.plain.estimate.value > chance)


def find_doubt(assessment: Assessment) -> Doubt | None:
    """Return what may still explain a result whose adjusted interval lies above chance."""
    if assessment.unadjusted_confounds:
        return Doubt.UNADJUSTED_COVARIATE
    return None if assessment.calibrated.estimate.low > assessment.chance else Doubt.MOTION_ERROR


def depends_on_split(area: Area, chance: float) -> bool:
    """Tell whether other splits into folds could well move the interval's lower end across chance."""
    estimate = area.estimate
    repeat_count = len(area.by_repeat)
    if repeat_count >= _MIN_REPEATS_FOR_SD:
        deviation = area.by_repeat.std(ddof=1)
    else:
        deviation = (estimate.value - estimate.low) / Z * np.sqrt(_SPLIT_SHARE_OF_VARIANCE)
    return bool(abs(estimate.low - chance) < Z * deviation / np.sqrt(max(repeat_count, 1)))


def _is_mostly_explained(assessment: Assessment) -> bool:
    """Test, for the same people and scores, that adjustment lowers the figure, and by over half of its lead."""
    plain = assessment.plain
    adjusted = assessment.adjusted[0]

    def compute_z(share: float) -> float:
        shortfall = share * (plain.estimate.value - assessment.chance) - (adjusted.estimate.value - assessment.chance)
        error = compute_standard_error(share * plain.shares - adjusted.shares, assessment.sample.groups)
        return shortfall / (error + 1e-9)

    return compute_z(1) > Z and compute_z(0.5) > _CONFOUNDED_Z


def _find_explaining_covariate(assessment: Assessment) -> str:
    """Return the covariate that takes most from the figure, alone and beside the others."""
    names = assessment.adjustment.terms.names
    adjusted = assessment.adjusted[0].estimate.value

    def adjust_for(covariates: list[str]) -> float:
        return float(np.nan_to_num(assessment.adjust_for(covariates).estimate.value, nan=adjusted))

    effects = np.array([adjust_for([other for other in names if other != name]) - adjust_for([name]) for name in names])
    # A site brings its own repetition time and run length, so of near equals the earlier is the likelier cause.
    return names[int(np.argmax(effects >= effects.max() - 0.15 * (assessment.plain.estimate.value - adjusted)))]
