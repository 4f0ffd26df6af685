sttk bids out group --covariates education handedness
