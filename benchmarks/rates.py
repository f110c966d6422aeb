"""The verdicts of `simlab refute --rate` on true rates, and on rates that are false by a power.

The cases alternate between two halves. The rule's thresholds were chosen on the half `tuning`.
"""

import sys
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import simlab
from benchmarks.harness import ResultRow, print_results
from simlab.scenario.formulas import evaluate_formula


@simlab.compiled
class KnownRegret(simlab.Learner):
    """A learner whose worst regret against the class {0} is min(T, `regret`)."""

    regret: str = "T"

    def start(self) -> None:
        game = self.game
        total_delay = (game.stated_delays.mean or 0) * game.horizon
        values = {"horizon": game.horizon, "dimension": game.dimension, "total_delay": total_delay}
        self.level = min(max(float(evaluate_formula(self.regret, values.get)) / game.horizon, 0), 1)

    def predict(self, t: int, x: Any) -> float:
        return self.level


@simlab.compiled
class KnownMistakeRegret(simlab.ForecastLearner):
    """A learner whose worst regret against the class {0} is min(T, `regret`), a formula in M."""

    regret: str = "T"

    def start(self) -> None:
        values = {"horizon": self.game.horizon, "mistakes": np.arange(self.game.horizon + 1)}
        self.limits = evaluate_formula(self.regret, values.get) + np.zeros(self.game.horizon + 1)
        self.mistake_count, self.total = 0, 0.0

    def on_forecast(self, t: int) -> None:
        if t > 0:
            self.mistake_count += 1

    def predict(self, t: int, x: Any) -> float:
        return min(max(self.limits[self.mistake_count] - self.total, 0.0), 1.0)

    def update(self, t: int, x: Any, y: float) -> None:
        self.total += min(max(self.limits[self.mistake_count] - self.total, 0.0), 1.0)


class RateCase(NamedTuple):
    """A learner in a scenario, a true rate, and a rate that is false by a power of 0.15 or more."""

    learner: Any
    config: dict[str, Any]
    true_rate: str
    false_rate: str
    trials: int = 40


ENDPOINTS = {"function_class": {"type": "finite", "members": [0, 1]}}
EXPERTS = {"function_class": "experts", "adversary": {"type": "stochastic", "dimension": 4}}
VARIATION = {"function_class": {"type": "bounded_variation", "variation": 2}}
THRESHOLDS = {"function_class": "thresholds"}
LINEAR = {"function_class": {"type": "linear", "radius": 1}, "label_range": [-1, 1]}
LINEAR |= {"loss": "squared"}
SWEEPS: dict[str, dict[str, Any]] = {
    "T": {},
    "M": {"predictor": {"type": "faulty", "mistakes": 0}}
    | {"sweep": {"predictor.mistakes": [0, 3, 15, 63]}},
    "D": {"sweep": {"timing.label_delay": [0, 3, 15, 63]}},
    "K": {"adversary": EXPERTS["adversary"], "sweep": {"adversary.dimension": [2, 8, 32]}},
}


def make_case(variable: str, regret: str, true_rate: str, false_rate: str) -> RateCase:
    """Return a case whose worst regret is min(T, `regret`), with a sweep of `variable`."""
    learner = {"type": KnownMistakeRegret if variable == "M" else KnownRegret, "regret": regret}
    config = {"function_class": {"type": "finite", "members": [0]}} | SWEEPS[variable]
    return RateCase(learner, config, true_rate, false_rate, trials=12)


CASES = [
    make_case("T", "sqrt(T)", "sqrt(T)", "T**0.35"),
    make_case("T", "0.3*T**(2/3)", "T**(2/3)", "sqrt(T)"),
    make_case("T", "sqrt(T)+50", "sqrt(T)", "T**0.35"),
    make_case("T", "0.5*T**0.65+100", "T**0.65", "sqrt(T)"),
    make_case("T", "20+0.05*T", "T", "T**0.85"),
    make_case("T", "200+0.01*T", "T", "sqrt(T)"),
    make_case("T", "sqrt(T)", "sqrt(T)+500", "T**0.35+20"),
    make_case("T", "2*sqrt(T)", "sqrt(T)+100", "T**(1/3)+100"),
    make_case("T", "sqrt(T)-3", "sqrt(T)", "T**0.25"),
    make_case("T", "3*sqrt(T)-2*T**0.25", "sqrt(T)", "T**0.35"),
    make_case("T", "20*sqrt(T)", "sqrt(T)", "T**0.35"),
    make_case("T", "8*T**0.65", "T**0.65", "sqrt(T)"),
    make_case("T", "sqrt(T*log(T+1))", "sqrt(T)*log(T+1)", "T**0.35*sqrt(log(T+1))"),
    make_case("T", "sqrt(T)*log(T+1)", "T**0.75", "T**0.35*log(T+1)"),
    make_case("T", "3*log(T+1)+5", "log(T+1)", "T**-0.15*log(T+1)"),
    make_case("T", "2*T**0.15", "T**0.15", "1"),
    make_case("T", "sqrt(T)+5*log(T+1)", "sqrt(T)", "T**0.35"),
    make_case("T", "T**0.65+3*T**(1/3)", "T**0.65", "sqrt(T)"),
    make_case("M", "sqrt((M+1)*T)", "sqrt((M+1)*T)", "(M+1)**0.35*sqrt(T)"),
    make_case("M", "0.5*(M+1)**0.65*sqrt(T)", "(M+1)**0.65*sqrt(T)", "sqrt((M+1)*T)"),
    make_case("M", "sqrt(T)+M", "sqrt(T)+M", "sqrt(T)"),
    make_case("M", "0.2*sqrt(T)+M", "sqrt((M+1)*T)", "sqrt(T)+sqrt(M)"),
    make_case("M", "sqrt((M+1)*T)", "(sqrt(M)+10)*sqrt(T)", "(M+1)*T**0.35"),
    make_case("M", "(sqrt(M)+3)*sqrt(T)/2", "sqrt((M+1)*T)", "(M+1)**0.25*sqrt(T)"),
    make_case("D", "sqrt(T+D)", "sqrt(T+D)", "sqrt(T)"),
    make_case("D", "sqrt(T)+sqrt(D)", "sqrt(T+D)", "sqrt(T)*(1+D/T)**0.35"),
    make_case("D", "0.5*sqrt(T)*(1+D/T)**0.65", "sqrt(T)*(1+D/T)", "sqrt(T+D)"),
    make_case("D", "sqrt(T+D)+30", "sqrt(T)+sqrt(D)", "(T+D)**0.35"),
    make_case("K", "sqrt(T*K)", "sqrt(T*K)", "sqrt(T)*K**0.35"),
    make_case("K", "sqrt(T*K)+K", "sqrt(T*K)", "sqrt(T*log(K))"),
    make_case("K", "sqrt(T*log(K))", "sqrt(T*log(K))+K", "T**0.35*K"),
    make_case("K", "sqrt(T)*K**0.15", "sqrt(T*K)", "sqrt(T)"),
    RateCase("hedge", ENDPOINTS, "sqrt(T)", "T**0.35"),
    RateCase({"type": "hedge", "sampled": True}, ENDPOINTS, "sqrt(T)", "T**0.35"),
    RateCase("follow_the_leader", EXPERTS, "T", "T**0.85"),
    RateCase("adahedge", EXPERTS, "sqrt(T)", "T**0.35"),
    RateCase("rank_tree", VARIATION, "sqrt(T)", "T**0.35"),
    RateCase("rank_tree", THRESHOLDS, "sqrt(T*log(T+1))", "T**0.35"),
    RateCase("hedge", ENDPOINTS | SWEEPS["D"], "sqrt(T+D)", "sqrt(T)"),
    RateCase("hedge", EXPERTS | SWEEPS["K"], "sqrt(T*log(K))", "T**0.35*sqrt(log(K))"),
    RateCase("gradient_descent", LINEAR, "sqrt(T)", "T**0.35"),
    RateCase("last_label", ENDPOINTS, "T", "T**0.85"),
    RateCase("dyadic_tree", THRESHOLDS, "T", "sqrt(T)"),
    RateCase("restart", THRESHOLDS | SWEEPS["M"], "(M+1)*sqrt(T*log(T+1))", "sqrt(T)"),
]
HALVES = {"tuning": CASES[::2], "validation": CASES[1::2]}


def run_benchmark(halves: tuple[str, ...] = tuple(HALVES)) -> Iterator[ResultRow]:
    for half in halves:
        cases = HALVES[half]
        true = [judge_case(case, case.true_rate).verdict for case in cases]
        false = [judge_case(case, case.false_rate).verdict for case in cases]
        for name, verdicts, verdict, limit in (
            ("true rates", true, "rejected", 0),
            ("false rates", false, "supported", 0),
            ("rates", true + false, "undecided", 0.25),
        ):
            fraction = verdicts.count(verdict) / len(verdicts)
            yield ResultRow(f"{half}: {name} {verdict}", str(len(verdicts)), fraction, limit, True)


def judge_case(case: RateCase, rate: str) -> Any:
    """Run `simlab.refute` on `case`, without saving games or figures, and print the verdict."""
    scenario = {"horizon": 64, "adversary": "greedy", "learners": {"it": case.learner}}
    options: Any = {"rate": rate, "trials": case.trials, "progress": False, "jobs": 1}
    with (
        tempfile.TemporaryDirectory() as out,
        patch("matplotlib.figure.Figure.savefig"),
        patch("simlab.api.refuting.save_game"),
    ):
        result = simlab.refute(scenario | case.config, out=out, **options)
    name = case.learner.get("regret", "hedge") if isinstance(case.learner, dict) else case.learner
    print(f"{name} as {rate}, {rate == case.true_rate}: {result.verdict}", flush=True)
    return result


if __name__ == "__main__":
    print_results(run_benchmark(tuple(sys.argv[1:] or HALVES)))
