"""Compute with PEPit the worst regret of projected gradient descent. Print it and the CPU seconds.

The arguments are the horizon and the rate. The set has diameter 2, and the losses are convex and
1-Lipschitz. The script runs in .venv-peers, where simlab is not installed.
"""

import json
import sys
import time

from PEPit import PEP
from PEPit.functions import ConvexIndicatorFunction, ConvexLipschitzFunction
from PEPit.primitive_steps import proximal_step


def solve_worst_regret(horizon: int, rate: float) -> float:
    problem = PEP()
    domain = problem.declare_function(ConvexIndicatorFunction, D=2)
    point, comparator = problem.set_initial_point(), problem.set_initial_point()
    domain.oracle(point)  # An evaluation of the indicator constrains the point to the set.
    domain.oracle(comparator)
    regret = 0
    for t in range(horizon):
        loss = problem.declare_function(ConvexLipschitzFunction, M=1)
        gradient, value = loss.oracle(point)
        regret = value - loss.value(comparator) + regret
        if t < horizon - 1:
            point = proximal_step(point - rate * gradient, domain, rate)[0]
    problem.set_performance_metric(regret)
    return float(problem.solve(solver="SCS", verbose=0))  # Clarabel is slower from T = 16.


if __name__ == "__main__":
    solve_worst_regret(2, 1.0)  # The untimed run imports the solver.
    start = time.process_time()
    worst_regret = solve_worst_regret(int(sys.argv[1]), float(sys.argv[2]))
    print(json.dumps([worst_regret, time.process_time() - start]))
