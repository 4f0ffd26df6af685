sttk bids out group --where sex=M site=NYU,KKI "age>=8" "mean_fd<0.2"
