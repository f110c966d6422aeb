"""Learners and helpers for delayed labels."""
