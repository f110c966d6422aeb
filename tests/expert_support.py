"""Reference exponential weights and seeded adversarial games for `hedge`, `cover` and `minimax`."""

import numpy as np

import simlab

LOSSES = ["absolute", "squared", {"type": "pinball", "quantile": 0.8}]
LABEL_RANGES = [(0, 1), (-3, 5), (2e6, 3e6)]


class Huber(simlab.Loss):
    """User-defined loss without a compiled implementation."""

    convex = True

    def value(self, prediction, label):
        return np.hypot(prediction - label, 0.1) - 0.1

    def slope(self, prediction, label):
        return (prediction - label) / np.hypot(prediction - label, 0.1)


def compute_weighted_means(advice, labels, loss, rate, log_prior=0.0):
    """Compute exponentially weighted means of `advice`, of shape (rounds, experts)."""
    log_weights = np.zeros(advice.shape[1]) + log_prior
    means = []
    for row, y in zip(advice, labels, strict=True):
        means.append(np.average(row, weights=np.exp(log_weights - log_weights.max())))
        log_weights -= rate * loss.value(row, y)
    return np.array(means)


def make_scripted_game(examples, labels, bounds=(0, 1)):
    """Return scenario settings whose adversary commits `examples` and `labels`."""
    examples = np.array(examples, dtype=float)

    class ScriptedAdversary(simlab.Adversary):
        def describe(self, label_range):
            metadata = super().describe(label_range)
            return metadata._replace(bounds=bounds, dimension=examples[0].size)

        def commit_examples(self):
            return examples

        def commit_labels(self, examples):
            return np.array(labels, dtype=float)

    return {"adversary": ScriptedAdversary, "horizon": len(examples)}


def generate_hard_games(function_class, horizons, target="random", **stream):
    """Yield a scenario for each loss with `flip`, `push` and noisy labels.

    `function_class(width)` returns the class specification for a label range of that width.
    """
    rng = np.random.default_rng(0)
    for loss in LOSSES:
        for labels in ("flip", "push", None):
            low, high = LABEL_RANGES[rng.integers(len(LABEL_RANGES))]
            examples = ["uniform", "sorted", {"type": "grid", "points": 3}][rng.integers(3)]
            kind = {"type": "greedy", "labels": labels} if labels else {"type": "stochastic"}
            yield {
                "function_class": function_class(high - low),
                "adversary": {**kind, "examples": examples, "target": target, **stream},
                "noise": None if labels else {"type": "gaussian", "std": (high - low) / 10},
                "loss": loss,
                "label_range": [low, high],
                "horizon": int(rng.choice(horizons)),
            }
