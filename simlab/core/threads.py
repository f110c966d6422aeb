"""Limiting BLAS to one thread, so that a game's numbers do not depend on the number of cores."""

import os
import sys

SINGLE_THREADED_BLAS = {
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
}


def limit_threads() -> None:
    """Set the environment variables that BLAS reads, unless NumPy has already loaded it."""
    if "numpy" not in sys.modules:
        os.environ.update(SINGLE_THREADED_BLAS)


def are_threads_limited() -> bool:
    """Return True if a BLAS library that is loaded from now on starts with one thread."""
    return SINGLE_THREADED_BLAS.items() <= os.environ.items()
