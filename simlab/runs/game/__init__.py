"""Execution of a single game, and the recording of its results."""
