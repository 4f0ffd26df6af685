source .venv/bin/activate
sttk BIDS_DIR OUTPUT_DIR group --labels labels.tsv --dry-run    # shows who and what would be used
sttk BIDS_DIR OUTPUT_DIR group --labels labels.tsv
