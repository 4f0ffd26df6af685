sttk bids out group --permutations 999
