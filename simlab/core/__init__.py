"""Errors, limits, seeds, exact numbers and other small types that every layer uses."""
