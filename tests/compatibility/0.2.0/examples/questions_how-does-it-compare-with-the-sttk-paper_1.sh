sttk bids out group --methods all --protocol nested paper --sensitivity --denoise-strategy none --fd-thresh 0
