"""`refute` keeps five published bounds, and refutes a plausible error in each.

The `recompute_` functions share no code with simlab or with the plugins. Each takes the examples
and labels of a saved counterexample, and returns the regret and the false bound.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.optimize import linprog
from scipy.special import betaln, entr, logsumexp, softmax

import simlab

PLUGIN_FILE = Path(__file__).with_name("published_learners.py")


def recompute_adahedge(examples, labels):
    log_count = np.log(labels.shape[1])
    totals = np.zeros(labels.shape[1])
    gap = variance = loss = 0.0
    for label in labels:
        rate = log_count / gap if gap > 0 else 1e100
        logits = -rate * (totals - totals.min())
        weights = softmax(logits)
        mean = weights @ label
        gap += mean + (logsumexp(logits - rate * label) - logsumexp(logits)) / rate
        variance += weights @ (label - mean) ** 2
        loss += mean
        totals += label
    return loss - totals.min(), 2 * np.sqrt(variance * log_count)


def recompute_optimistic_descent(examples, labels):
    roots = np.sqrt(np.cumsum([0, 0, *((labels - examples) ** 2).sum(axis=1)]))
    rates = np.sqrt(2) / np.maximum(1, roots[:-2] + roots[1:-1])
    iterate, loss = np.zeros(2), 0.0
    for hint, label, rate in zip(examples, labels, rates, strict=True):
        point = iterate - rate * hint
        loss += label @ point / max(1, np.linalg.norm(point))
        iterate -= rate * label
        iterate /= max(1, np.linalg.norm(iterate))
    return loss + np.linalg.norm(labels.sum(axis=0)), 3.5 * np.sqrt(2) * roots[-1]


def recompute_dynamic_descent(examples, labels):
    labels, horizon = labels[:, 0], len(labels)
    level, loss = 0.5, 0.0
    for label in labels:
        loss += abs(level - label)
        level = np.clip(level - np.sign(level - label) / np.sqrt(horizon), 0, 1)
    # The variables are the comparator, then the absolute values of its errors and of its steps.
    differences = np.vstack([np.eye(horizon), np.diff(np.eye(horizon), axis=0)])
    offsets = np.r_[labels, np.zeros(horizon - 1)]
    slack = -np.eye(2 * horizon - 1)
    block = np.repeat(["comparator", "error", "step"], [horizon, horizon, horizon - 1])
    best = linprog(
        block == "error",
        A_ub=np.block([[differences, slack], [-differences, slack], [block == "step"]]),
        b_ub=np.r_[offsets, -offsets, 8],
    )
    return loss - best.fun, 9 / 4 * np.sqrt(horizon) + np.abs(np.diff(best.x[:horizon])).sum()


def recompute_coin_betting(examples, labels):
    horizon = len(labels)
    fractions = (labels - labels.cumsum(axis=0)) / np.arange(1, horizon + 1)[:, None]
    wealth = np.prod(1 - (fractions * labels).sum(axis=1))
    regret = 1 - wealth + 1000 * np.linalg.norm(labels.sum(axis=0))
    return regret, 1 + 1000 * np.sqrt(horizon * np.log(1 + 24 * horizon**2))


def recompute_krichevsky_trofimov(examples, labels):
    assert set(labels.flat) <= {0, 1}, "The closed form of the loss needs binary labels."
    horizon, ones = len(labels), labels.sum()
    loss = np.log(np.pi) - betaln(ones + 0.5, horizon - ones + 0.5)
    best_loss = horizon * (entr(ones / horizon) + entr(1 - ones / horizon))
    return loss - best_loss, np.log(np.pi * horizon) / 2


@dataclass(frozen=True)
class Case:
    """A learner's game and bounds. A `true_bound` of None selects the learner's own bound."""

    learner: str
    game: dict
    true_bound: str | None
    false_bound: str
    recompute: Callable
    trials: int
    min_horizon: int = 1

    def search_bound(self, bound, output_directory):
        scenario = self.game | {"learners": {"published": f"{PLUGIN_FILE}:{self.learner}"}}
        return simlab.refute(
            scenario,
            bound=bound,
            trials=self.trials,
            min_horizon=self.min_horizon,
            jobs=1,
            out=output_directory,
            progress=False,
        )


# Each `trials` refutes the false bound with the seeds 0, 1 and 2.
CASES = [
    Case(
        "AdaHedge",
        {
            "horizon": 8,
            "loss": "linear",
            "function_class": "simplex",
            "adversary": "vector_stochastic",
        },
        true_bound="2*sqrt(V*log(N)) + 4/3*log(N) + 2",
        false_bound="2*sqrt(V*log(N))",  # Omits the additive terms.
        recompute=recompute_adahedge,
        trials=4,
    ),
    Case(
        "OptimisticDescent",
        {
            "horizon": 4,
            "loss": "linear",
            "function_class": {"type": "ball", "radius": 1},
            "adversary": {"type": "worst_case", "outputs": 2, "dimension": 2, "bounds": [-1, 1]},
        },
        true_bound="3.5*sqrt(2)*function_class.radius*(sqrt(S) + 1)",
        false_bound="3.5*sqrt(2*S)*function_class.radius",  # Omits the additive term.
        recompute=recompute_optimistic_descent,
        trials=400,
    ),
    Case(
        "DynamicDescent",
        {
            "horizon": 64,
            "function_class": {"type": "path_length", "max_length": 8},
            "adversary": {"type": "stochastic", "target": "sine"},
        },
        true_bound="(9/4 + P)*sqrt(T)",
        false_bound="9/4*sqrt(T) + P",  # Omits the factor 1/η of the path length.
        recompute=recompute_dynamic_descent,
        trials=200,
        min_horizon=64,
    ),
    Case(
        "CoinBetting",
        {
            "horizon": 16,
            "loss": "linear",
            "function_class": {"type": "ball", "radius": 1000, "constrained": False},
            "adversary": "vector_stochastic",
        },
        true_bound=None,
        # Omits the comparator's norm from the logarithm.
        false_bound="1 + function_class.radius*sqrt(T*log(1 + 24*T**2))",
        recompute=recompute_coin_betting,
        trials=8,
    ),
    Case(
        "KrichevskyTrofimov",
        {
            "horizon": 16,
            "loss": "log",
            "function_class": {"type": "bounded_variation", "variation": 0},
            "adversary": "stochastic",
        },
        true_bound=None,
        false_bound=f"log({np.pi}*T)/2",  # The asymptotic worst case, without its term in 1/T.
        recompute=recompute_krichevsky_trofimov,
        trials=8,
        min_horizon=8,
    ),
]
parametrize_cases = pytest.mark.parametrize("case", CASES, ids=lambda case: case.learner)


@parametrize_cases
def test_published_bound_is_not_refuted(case, tmp_path):
    result = case.search_bound(case.true_bound, tmp_path)
    assert not result.refuted
    assert 0 < result.closest.regret <= result.closest.bound


@parametrize_cases
def test_false_bound_is_refuted_by_a_valid_counterexample(case, tmp_path):
    assert case.search_bound(case.false_bound, tmp_path).refuted
    rounds = pl.read_csv(tmp_path / "counterexample.csv")
    regret, bound = case.recompute(
        rounds.select("^example.*$").to_numpy(), rounds.select("^label.*$").to_numpy()
    )
    assert regret > bound
    replayed = simlab.play(tmp_path / "counterexample.yaml")
    assert (replayed.regret, replayed.bound) == pytest.approx((regret, bound))


def test_bound_in_max_length_is_not_refuted(tmp_path):
    (case,) = (case for case in CASES if case.learner == "DynamicDescent")
    result = case.search_bound(None, tmp_path)
    assert not result.refuted
    assert result.closest.bound == pytest.approx((9 / 4 + 8) * np.sqrt(64))
