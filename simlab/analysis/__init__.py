"""Compute means, rates and verdicts from the tables of a results directory."""
