"""`python -m benchmarks.fuzz_compiler --count N --seed S` exits with 1 if any program fails."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from queue import SimpleQueue

from benchmarks.fuzz_compiler.comparison import Verdict, compare_program
from benchmarks.fuzz_compiler.grammar import generate_program

_FAILING_VERDICTS = (Verdict.CROSS_CHECK, Verdict.MISMATCH, Verdict.CRASH)


def _create_worker() -> ProcessPoolExecutor:
    """Create a pool of one process, so that a crash is attributable to one program."""
    return ProcessPoolExecutor(1, max_tasks_per_child=100)  # Numba never frees machine code.


def _compare_in_worker(
    idle_workers: SimpleQueue[ProcessPoolExecutor], source: str
) -> tuple[Verdict, str]:
    worker = idle_workers.get()
    try:
        return worker.submit(compare_program, source).result()
    except BrokenProcessPool:
        worker = _create_worker()
        return Verdict.CRASH, "The worker process exited."
    except Exception as error:
        return Verdict.CRASH, repr(error)
    finally:
        idle_workers.put(worker)


def main() -> int:
    """Print each failing program and a summary, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100, help="the number of programs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start", type=int, default=0, help="the index of the first program")
    parser.add_argument("--jobs", type=int, default=1, help="the number of worker processes")
    parser.add_argument("--verbose", action="store_true", help="print every program's verdict")
    options = parser.parse_args()

    indices = range(options.start, options.start + options.count)
    sources = [generate_program(options.seed, index) for index in indices]
    idle_workers = SimpleQueue[ProcessPoolExecutor]()
    for _ in range(options.jobs):
        idle_workers.put(_create_worker())
    counts = Counter[Verdict]()
    with ThreadPoolExecutor(options.jobs) as threads:
        results = threads.map(partial(_compare_in_worker, idle_workers), sources)
        for index, source, (verdict, detail) in zip(indices, sources, results, strict=True):
            counts[verdict] += 1
            is_reported = verdict in (*_FAILING_VERDICTS, Verdict.ILL_CONDITIONED)
            if is_reported or options.verbose:
                print(f"--- seed {options.seed}, program {index}: {verdict}\n{detail}", flush=True)
            if is_reported:
                print(f"\n{source}", flush=True)
    for verdict in Verdict:
        print(f"{counts[verdict]:6} {counts[verdict] / options.count:6.1%}  {verdict}")
    return int(any(counts[verdict] for verdict in _FAILING_VERDICTS))


if __name__ == "__main__":
    sys.exit(main())
