"""Saving a live learner to a file that later releases can load."""
