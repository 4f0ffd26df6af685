sttk bids out group --export --analysis-name tables
