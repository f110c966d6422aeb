"""Searching for the stream that maximises regret, or that refutes a bound or a rate."""
