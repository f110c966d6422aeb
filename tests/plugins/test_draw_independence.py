"""The proof that a learner's draws affect neither its state nor its means."""

import importlib.util
import textwrap
from pathlib import Path

import pytest

import simlab
from simlab.plugins.draw_independence import has_independent_draws

SAMPLE = "return Draw(self.rng.random() < self.p, self.p)"
INDEPENDENT_BODIES = [
    SAMPLE,
    "p = self.p\nself.count = t\nreturn simlab.Draw(float(self.rng.random() < p), mean=p)",
    "index = self.rng.choice(2, p=self.weights)\nreturn Draw(x[index], self.weights @ x)",
    "if self.rng.random() < self.p:\n    y = 1.0\nelse:\n    y = 0.0\nreturn Draw(y, self.p)",
    f"if not t:\n    return 0.5\n{SAMPLE}",
    "u = self.rng.random()\nreturn Draw(1.0 if u < self.p else 0.0, self.compute_mean(x))",
]
DEPENDENT_BODIES = [
    "self.y = self.rng.integers(2)\nreturn Draw(self.y, 0.5)",
    "y = self.rng.integers(2)\nself.counts[y] += 1\nreturn Draw(y, 0.5)",
    "y = self.rng.integers(2)\nself.history.append(y)\nreturn Draw(y, 0.5)",
    "y = self.store(self.rng.integers(2))\nreturn Draw(y, 0.5)",
    "p = self.rng.random()\nq = p / 2\nreturn Draw(self.rng.random() < q, q)",
    "p = 0\nif self.rng.random() < 0.01:\n    p = 1\nreturn Draw(p, p)",
    f"if self.rng.random() < 0.01:\n    self.p = 1\n{SAMPLE}",
    f"if self.rng.random() < 0.01:\n    return Draw(1, 1)\n{SAMPLE}",
    f"is_reset = self.rng.random() < 0.01 and self.reset()\n{SAMPLE}",
    f"_ = self.rng.shuffle(self.order)\n{SAMPLE}",
    f"_ = self.rng.random(out=self.weights)\n{SAMPLE}",
    f"global y\ny = self.rng.random()\n{SAMPLE}",
    f"get_y = lambda: y\ny = self.rng.random()\nself.p = get_y()\n{SAMPLE}",
    f"perturb(self)\n{SAMPLE}",
    "return float(self.rng.random() < self.p)",
]
DEPENDENT_METHODS = [
    "def start(self):\n    self.p = self.rng.random()",
    "def start(self):\n    self.p = np.random.random()",
    "def start(self):\n    self.base = self.sublearner(self.spec)",
    "def update(self, t, x, y):\n    self.p = self.predict(t, x)",
    "def update(self, t, x, y):\n    perturb(self)",
    "def bound(self):\n    return self.rng.random()",
]


@pytest.fixture
def is_independent(tmp_path):
    def analyze_source(body, method="", base="simlab.Learner", decorator=""):
        predict = body and f"def predict(self, t, x):\n{textwrap.indent(body, '    ')}"
        members = textwrap.indent(f"{predict}\n{method}", "    ")
        file = Path(tmp_path, f"learner_{len([*tmp_path.iterdir()])}.py")
        imports = "import simlab\nfrom simlab.learners.experts.hedge import Hedge"
        file.write_text(f"{imports}\n{decorator}\nclass Mine({base}):\n{members}\n")
        spec = importlib.util.spec_from_file_location(file.stem, file)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return has_independent_draws(object.__new__(module.Mine))

    return analyze_source


@pytest.mark.parametrize("body", INDEPENDENT_BODIES)
def test_draw_that_reaches_only_returned_value_is_independent(is_independent, body):
    assert is_independent(body, "def update(self, t, x, y):\n    self.p = y")


@pytest.mark.parametrize("body", DEPENDENT_BODIES)
def test_draw_that_may_reach_state_or_mean_is_not_independent(is_independent, body):
    assert not is_independent(body)


@pytest.mark.parametrize("method", DEPENDENT_METHODS)
def test_draw_outside_predict_is_not_independent(is_independent, method):
    assert is_independent(SAMPLE)
    assert not is_independent(SAMPLE, method)
    assert not is_independent("", method, "Hedge")


@pytest.mark.parametrize(
    "definition",
    [
        "from random import gauss as perturb",
        "from numpy.random import gumbel as perturb",
        "import numpy as np\ndef perturb():\n    return np.random.gumbel()",
        "import numpy as np\nSOURCE = np.random.default_rng()\nperturb = lambda: SOURCE.gumbel()",
        "import random\nclass perturb:\n    def __float__(self):\n        return random.gauss()",
    ],
)
def test_draw_from_global_generator_is_not_independent(is_independent, definition):
    method = "def start(self):\n    self.p = float(perturb())"
    assert is_independent(SAMPLE, method, decorator="def perturb():\n    return 0.5")
    assert not is_independent(SAMPLE, method, decorator=definition)


def test_compiled_learner_is_analyzed_by_its_source(is_independent):
    assert is_independent(SAMPLE, decorator="@simlab.compiled")
    assert not is_independent(DEPENDENT_BODIES[0], decorator="@simlab.compiled")


def test_declaration_replaces_proof(is_independent):
    declaration = "def declares_independent_draws(self):\n    return {}"
    assert is_independent("return Draw(self.sample(self.rng), self.p)", declaration.format(True))
    assert not is_independent(SAMPLE, declaration.format(False))


def test_subclass_inherits_declaration_unless_it_overrides_predict(is_independent):
    assert is_independent("", "def bound(self):\n    return 1", "Hedge")
    assert not is_independent("self.y = super().predict(t, x)\nreturn self.y", base="Hedge")


def test_built_in_learner_without_declaration_is_not_independent():
    assert not has_independent_draws(simlab.Spec.parse(simlab.Learner, "minimax").build())
