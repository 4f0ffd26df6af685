from glob import glob

import pandas as pd
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from sttk_nipype import STTKClassifier, TensorKernel, clean_bold

scans = [clean_bold(path) for path in sorted(glob("bids/sub-*/func/*_bold.nii.gz"))]
labels = pd.read_csv("bids/participants.tsv", sep="\t").sort_values("participant_id")["group"]

# The classifier chooses its parameters inside its training set, so this estimate is nested.
areas = cross_val_score(STTKClassifier("sttk-net"), scans, labels, cv=3, scoring="roc_auc")

# The search's best_score_ is optimistic, because the test folds chose the parameters.
pipeline = make_pipeline(TensorKernel("sttk", timepoints=15), SVC(kernel="precomputed"))
grid = {"tensorkernel__rank": [1, 2], "tensorkernel__sigma": [0.5, 2], "svc__C": [1, 10]}
search = GridSearchCV(pipeline, grid, cv=3, scoring="roc_auc").fit(scans, labels)
