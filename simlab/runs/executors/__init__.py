"""Executors that run tasks in this process, in worker processes or on a cluster."""
