"""Parsing and validation of scenarios."""
