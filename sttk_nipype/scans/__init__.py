"""From an image to the cleaned time series of its brain voxels."""
