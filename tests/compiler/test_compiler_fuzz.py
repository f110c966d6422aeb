"""A quick sample of the differential fuzzer in benchmarks/fuzz_compiler."""

import re
import subprocess
import sys
from pathlib import Path


def test_generated_programs_match_python_results_and_exceptions():
    command = [sys.executable, "-m", "benchmarks.fuzz_compiler", "--count", "6", "--seed", "0"]
    process = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert re.search(r"^ +[1-9]\d* +\S+ +ran compiled", process.stdout, re.MULTILINE)
