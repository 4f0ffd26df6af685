from glob import glob

import pandas as pd
from sklearn.model_selection import cross_val_predict

from sttk_nipype import STTKRegressor, load_factors

files = sorted(glob("out/sub-*/func/*_desc-sttk_factors.npz"))
ages = pd.read_csv("bids/participants.tsv", sep="\t").sort_values("participant_id")["age"]
predicted = cross_val_predict(STTKRegressor("sttk"), files, ages, cv=3)

at_rank_two = load_factors(files[0])[2]
