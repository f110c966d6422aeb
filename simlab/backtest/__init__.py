"""Backtests and live use, in which a learner has no information about later rows."""
