"""Learners that keep weights on a tree of intervals or boxes of the examples."""
