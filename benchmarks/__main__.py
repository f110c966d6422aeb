"""Run the named groups (`python -m benchmarks optimum play`), or else all but the slow ones."""

import os
import pkgutil
import platform
import sys
from importlib import import_module

import benchmarks

# Limit both sides to one thread. This must precede NumPy's import.
os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

# These take up to an hour or more, so they run only by name.
SLOW_BENCHMARKS = ("bounds", "minimax", "rates", "searches")


def main() -> None:
    from benchmarks.harness import print_results

    names = sys.argv[1:] or [
        module.name
        for module in pkgutil.iter_modules(benchmarks.__path__)
        if module.name not in ("__main__", "fuzz_compiler", "harness", *SLOW_BENCHMARKS)
    ]
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print_results(
        row for name in names for row in import_module(f"benchmarks.{name}").run_benchmark()
    )


main()
