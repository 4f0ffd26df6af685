sttk bids out group --target-column moca
