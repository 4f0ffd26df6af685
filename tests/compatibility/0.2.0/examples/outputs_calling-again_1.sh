sttk bids out participant --smoothing 6
sttk bids out group                                # takes over --smoothing 6
sttk bids out group --denoise-strategy basic_gsr   # another analysis; the next plain call is without it again
sttk bids out group --smoothing auto               # the default of 8 mm
