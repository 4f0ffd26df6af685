sttk fmriprep out group --labels labels.tsv --covariates education --exclude exclude.csv \
  --permutations 999 --analysis-name main
