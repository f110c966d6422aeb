"""Each built-in learner's exact worst case in a short game, beside what annealing finds there.

It prints the table of docs/user-guide/worst-case.md first.
"""

from collections.abc import Iterator

import simlab
from benchmarks.harness import ResultRow, print_results
from benchmarks.worst_case import make_search
from tests.search.bounded_learners import BOUNDED_LEARNERS, find_game_with_bound

HORIZON = 8
TRIALS = 200  # fewer than the 2**HORIZON label sequences, which the search would enumerate


def run_benchmark() -> Iterator[ResultRow]:
    print("| learner | class | loss | exact | annealed | bound |\n" + "| --- " * 6 + "|")
    ratios = []
    for name in BOUNDED_LEARNERS:
        scenario = find_game_with_bound(name, HORIZON) | {"noise": None}
        if scenario["predictor"]:
            scenario["predictor"] = {"type": "faulty", "mistakes": 1, "pattern": "worst"}
        games = make_search(scenario, examples="uniform", trials=TRIALS)
        annealed = games.score_transcript(games.play_trial(games.run())).score
        games = make_search(scenario, examples="uniform", exhaustive=True)
        try:
            transcript = games.play_trial(games.run())
        except simlab.GameError as error:
            figures = f"none | {annealed:.3g} | {error}"
        else:
            exact = games.score_transcript(transcript).regret
            figures = f"{exact:.3g} | {annealed:.3g} | {transcript.bound:.3g}"
            ratios.append(annealed / exact)
        rules = games.setup.scenario
        names = (f"`{spec}`" for spec in (name, rules.function_class.name, rules.loss.name))
        print(f"| {' | '.join(names)} | {figures} |", flush=True)
    workload = f"annealed regret, the minimum over {len(ratios)} learners"
    yield ResultRow(workload, "the exhaustive search", min(ratios), 0.9)


if __name__ == "__main__":
    print_results(run_benchmark())
