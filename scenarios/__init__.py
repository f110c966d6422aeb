"""Bundled scenarios and their data."""
