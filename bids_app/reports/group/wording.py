"""The first screen of an analysis, which the terminal shows too."""

import pandas as pd

from bids_app.reports import covariates, verdicts
from bids_app.reports.flow import flow_sentences
from bids_app.reports.phrases import FIGURE_NAMES, counted, estimate, joined, p_value, people, smallest_p_value
from bids_app.reports.results import Results
from sttk_nipype.evaluation.protocols import HELD_OUT, LEAVE_SITE_OUT, NESTED
from sttk_nipype.evaluation.verdict import BETTER
from sttk_nipype.methods import COHORT_ALONE, CONFOUNDS, CONNECTOME, METHODS, PRIOR, SELECTED, get_method
from sttk_nipype.methods.kernel_method import KernelMethod

_LEVEL = 0.05
_MOST_PAIRS = 8


def comparison(results: Results) -> str:
    if results.numeric:
        return f"Predicting {results.facts['Target']} in {people(len(results.included))}"
    classes = " against ".join(f"{name} ({count})" for name, count in results.counts.items())
    return f"{classes}, within each person" if results.paired else classes


def obstacles(results: Results) -> list[str]:
    rows = results.metrics[results.metrics["n"].isna()].drop_duplicates("method")
    return [f"{row.method} is {row.note}." for row in rows.itertuples()]


def conclusion(results: Results) -> tuple[str, str]:
    """Return the result in one sentence, and a word for its kind."""
    row = results.headline
    if row is None:
        return "Only the paper's protocol was run, which is optimistic and estimates no performance.", "null"
    return verdicts.conclusion(results, row, "The scans" if sees_images(row["method"]) else "The covariates")


def evidence(results: Results) -> list[str]:
    """Return what the conclusion rests on."""
    row = results.headline
    if row is None:
        return ["--protocol nested gives an estimate."]
    where = "In nested cross-validation"
    if results.protocol == HELD_OUT:
        where = f"In the test set of {people(row['n'])}, who had no part in training"
    return [
        *verdicts.reason(results, row),
        verdicts.figures(results, row, where),
        *verdicts.describe_class_pairs(results),
        *verdicts.describe_limits(results, row),
        " ".join(covariates.adjustment(results)),
        *covariates.describe_extreme_values(results),
        *_permutations(row),
        *_within_training_set(results, row),
        *_across_sites(results, row),
        *_against_baselines(results, row),
        *_with_prior(results, row),
    ]


def circumstances(results: Results) -> list[str]:
    """Return what else a reader must know of how the result came about."""
    facts = results.facts
    sentences = [*_lookalikes(results), *_method(results), *covariates.regression(results), *families(results)]
    if facts.get("BrainCompared", 1) < 1:
        sentences.append(brain_compared(results))
    if facts["Settings"]["keep_mean"]:
        sentences.append("The mean image was kept, so the paper's 4D methods see mostly anatomy.")
    if count := facts["Runs"]["LowPassAboveNyquist"]:
        sentences.append(
            f"The low-pass lies above the Nyquist frequency of {counted(count, 'run')}, which got the high-pass only."
        )
    if results.cohort["reason"].notna().any():
        sentences.append(" ".join(flow_sentences(results.cohort)))
    return sentences


def sees_images(method: str) -> bool:
    return method not in METHODS or isinstance(get_method(method), KernelMethod)


def is_made_of(results: Results, method: str, other: str) -> bool:
    """A weighted mean is not compared with one of its own members."""
    return method in (SELECTED, COHORT_ALONE) and other in results.members


def families(results: Results) -> list[str]:
    if not results.facts.get("Families"):
        return []
    sizes = results.included["family"].dropna().value_counts()
    sizes = sizes[sizes > 1]
    if sizes.empty:
        return [f"Nobody shares a family in the column {results.facts['Families']}."]
    return [
        f"{people(sizes.sum())} belong to {counted(len(sizes), 'family', 'families')} "
        f"(column {results.facts['Families']}). Each family stayed in one fold, and counted as a cluster in intervals."
    ]


def brain_compared(results: Results) -> str:
    share = results.facts["BrainCompared"]
    if share == 1:
        return "People were compared over the whole of the brain that the scans usually cover."
    return (
        f"People were compared in {min(share, 0.99):.0%} of the brain that the scans usually cover, because more than "
        "a few of the training people have no data in the rest."
    )


def overlap_with_prior(results: Results) -> str:
    if results.facts["Prior"]["OverlapChecked"]:
        return "By its fingerprints, none of these participants had trained the prior model."
    return (
        "The prior model came without its fingerprints.npz, so it is assumed, and was not checked, that none of these "
        "participants had trained it."
    )


def _method(results: Results) -> list[str]:
    row = results.headline
    if row is None:
        return []
    if row["method"] != SELECTED or not results.members[1:]:
        name = results.members[0] if row["method"] == SELECTED else row["method"]
        return [f"The method is {name} ({get_method(name).description})."]
    if results.covariates.empty:
        return [f"The method was chosen inside the training folds, among {joined(results.members)}."]
    return [f"The score is a mean of {joined(results.members)}, weighed by their performance in the inner folds."]


def _permutations(row: pd.Series) -> list[str]:
    if pd.isna(row.get("p_value")):
        return []
    text = (
        f"Against {counted(row['permutations'], 'permutation')} of the labels, p = {p_value(row)}; "
        f"the smallest possible was {smallest_p_value(row)}."
    )
    if 1 / (row["permutations"] + 1) > _LEVEL:
        return [f"{text} So few permutations cannot confirm any result."]
    if (row["p_value"] <= _LEVEL) != (row["verdict"] == BETTER):
        return [
            f"{text} That is a one-sided test of one split into folds alone, so it can disagree with the "
            "verdict, which follows the interval. Take the result as doubtful."
        ]
    return [text]


def _judged(results: Results, row: pd.Series) -> str:
    """Write another row's figure with its own verdict."""
    column = results.figure if pd.isna(row.get(results.decisive)) else results.decisive
    return f"the {FIGURE_NAMES[column]} is {estimate(row, column)}" + (
        f": {row['verdict']}" if pd.notna(row["verdict"]) else ""
    )


def _within_training_set(results: Results, row: pd.Series) -> list[str]:
    nested = results.row(row["method"], NESTED)
    if results.protocol != HELD_OUT or nested is None:
        return []
    return [f"In nested cross-validation among the other {people(nested['n'])}, {_judged(results, nested)}."]


def _across_sites(results: Results, row: pd.Series) -> list[str]:
    if not (results.metrics["protocol"] == LEAVE_SITE_OUT).any():
        return []
    across = results.row(row["method"], LEAVE_SITE_OUT)
    if across is None or pd.isna(across[results.figure]):
        return ["Nothing can be said of new sites, because no site that could be left out has people to compare."]
    text = f"At sites left out of training, {_judged(results, across)}."
    if row["verdict"] == BETTER and across["verdict"] != BETTER:
        text += " So the result has not been shown to hold at a new site."
    if across.get("threshold_holds") == False:  # noqa: E712  # It is missing where it was not judged.
        text += (
            f" The threshold does not carry over to a new site, where the balanced accuracy is "
            f"{estimate(across, 'balanced_accuracy')}: the scores rank people there, but the predicted classes "
            "should not be used."
        )
    return [text]


def _against_baselines(results: Results, row: pd.Series) -> list[str]:
    sentences = []
    if pd.notna(row.get(f"{results.figure}_vs_{CONNECTOME}")) and not is_made_of(results, row["method"], CONNECTOME):
        sentences.append(f"Against {CONNECTOME}, {_gain(results, row, CONNECTOME)}.")
    baseline = results.row(CONFOUNDS, results.protocol)
    seen = covariates.with_status(results, "adjusted", "mostly unknown")
    if seen and baseline is not None and row["method"] != CONFOUNDS:
        sentences.append(
            f"A model of {joined(seen)} alone, without any image, has a plain {FIGURE_NAMES[results.figure]} of "
            f"{estimate(baseline, results.figure)}."
        )
    return sentences


def _with_prior(results: Results, row: pd.Series) -> list[str]:
    if not results.facts.get("Prior"):
        return []
    parts = ["The result is that of the prior model and this cohort together."]
    for name, words in ((PRIOR, "the prior alone"), (COHORT_ALONE, "this cohort alone")):
        other = results.row(name, results.protocol)
        if other is not None and pd.notna(row.get(f"{results.figure}_vs_{name.replace(' ', '_')}")):
            figure = estimate(other, results.decisive)
            parts.append(f"Against {words}, at {figure}, {_gain(results, row, name.replace(' ', '_'))}.")
    return [" ".join([*parts, overlap_with_prior(results)])]


def _gain(results: Results, row: pd.Series, other: str) -> str:
    column = f"{results.figure}_vs_{other}"
    text = f"the {FIGURE_NAMES[results.decisive]} differs by {estimate(row, column)}"
    if row[f"{column}_high"] < 0:
        return f"{text}, which is a loss"
    if row[f"{column}_low"] > 0 and row["verdict"] == BETTER:  # A rival that fell below chance is nothing to beat.
        return f"{text}, which is a gain"
    return f"{text}, which shows no gain"


def _lookalikes(results: Results) -> list[str]:
    table = results.table("lookalikes")
    if table.empty:
        return []
    pairs = [f"{row.participant_id} and {row.other_id}" for row in table.itertuples()]
    more = f"; and {len(pairs) - _MOST_PAIRS} more in lookalikes.tsv" if pairs[_MOST_PAIRS:] else ""
    return [
        f"These people are far more alike than any others: {'; '.join(pairs[:_MOST_PAIRS])}{more}. If they are "
        "relatives or one person, the result is too good; put them in one family with --family-column."
    ]
