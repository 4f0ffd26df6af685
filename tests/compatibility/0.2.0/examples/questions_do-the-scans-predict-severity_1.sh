sttk bids out group --target-column moca --where group=patient
