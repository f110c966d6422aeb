"""Run Vowpal Wabbit with this script's arguments. Print its mean loss and CPU seconds as JSON.

It runs in .venv-peers, where simlab is not installed.
"""

import json
import sys
import time

from vowpalwabbit import Workspace


def train_model(arguments: list[str]) -> float:
    """Make one pass over the data, and return the mean progressive loss."""
    workspace = Workspace(arg_list=arguments)
    mean_loss = workspace.get_sum_loss() / workspace.get_weighted_examples()
    workspace.finish()
    return float(mean_loss)


if __name__ == "__main__":
    train_model(sys.argv[1:])  # The untimed run warms the process, and writes `--cache_file`.
    start = time.process_time()
    mean_loss = train_model(sys.argv[1:])
    print(json.dumps([mean_loss, time.process_time() - start]))
