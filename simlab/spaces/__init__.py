"""Normed function spaces for the squared loss: features, kernels and partitions."""
