"""Static analysis of plugin source detects reads that raise no audit event."""

import pytest

from simlab.loading.import_graph import SourceModule, build_import_graph
from simlab.loading.untracked_reads import find_untracked_reads

TRACKED_SOURCES = [
    "import math, numba, numpy as np\nfrom scipy import optimize\nnp.absolute(np.loadtxt('w'))",
    "import os\nopen(os.path.join(os.path.dirname(os.path.abspath(__file__)), 'w'))",
    "from pathlib import Path\n(Path(__file__).resolve().parent / 'w').read_text()",
    "import pathlib\ndef f(self): return self.stat + self.walk() + self.sys.order",
    "def f(tree): return tree.walk(), tree.exists",
    "import sys\nprint(sys.float_info.max, file=sys.stderr)",
    "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import polars",
    "import simlab\nif __name__ == '__main__':\n    import matplotlib\n    simlab.run('demo')",
    "import numpy\ntry: numpy.loadtxt('w')\nexcept ValueError: pass",
    "import pure\nfrom lab import pure",
]
DECLARABLE_SOURCES = [
    *(f"import {name}" for name in ("pyarrow.parquet", "h5py", "duckdb", "ctypes", "unknown")),
    "lazy import polars as numpy",
    "def f():\n    from sqlite3 import connect",
    "def f():\n    import native",
    "from lab import native",
    "from lab.relative import *",
    "if __name__ == '__main__': pass\nelse: import subprocess",
    "import os as system\nsystem.popen('ls')",
    "from os import system as call",
    "from os import *",
    "import os\ngetattr(os, 'listdir')",
    "import pure\npure.os.system('ls')",
    "import numpy as np\nnp.ctypeslib.load_library",
    "from scipy import io\nio.mmread('w')",
    "import simlab\nsimlab.load('results')",
    "from pathlib import Path\nPath(__file__).parent.glob('*')",
    "from pathlib import Path\n(Path(__file__).parent / 'latest').resolve()",
    "exec('pass')",
]
UNDECLARABLE_SOURCES = [
    "import os\nos.environ['A']",
    "from os import getenv as get",
    "import os\ngetattr(os, 'environ')",
    "import os.path as p\np.expandvars('$A')",
    "from pathlib import Path as P\nP.home()",
    "from os.path import isfile",
    "from pathlib import Path\n(Path() / 'w').exists()",
    "import os\nos.stat('w').st_size",
    "import numpy\ntry: numpy.loadtxt('w')\nexcept OSError: pass",
    "import importlib",
    "__import__('polars')",
    "import sys\nsys.modules['polars']",
]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        *((source, "tracked") for source in TRACKED_SOURCES),
        *((source, "declarable") for source in DECLARABLE_SOURCES),
        *((source, "undeclarable") for source in UNDECLARABLE_SOURCES),
    ],
)
def test_reads_are_classified(write, source, expected):
    for directory in (".", "lab"):
        write(f"{directory}/pure.py", "import os, numpy")
        write(f"{directory}/native.py", "def f():\n    import pandas")
    write("lab/relative.py", "from . import native")
    file = write("mine.py", source)
    reads = find_untracked_reads(build_import_graph([SourceModule(file.parent, file)]))
    kind = "declarable" if all(read.is_declarable for read in reads) else "undeclarable"
    assert (kind if reads else "tracked") == expected
