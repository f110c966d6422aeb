"""Helpers for games under the linear loss."""

import numpy as np

import simlab


class ScriptedGradients(simlab.Adversary):
    """Commits `gradients` as the labels and `hints` as the examples."""

    gradients: list[list[float]]
    hints: list[list[float]]

    def describe(self, label_range):
        size = len(self.gradients[0])
        metadata = super().describe(label_range)
        shape = (size,) if size > 1 else ()
        return metadata._replace(bounds=(-1e3, 1e3), dimension=size, label_shape=shape)

    def commit_examples(self):
        return np.reshape(self.hints, (-1, *self.game.label_shape))

    def commit_labels(self, examples):
        return np.reshape(self.gradients, (-1, *self.game.label_shape))


def play_gradients(learner, gradients, function_class="ball", hints=None, **settings):
    """Play `learner` on `gradients`, with one number or vector per round."""
    rows = np.reshape(gradients, (len(gradients), -1))
    hints = 0 * rows if hints is None else np.reshape(hints, rows.shape)
    adversary = {"type": ScriptedGradients, "gradients": rows.tolist(), "hints": hints.tolist()}
    scenario = {"horizon": len(rows), "loss": "linear", "function_class": function_class}
    return simlab.play(scenario | {"adversary": adversary, "learners": {"a": learner}} | settings)
