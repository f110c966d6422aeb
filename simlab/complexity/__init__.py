"""Complexity measures of a function class, and the regret bounds they imply: `simlab measure`."""
