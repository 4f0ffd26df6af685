sttk bids out group --prior-model abide.npz --classes ASD=patient Control=control
