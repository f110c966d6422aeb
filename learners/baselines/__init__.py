"""Baseline learners: a constant, the last label, and River's models."""
