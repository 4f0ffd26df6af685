sttk bids out group --learning-curve
