"""The first screen of a prediction, which the terminal shows too."""

from bids_app.reports import covariates, verdicts
from bids_app.reports.phrases import FIGURE_NAMES, amount, counted, estimate, joined, number, people
from bids_app.reports.results import Prediction
from sttk_nipype.evaluation.protocols import HELD_OUT
from sttk_nipype.evaluation.verdict import BELOW, BETTER, CONFOUNDED, NO_OVERLAP

NOT_A_DEVICE = "This is a research tool, not a diagnostic device."


def conclusion(prediction: Prediction) -> tuple[str, str]:
    """Return one sentence, and a word for its kind. A test on these people counts for more than the model's past."""
    if (row := prediction.headline) is not None:
        sentence, kind = verdicts.conclusion(prediction, row, "The model's scores")
        return f"External validation: {sentence[0].lower()}{sentence[1:]}", kind
    if prediction.model.get("verdict") != BETTER:
        return "The model was never shown to be better than chance, so do not rely on these predictions.", "warning"
    if f"{prediction.figure}_adjusted" not in prediction.model:
        return "The model was better than chance in its own cohort, but without adjustment for covariates.", "warning"
    return "The model was better than chance in its own cohort. It has not been tested on these people.", "found"


def evidence(prediction: Prediction) -> list[str]:
    sentences = []
    if (row := prediction.headline) is not None:
        sentences += verdicts.reason(prediction, row)
        sentences.append(verdicts.figures(prediction, row, f"Among the {people(row['n'])} who could be tested"))
        sentences += [*verdicts.describe_class_pairs(prediction), *verdicts.describe_limits(prediction, row)]
        sentences += [" ".join(covariates.adjustment(prediction)), *covariates.describe_extreme_values(prediction)]
    elif "tested" in prediction.predictions:
        sentences.append("Too few people have a label and are new to the model to test it on them.")
    sentences += [_outcome(prediction), _pedigree(prediction), *_training_set(prediction), *_unscored(prediction)]
    if "site" in prediction.model.get("Needs", ()):
        sentences.append(f"The model harmonises sites. {covariates.new_sites(prediction)}")
    return [*sentences, *_probabilities(prediction), NOT_A_DEVICE]


def _outcome(prediction: Prediction) -> str:
    table = prediction.predictions.dropna(subset="score")
    if table.empty:
        return "No scan got a prediction."
    if prediction.numeric:
        return f"The predictions lie between {amount(table['score'].min())} and {amount(table['score'].max())}."
    return f"Predicted: {joined(f'{count} {name}' for name, count in table['predicted'].value_counts().items())}."


def _pedigree(prediction: Prediction) -> str:
    model = prediction.model
    trainees = joined(f"{count} {name}" for name, count in model["participants"].items())
    text = f"The model ({model['Method']}) was trained on {trainees}{', from a prior model' * ('built_on' in model)}."
    if "verdict" not in model:
        return f"{text} Its performance was never estimated."
    names = [name for name in (f"{prediction.figure}_adjusted", prediction.figure) if name in model]
    figures = [f"its {FIGURE_NAMES[name]} was {estimate(model, name)}" for name in names] or ["it got no figure"]
    where = "In its own test set" if model.get("protocol") == HELD_OUT else "In cross-validation there"
    return " ".join([text, f"{where}, {joined(figures)}: {model['verdict']}.", *_caveats(prediction)])


def _caveats(prediction: Prediction) -> list[str]:
    model = prediction.model
    verdict = model["verdict"]
    sentences = []
    if verdict.startswith(CONFOUNDED):
        sentences.append(f"Its scores may reflect {verdict.removeprefix(CONFOUNDED)}, and not the target.")
    elif verdict == NO_OVERLAP:
        sentences.append("That cohort could not tell the target from the covariates, so the scores may reflect those.")
    elif verdict == BELOW:
        sentences.append("Its scores pointed the wrong way more often than not.")
    if "adjusted_for" in model:
        names = joined(map(covariates.spoken, model["adjusted_for"] or ["nothing"]))
        sentences.append(f"That verdict allows for {names}, and for no other covariate.")
    elif "protocol" not in model:
        sentences.append("Release 0.1.0 gave that verdict, and did not adjust it for age, sex or motion.")
    return sentences


def _training_set(prediction: Prediction) -> list[str]:
    table = prediction.predictions
    if not prediction.model.get("KnowsTrainingSet", True):
        return [
            "No fingerprints.npz lies beside the model, so it is unknown whether any of these people trained it. "
            "All that is said here assumes that none did."
        ]
    seen = table[table["in_training_set"].eq(True)]
    if seen.empty:
        return []
    text = f"{seen['participant_id'].nunique()} of these people trained the model, so their predictions show nothing."
    if "training_match" in seen and (count := seen.query("training_match == 'ID'")["participant_id"].nunique()):
        text += f" For {count} of them only the ID is the same, which may be chance."
    return [f"{text} They are left out of the validation." if "tested" in table else text]


def _unscored(prediction: Prediction) -> list[str]:
    count = prediction.predictions["score"].isna().sum()
    what = counted(count, "scan") if prediction.paired else people(count)
    return [f"{what} got no prediction; the table of participants says why."] if count else []


def _probabilities(prediction: Prediction) -> list[str]:
    if prediction.numeric:
        return []
    table = prediction.predictions.dropna(subset="score")
    text = "Probabilities assume that the classes are as frequent as in training, and that the scans are like those."
    columns = [f"probability_{name}" for name in prediction.classes]
    odd = table[table[columns].idxmax(axis=1) != "probability_" + table["predicted"]] if len(table) else table
    if odd.empty:
        return [text]
    example = odd.iloc[0]
    chance = number(example[f"probability_{example['predicted']}"])
    return [
        f"{text} A predicted class need not be the likeliest: {example['participant_id']} is predicted to be "
        f"{example['predicted']} at a probability of {chance}. The predicted class treats all classes as equally "
        "frequent, so that a rare one is not overlooked. The probability allows for how rare it was in training, and "
        "for how little a score may mean."
    ]
