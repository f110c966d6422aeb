"""Helpers that build games on fixed examples for the complexity tests."""

import numpy as np

import simlab
from simlab.classes.listed import FiniteClass
from simlab.complexity.dimensions import ClassComplexity
from simlab.complexity.random_labels import SamplingBudget
from simlab.complexity.streams import build_committed_stream
from support import make_setup

UNLIMITED_BUDGET = SamplingBudget(None, np.inf)


class FixedExampleAdversary(simlab.Adversary):
    """Adversary that commits `examples`, with labels drawn uniformly from `label_range`."""

    examples: list
    dimension: int = 1

    def commit_examples(self):
        return np.array(self.examples, float)

    def commit_labels(self, examples):
        return self.rng.uniform(*self.game.label_range, len(examples))


class LookupTableClass(FiniteClass):
    """Finite class in which `rows[i]` holds every member's value at the example i/10."""

    rows: list

    def size(self):
        return len(self.rows[0])

    def values(self, examples):
        return np.array(self.rows, float)[np.rint(examples * 10).astype(int)]


def make_setup_and_stream(examples, function_class, **overrides):
    """Return a setup with fixed `examples`, and its committed stream."""
    examples = np.array(examples, float)
    adversary = {
        "type": FixedExampleAdversary,
        "examples": examples.tolist(),
        "dimension": examples[0].size,
    }
    setup = make_setup(
        adversary=adversary, function_class=function_class, horizon=len(examples), **overrides
    )
    return setup, build_committed_stream(setup, 0)


def make_complexity(examples, function_class, **overrides):
    _, stream = make_setup_and_stream(examples, function_class, **overrides)
    return ClassComplexity(stream.game, stream.examples, np.random.default_rng(0))


def make_variation_spec(variation):
    return {"type": "bounded_variation", "variation": variation}


def make_lipschitz_spec(constant, **overrides):
    return {"type": "lipschitz", "constant": constant, **overrides}
