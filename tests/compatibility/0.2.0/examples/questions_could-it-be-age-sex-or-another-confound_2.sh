sttk bids out group --regress-out age sex
sttk bids out group --drop-covariates age
