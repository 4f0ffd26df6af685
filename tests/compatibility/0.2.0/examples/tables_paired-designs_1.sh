sttk bids out group --within-participant --labels visits.tsv --positive-class drug
sttk bids out group --within-participant --label-column session --positive-class post
