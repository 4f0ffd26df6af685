"""The heading of each column that a page can show, with its meaning and unit."""

from .pages import Column
from .phrases import FIGURE_NAMES
from .results import Stored

_COLUMNS = {
    "method": Column("Method", "How two people's scans are compared."),
    "verdict": Column("Verdict", "What this row's interval allows one to say."),
    "class_a": Column("Class", ""),
    "class_b": Column("Against", ""),
    "n": Column("People", "The number of participants."),
    "auc_adjusted": Column(
        "Adjusted AUC", "The AUC among people who are weighted to be alike in their covariates. Chance is 0.5."
    ),
    "auc": Column(
        "AUC",
        "The area under the ROC curve: how often a member of a class scores higher for it than another person does. "
        "Chance is 0.5, and 1 is perfect.",
    ),
    "auc_within_site": Column("AUC within site", "The AUC over pairs of people from one site."),
    "balanced_accuracy": Column(
        "Balanced accuracy", "The share that is classified rightly, averaged over the k classes. Chance is 1/k."
    ),
    "r_adjusted": Column("Adjusted r", "The partial correlation, given the covariates. Chance is 0."),
    "r": Column("r", "The correlation of the predicted with the true value, from −1 to 1. Chance is 0."),
    "r_within_site": Column("r within site", "The correlation among people of one site."),
    "r2": Column("R²", "The share of the variance that is explained. Below 0, the mean would predict better."),
    "effective_n": Column("Effective size", "The number of people that the adjusted figure is as precise as."),
    "p_value": Column("p", "The share of permutations that did as well, with the smallest value that was possible."),
    "participant_id": Column("Participant", "The ID, which leads to the person's page where that is at hand."),
    "site": Column("Site", "Where the person was scanned."),
    "status": Column("Status", "Excluded if no run is left; included if only some runs were left out."),
    "reason": Column("Reason", "Why the person or a run was left out."),
    "correct": Column("Right", "The share of the splits into folds in which the class was predicted rightly."),
    "test_set": Column("Test set", "Whether the person was only tested, and never trained on."),
    "mean_fd": Column(
        "Mean FD",
        "The mean framewise displacement of the head in mm, over the runs in use. It is taken from the label table "
        "where the runs have no estimates of motion.",
    ),
    "outlier": Column("Quality outlier", "The measures in which the person is far worse than the rest."),
    "observation": Column("Scan", "The condition or scan of the person."),
    "in_training_set": Column("Trained on", "Whether the person trained the model, judged by their scan or their ID."),
    "objection": Column("Objection", "Why the scan got no prediction, or a run was not used."),
    "missing": Column("Unknown", "The number of people for whom the value is not known."),
    "standardised_difference": Column(
        "Standardised difference",
        "The difference between the classes' means, in pooled SDs; of several classes or categories, the largest. "
        "Under 0.1 in size is good balance.",
    ),
    "target_correlation": Column("Correlation with the target", "From −1 to 1; for categories, from 0 to 1."),
    "score_correlation": Column(
        "Correlation with the score", "Among people with the same target, from −1 to 1; for categories, from 0 to 1."
    ),
    "covariate": Column("Covariate", "Something known of each person that could pass for the target."),
    "description": Column("Definition", "What it measures, with its unit."),
    "source": Column("Source", "The column or the data that it came from."),
    "treatment": Column("Use", "Whether the figures were adjusted for it, and if not, why."),
}


def column(stored: Stored, name: str) -> Column:
    return _COLUMNS.get(name) or _of_target(stored).get(name) or _difference(stored, name)


def _of_target(stored: Stored) -> dict[str, Column]:
    if stored.numeric:
        target = stored.target
        return {
            "label": Column("True value", f"The person's {target}."),
            "score": Column("Predicted", f"The predicted {target}, in its own unit."),
            "mae": Column("Mean absolute error", f"By how much a prediction is off on average, in units of {target}."),
        }
    first, second, *others = stored.classes
    meaning = "Of the predicted class: the higher, the clearer." if others else f"Above 0 means {first}."
    columns = {
        "label": Column("Class", "The true class."),
        "predicted": Column("Predicted", "The class that the score points to."),
        "score": Column("Score", f"{meaning} It has no unit."),
        "sensitivity": Column("Sensitivity", f"The share of {first} that is classified rightly, from 0 to 1."),
        "specificity": Column("Specificity", f"The share of {second} that is classified rightly, from 0 to 1."),
    }
    for name in stored.classes:
        columns[f"recall_{name}"] = Column(f"Recall of {name}", "The share of it that is classified rightly.")
        columns[f"probability_{name}"] = Column(f"P({name})", "The probability of this class, from 0 to 1.")
    return columns


def _difference(stored: Stored, name: str) -> Column:
    other = name.partition("_vs_")[2].replace("_", " ")
    return Column(f"Gain over {other}", f"The row's {FIGURE_NAMES[stored.decisive]} minus that of {other}.")
