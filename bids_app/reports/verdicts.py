"""A row of metrics.tsv in plain words: its verdict, its figures, and why the two go together."""

import pandas as pd

from sttk_nipype.evaluation.protocols import EXTERNAL, HELD_OUT
from sttk_nipype.evaluation.verdict import BELOW, BETTER, CHANCE, CONFOUNDED, NO_OVERLAP, Doubt

from .covariates import list_possible_confounds, most_unbalanced, with_status
from .phrases import CHANCE_LEVELS, FIGURE_NAMES, bound, estimate, joined, number, people
from .results import Stored

_NOTABLE_GAP = 0.05
_MAX_LISTED = 8
_MAX_PAIRS = 10


def conclusion(stored: Stored, row: pd.Series, subject: str) -> tuple[str, str]:
    """Return the result in a sentence or two, and a word for its kind. ``subject`` is a plural, such as "The scans"."""
    statement, kind = _state_verdict(stored, row, subject)
    if names := list_possible_confounds(stored, "screened"):
        listed = joined([*names[:_MAX_LISTED], *([f"{len(names) - _MAX_LISTED} more"] if names[_MAX_LISTED:] else [])])
        relation = f"goes with {stored.target}" if stored.numeric else "differs between the classes"
        caveat = f"Not adjusted for, although {'each' if names[1:] else 'it'} {relation} and goes with the score"
        return f"{statement} {caveat}: {listed}.", "warning"
    return statement, kind


def _state_verdict(stored: Stored, row: pd.Series, subject: str) -> tuple[str, str]:
    verdict = row["verdict"]
    if pd.isna(verdict):
        return "Only the covariates were analysed, so there is no verdict on the scans.", "null"
    if verdict == NO_OVERLAP:
        return f"The result {NO_OVERLAP}; this cohort cannot answer the question.", "warning"
    if verdict != BETTER:
        return f"The result is {verdict}.", "null" if verdict == CHANCE else "warning"
    statement = f"{subject} {_describe_finding(stored)}"
    if stored.covariates.empty:
        return f"{statement}, but the covariates were not adjusted for.", "warning"
    unknown = [name for name in with_status(stored, "unknown", "mostly unknown") if name in ("age", "sex", "scanner")]
    if unknown and not stored.paired:
        return f"{statement}, but {joined(unknown)} could not be checked.", "warning"
    return f"{statement}.", "found"


def _describe_finding(stored: Stored) -> str:
    if stored.numeric:
        return f"predict {stored.target} {BETTER}"
    pairs = stored.class_pairs
    if pairs.empty:
        return f"tell the classes apart {BETTER}"
    names = pairs["class_a"] + " from " + pairs["class_b"]
    is_better = pairs["verdict"] == BETTER
    if not is_better.any():
        return f"rank the classes {BETTER} on average (no single pair of classes is shown to differ)"
    if len(pairs) > _MAX_PAIRS:
        return f"tell {is_better.sum()} of {len(pairs)} pairs of classes apart {BETTER} (see classes.tsv)"
    others = "" if is_better.all() else f" (not shown for {joined(names[~is_better], 'or')})"
    return f"tell {joined(names[is_better])} {BETTER}{others}"


def describe_class_pairs(stored: Stored) -> list[str]:
    if len(stored.class_pairs) > _MAX_PAIRS:
        return []
    return [
        f"For {row['class_a']} against {row['class_b']}, the adjusted AUC is {estimate(row, 'auc_adjusted')} and the "
        f"plain one {estimate(row, 'auc')}: {row['verdict']}."
        for row in stored.class_pairs.to_dict("records")
    ]


def describe_limits(stored: Stored, row: pd.Series) -> list[str]:
    """Say what the cohort could have found, and whether other folds could change the verdict."""
    sentences = []
    if row["verdict"] != BETTER and pd.notna(detectable := row.get(f"{stored.figure}_detectable")):
        name = FIGURE_NAMES[stored.decisive]
        sentences.append(f"The smallest {name} that this cohort finds with 80% power is {number(detectable)}.")
    if row.get("depends_on_split") == True:  # noqa: E712  # It is missing where there are no random folds.
        sentences.append(
            "The verdict depends on the split into folds: another --random-seed could change it. More --repeats "
            "make it more stable."
        )
    return sentences


def figures(stored: Stored, row: pd.Series, where: str) -> str:
    """``where`` says on whom the figures were measured, and opens the sentence."""
    name = FIGURE_NAMES[stored.figure]
    levels = "0 for r" if stored.numeric else "0.5"
    if stored.classes[2:]:
        levels += f" for the AUC and {number(1 / len(stored.classes))} for the balanced accuracy"
    chance = f"Chance is {levels}, and brackets hold 95% intervals."
    if pd.isna(row[stored.figure]):
        return f"{where}, no {name} could be computed."
    if stored.numeric:
        errors = f"R² is {estimate(row, 'r2')}, and the mean absolute error {estimate(row, 'mae')}"
        plain = f"the correlation r is {estimate(row, 'r')}, {errors}"
    else:
        plain = f"the AUC is {estimate(row, 'auc')}"
        plain += f", and the balanced accuracy {estimate(row, 'balanced_accuracy')}"
    if pd.isna(row.get(f"{stored.figure}_adjusted")) or not with_status(stored, "adjusted"):
        return f"{where}, and without adjustment, {plain}. {chance}"
    compared = "each person's own scans" if stored.paired else "people who are alike in their covariates"
    return (
        f"{where}, the adjusted {name} is {estimate(row, stored.decisive)}. It compares {compared}, and the verdict "
        f"rests on it. Without adjustment, {plain}. {chance}"
    )


def reason(stored: Stored, row: pd.Series) -> list[str]:
    """Say why the verdict is what it is, wherever the plain figure alone would not."""
    verdict = row["verdict"]
    name = FIGURE_NAMES[stored.figure]
    chance = CHANCE_LEVELS[stored.figure]
    if verdict == BELOW:
        return [f"The whole interval of the plain {name} lies below chance, which is no finding. {_causes(row)}"]
    if stored.covariates.empty or pd.isna(verdict):
        return []
    if verdict == NO_OVERLAP:
        return [_lack_of_overlap(stored, row)]
    if row.get("doubt") == Doubt.MOTION_ERROR:
        return [
            f"The adjusted {name} is above chance, but the scores follow motion, which is measured with error. "
            "After allowing for that error, the interval includes chance."
        ]
    if row.get("doubt") == Doubt.UNADJUSTED_COVARIATE:
        names = joined(list_possible_confounds(stored, "mostly unknown"), "or")
        return [
            f"The adjusted {name} is above chance, but {names} is unknown for too many to be adjusted for, and may "
            "explain it. Supply the missing values, or name it in --drop-covariates."
        ]
    plain_is_above = row[f"{stored.figure}_low"] > chance
    if verdict.startswith(CONFOUNDED):
        covariate = verdict.removeprefix(CONFOUNDED)
        return [
            f"The plain {name} is above chance, but the adjusted one is not clearly so, and {covariate} accounts for "
            f"most of the difference. So this cohort does not show that the scans reflect anything but {covariate} "
            "and the other covariates."
        ]
    if verdict == BETTER:
        if not plain_is_above:
            return [
                f"The interval of the plain {name} includes chance, but covariates can also hide a real difference."
            ]
        if row[stored.figure] - row[stored.decisive] > _NOTABLE_GAP:
            return [
                f"Quote the adjusted {name}. The plain one is higher, but includes whatever the covariates contribute."
            ]
        return []
    if row[f"{stored.decisive}_low"] > chance:
        return [f"The adjusted {name} is above chance, but the plain one is not, and a finding needs both."]
    if plain_is_above:
        return [
            f"The plain {name} is above chance, but the adjusted interval is not. With the precision of about "
            f"{people(row['effective_n'])}, this cohort cannot tell whether the covariates explain the result."
        ]
    if row[f"{stored.decisive}_high"] < chance:
        return [f"The adjusted {name} is below chance and the plain one is not clearly so, which is no finding."]
    return [
        f"The interval includes chance. That does not prove that there is nothing to find: an {name} of up to "
        f"{bound(row, stored.decisive, 'high')} is compatible with this cohort."
    ]


def _lack_of_overlap(stored: Stored, row: pd.Series) -> str:
    if pd.isna(row[stored.figure]):
        return "Wherever people can be compared, there are too few of them, or only one class."
    text = "The classes barely overlap in their covariates"
    if stored.numeric:
        text = f"The covariates leave too little of {stored.target} unexplained"
    if covariate := most_unbalanced(stored):
        text += f", above all {'' if stored.numeric else 'in '}{covariate}"
    return (
        f"{text}. Too few people are comparable for an adjusted figure, and the plain one may show only the covariates."
    )


def _causes(row: pd.Series) -> str:
    if row["protocol"] in (HELD_OUT, EXTERNAL):
        return (
            "The usual causes are labels that are coded the other way round among the tested people, a covariate "
            "that goes with the target the other way than in training, and luck."
        )
    return (
        "The usual causes are luck in a small cohort, where each training fold leans against its test fold, and "
        "visits, relatives or matched pairs of different classes that stand as unrelated people. For those, give "
        "--within-participant or --family-column."
    )
