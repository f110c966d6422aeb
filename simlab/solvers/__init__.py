"""Solvers for the best loss in hindsight, which take arrays and import no plugin."""
