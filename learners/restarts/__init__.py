"""Learners that restart a transductive learner when the forecast misses."""
