sttk bids out group --test-set site=OHSU
