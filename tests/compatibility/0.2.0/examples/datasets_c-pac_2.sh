sttk cpac/output/pipeline_default out group --labels bids/participants.tsv --bids-filter-file strategy.json
