"""From a raw run to template space. niimath and greedy do every registration and the resampling."""
