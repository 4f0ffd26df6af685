sttk fmriprep out group --labels labels.tsv --covariates education --dry-run
