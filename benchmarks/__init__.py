"""Benchmarks of simlab against its peers. Each group is a module that defines `run_benchmark`."""
