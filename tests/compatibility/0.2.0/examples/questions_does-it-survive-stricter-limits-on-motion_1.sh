sttk bids out group --where "mean_fd<0.2"
sttk bids out group --fd-thresh 0.3 --denoise-strategy simple_gsr
