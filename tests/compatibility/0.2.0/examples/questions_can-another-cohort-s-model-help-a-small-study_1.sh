sttk bids out group --prior-model consortium/model.npz
