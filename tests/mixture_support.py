"""Shared helpers for the tests of mixture and restart learners."""

import math

import numpy as np

import simlab


def compute_reference_hedge(advice, labels, prior=None, delay=0):
    """Compute Theorem 3.1's Hedge for absolute loss on [0, 1]; `advice` has a row per expert."""
    advice = np.array(advice)
    prior = np.ones(len(advice)) if prior is None else np.array(prior)
    rounds = sum(1 + 2 * min(t, delay) for t in range(len(labels)))
    rate = math.sqrt(8 * math.log(prior.sum()) / rounds)
    totals = np.cumsum(abs(advice - labels), axis=1)
    observed_losses = np.pad(totals, ((0, 0), (delay + 1, 0)))[:, : len(labels)]
    weights = prior[:, None] * np.exp(-rate * observed_losses)
    return (weights * advice).sum(axis=0) / weights.sum(axis=0)


class RunningMean(simlab.TransductiveLearner):
    """User-defined base learner without `play`, which asserts that `x` equals `examples[t]`."""

    def start(self):
        self.labels, self.pending_rounds = [], set()

    def predict(self, t, x):
        assert len(self.examples) == self.game.horizon
        assert x == self.examples[t]
        self.pending_rounds.add(t)
        return float(np.mean(self.labels or 0.5))

    def update(self, t, x, y):
        assert x == self.examples[t]
        self.pending_rounds.remove(t)
        self.labels.append(y)

    def bound(self):
        return math.sqrt(self.game.horizon)
