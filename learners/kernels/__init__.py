"""Regression learners that use a normed space's features or kernel, or a table's columns."""
