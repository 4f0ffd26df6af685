sttk derivatives/xcp_d out group --labels bids/participants.tsv
