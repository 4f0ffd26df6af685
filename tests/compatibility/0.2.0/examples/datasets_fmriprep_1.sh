sttk derivatives/fmriprep out group --labels bids/participants.tsv
