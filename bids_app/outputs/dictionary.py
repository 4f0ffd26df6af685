"""What every column of every table means, for the JSON file beside each."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from sttk_nipype.atomic import write_json
from sttk_nipype.methods import METHODS, get_method

_COLUMNS = {
    "participant_id": "The participant",
    "label": "The true class or number",
    "status": "Of a participant, included or excluded; of a covariate, whether it was adjusted for",
    "reason": "Why the participant, or a run of theirs, is left out",
    "site": "The site",
    "age": "Age in years",
    "sex": "Sex, as the label table gives it",
    "mean_fd": "Mean framewise displacement in mm, from the confounds or else from the label table",
    "runs": "Number of runs in use",
    "volumes": "Number of volumes in those runs",
    "usable_volumes": "Number of volumes that were neither dropped nor censored",
    "brain_voxels": "Number of voxels in the smallest brain mask",
    "registration_match": "For raw input, the lowest correlation of a run's detail with the template's tissues",
    "outlier": "The quality measures in which the participant is far worse than the rest",
    "method": "The method; selected is the image methods together, weighed by the training folds",
    "protocol": "nested, leave-site-out, held-out or external; or paper, which is optimistic",
    "optimistic": "True if the test folds chose the parameters",
    "n": "Number of participants",
    "accuracy": "Share of participants classified rightly",
    "accuracy_sd": "SD of the accuracy over repeats, which is no confidence interval",
    "balanced_accuracy": "Mean over the classes of the share classified rightly",
    "sensitivity": "Share of the positive class classified rightly",
    "specificity": "Share of the other class classified rightly",
    "auc": "Area under the ROC curve within each test fold (leave-site-out: each site), averaged",
    "auc_within_site": "AUC over pairs of participants from one site and fold",
    "auc_adjusted": "AUC among people who are alike in their covariates, by overlap weights",
    "effective_n": "Number of participants that the adjusted figure is worth",
    "r": "Correlation of the prediction with the target, within the test folds",
    "r_adjusted": "Partial correlation of the prediction with the target, given the covariates",
    "r_within_site": "Correlation of the prediction with the target, within site and fold",
    "r2": "Share of the target's variance that the prediction explains; below 0 it is worse than the mean",
    "mae": "Mean absolute error, in the target's unit",
    "verdict": "better than chance, inconclusive, confounded by a covariate, not distinguishable from chance, below "
    "chance, or cannot be judged",
    "doubt": "Why the verdict is inconclusive: wide interval, error in motion, unadjusted covariate or multiple pairs",
    "auc_detectable": "Smallest true adjusted AUC that this cohort finds with 80% power",
    "r_detectable": "Smallest true adjusted r that this cohort finds with 80% power",
    "depends_on_split": "True if other splits into folds could well change whether the result is better than chance",
    "class_a": "The first class of the pair",
    "class_b": "The second class of the pair",
    "possible_confound": "True if it is not adjusted for and may explain the result",
    "variable": "The covariate, or target",
    "given_value": "The extreme value",
    "used_value": "The nearest value that is not extreme, which was used in its place",
    "threshold_holds": "False if the scores rank people at a new site but the predicted classes are near chance",
    "z": "Standard errors by which the adjusted figure of one split into folds lies above chance",
    "permutations": "Number of repetitions with the target shuffled",
    "permutation": "Which shuffle, from 0",
    "p_value": "Share of shuffles, with the true labels among them, whose z is at least as high",
    "shuffled_accuracy": "Mean accuracy of the same procedure under shuffled labels",
    "shuffled_accuracy_sd": "SD of the accuracy over shuffles",
    "note": "Why a figure or a map is missing, or a figure optimistic",
    "repeat": "Which split into folds, from 0",
    "fold": "The test fold, from 0",
    "predicted": "The predicted class or number",
    "score": "The SVM's score: above 0 means the positive class; of several classes, the highest score",
    "correct": "Share of the repeats in which the participant was classified rightly",
    "probability": "Calibrated probability of the positive class; of several classes, of the predicted one",
    "in_training_set": "True if a scan of this participant trained the model, which makes the prediction worthless",
    "chosen": "The method to which the inner folds gave most weight",
    "C": "The SVM's cost, or one over the ridge penalty",
    "inner_auc": "Mean AUC of each inner fold at the parameters that the other inner folds chose",
    "inner_r": "Correlation in the inner folds, each at the parameters that the other inner folds chose",
    "trust": "Factor by which the prior model's score enters",
    "family": "Participants who share a value stay in one fold",
    "test_set": "True if the participant is only ever tested",
    "observation": "The condition or scan of the participant, in a paired design",
    "training_match": "scan if a run is one of the training runs, or ID if only the participant's ID is the same",
    "tested": "True if the participant counts in metrics.tsv: labelled, scored, and no part of the training",
    "step": "found, left out, analysed, or runs left out of people who were analysed",
    "number": "Number of participants, or of runs",
    "characteristic": "What the row describes: numbers by mean ± SD, and categories by counts",
    "covariate": "The covariate",
    "description": "What it is, with its unit",
    "source": "The column or the data that it came from, or unknown",
    "regressed_out": "True if it was removed from the features",
    "missing": "Number of participants for whom it is unknown",
    "standardised_difference": "Difference of the classes' means in pooled SDs; of several, the largest",
    "target_correlation": "Correlation with the target; for categories, the multiple correlation",
    "score_correlation": "Correlation with the score, within class; for categories, the multiple correlation",
    "other_id": "The other participant of the pair",
    "similarity": "Cosine of the two participants' connectivity, after the cohort's mean is removed",
    "robust_z": "Robust SDs by which that lies above the median pair",
    "training_participants": "Mean number of participants that trained each model",
    "observed": "Share of these participants who are of the class",
    "name": "The atlas's region at the peak",
    "effect": "Partial correlation of the measure with being in the class of the column label, or with the target",
    "p_corrected": "Family-wise p-value over all voxels and connections of all methods",
    "direction": "The sign of the effect in words",
    "measure": "What was tested: a voxel's amplitude, a voxel's connectivity, or connections between regions",
    "image": "The map's file in the folder maps",
    "participants": "Number of participants in the test",
    "tests": "Number of voxels or connections that were tested",
    "surviving": "Number of those that survive the correction",
    "half_correlation": "Correlation between the maps of two disjoint halves of the cohort, averaged over splits",
    "half_same_sign": "Share of one half's largest effects that have the same sign in the other half; 0.5 is chance",
    "adjusted_for": "The covariates of the test",
    "parameter": "What is varied: extraction_rate or rank",
    "value": "Its value",
    "timepoints": "Number of volumes taken from each run",
    "false_positive_rate": "1 − specificity",
    "true_positive_rate": "Sensitivity at that rate, averaged over the test folds (and classes, if more than two)",
    "count": "Number of participants, averaged over repeats",
    "e_max": "Number of voxels with a local maximum at this volume",
    "e_min": "Number of voxels with a local minimum at this volume",
    "selected": "1 if the volume was extracted, else 0",
    "usable": "0 if the volume was dropped or censored, else 1",
    "signal": "One cleaned voxel",
}
_FIGURES = "auc.*|r2?|r_.+|mae|observed|balanced_accuracy|sensitivity|specificity|recall_.+"
_HEIGHT = "Position in mm, from bottom to top; of a connection, that of the end a or b"
# In a table of places in the brain, these names mean something else.
_OF_PLACES = {"z": _HEIGHT, "label": "The class that is compared with the others"}
_PATTERNS = {
    rf"({_FIGURES})_low": r"Lower end of the 95% interval of \1",
    rf"({_FIGURES})_high": r"Upper end of the 95% interval of \1",
    r"(?:auc|r)_vs_(.+)": r"The adjusted figure minus that of \1, on the same folds",
    r"x(_[ab])?": "Position in mm, from left to right; of a connection, that of the end a or b",
    r"y(_[ab])?": "Position in mm, from back to front; of a connection, that of the end a or b",
    r"z_[ab]": _HEIGHT,
    r"name_([ab])": r"The atlas's region at the end \1 of the connection",
    r"weight_(.+)": r"Share of \1 in the score",
    r"summary_(.+)": r"Mean ± SD, or the count of each category, among \1",
    r"recall_(.+)": r"Share of \1 classified rightly",
    r"score_(.+)": r"Score of \1 against the other classes",
    r"probability_(.+)": r"Calibrated probability of \1",
    r"(sub-.+)": r"The model's kernel with \1",
}


def describe(columns: Iterable[str]) -> dict[str, dict[str, str]]:
    columns = list(columns)
    known = _COLUMNS | _OF_PLACES if "p_corrected" in columns else _COLUMNS

    def meaning(name: str) -> str:
        found = (match.expand(text) for pattern, text in _PATTERNS.items() if (match := re.fullmatch(pattern, name)))
        return known.get(name) or next(found, None) or _parameter_meaning(name)

    return {name: {"Description": meaning(name)} for name in columns}


def _parameter_meaning(name: str) -> str:
    methods = (get_method(method) for method in METHODS)
    return next((each.parameters[name].description for each in methods if name in each.parameters), name)


def write_dictionary(table: Path) -> None:
    with table.open(encoding="utf-8") as stream:
        write_json(table.with_suffix(".json"), describe(next(csv.reader(stream, delimiter="\t"))))
