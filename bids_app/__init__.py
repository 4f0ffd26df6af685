"""The BIDS App: command line, dataset and labels, derivatives, reports. It holds no mathematics."""
