sttk bids out group --family-column household
