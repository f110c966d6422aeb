"""Seeded streams and losses shared by the function class tests."""

import numpy as np

from simlab.arrays import make_read_only
from support import make_game


def make_pinball_loss(quantile):
    return make_game(loss={"type": "pinball", "quantile": quantile}).loss


LOSSES = {
    "absolute": make_game(loss="absolute").loss,
    "squared": make_game(loss="squared").loss,
    "pinball": make_pinball_loss(0.9),
    "odd pinball": make_pinball_loss(1 / np.e),  # the slopes cannot be scaled to integers
}
CLASS_SPECS = [
    {"type": "bounded_variation", "variation": 1.5},
    {"type": "lipschitz", "constant": 3},
    {"type": "monotone"},
    {"type": "thresholds"},
    {"type": "finite", "members": [0.2, 0.5, "step", {"type": "sine", "periods": 2}]},
]


def make_stream(seed, count=None):
    """Return read-only examples in [0, 1] and labels; `seed % 6` selects the label type."""
    rng = np.random.default_rng(seed)
    count = count or rng.choice([1, 2, 3, 8, 30, 90])
    examples = rng.random(count)
    if rng.random() < 0.5:
        bin_count = rng.choice([1, 3, 12])
        examples = np.floor(examples * bin_count) / bin_count
    labels = [
        rng.random(count),
        rng.integers(0, 2, count),
        rng.integers(-3, 4, count),
        np.sin(9 * examples),
        rng.normal(examples > 0.5, 0.1),
        rng.uniform(-40, -15, count),
    ][seed % 6]
    return make_read_only(examples), make_read_only(labels.astype(float))


def get_exact_loss(best):
    """Return the loss of `best`, a number or a `Best` whose gap must be 0."""
    loss, gap = best if isinstance(best, tuple) else (best, 0)
    assert gap == 0
    return loss
