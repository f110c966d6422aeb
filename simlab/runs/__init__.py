"""Execution of a study's games, locally or on a cluster, and storage of the results."""
