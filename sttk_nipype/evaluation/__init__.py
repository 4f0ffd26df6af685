"""Cross-validation by participant, on precomputed kernels."""
