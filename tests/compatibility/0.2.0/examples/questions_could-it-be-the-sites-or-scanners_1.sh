sttk bids out group --regress-out site
sttk bids out group --where site=North
