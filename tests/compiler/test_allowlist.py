"""Every entry of the allowlist gives Python's result, or raises so that Python replays the game.

By default one signature of each template is tested. SIMLAB_TEST_ALL_SIGNATURES=1 tests them all,
which takes several minutes. Run that after a change to the allowlist, to Numba or to NumPy.
"""

import copy
import itertools
import math
import os
import re
import warnings
import zlib

import numba
import numpy as np
import pytest
from numba import types

from simlab.compiler.allowlist import RULES, Rule
from simlab.compiler.members import CheckLevel
from simlab.compiler.pipeline import get_dispatcher

SAMPLE_COUNT = 300
EDGE_FLOATS = [0.0, -0.0, math.nan, math.inf, -math.inf, 1.0, -1.0, 0.5, 1.5, 2.5, -2.5, 2.0, 0.1]
EDGE_FLOATS += [1e308, -1e308, 5e-324, 710.0, 2.0**53, 2.0**63, -(2.0**63), 1e19]
SMALL_INTEGERS = [0, 1, -1, 2, -2, 3, -3, 4, 7, -8, 63, 64]
HUGE_INTEGERS = [2**53 + 1, -(2**53) - 1, 2**62, 2**63 - 1, -(2**63)]
LENGTHS = [0, 1, 1, 2, 3, 3, 3, 3, 4, 9, 17]
ALLOCATION_PATTERN = re.compile(
    r"zeros|ones|empty|full|eye|range|size=|permutation|random|normal|uniform|exponential"
)
RESULT_READERS = {
    "slice(a, b)": "return np.arange(5)[a:b]",
    "slice(a, b, c)": "values = np.zeros(5)\n values[a:b:c] = 1\n return values",
    "iter(a)": "total = 0.0\n for item in a: total = total / 2 + read(item)\n return total",
    "enumerate(a)": "total = 0.0\n for i, x in enumerate(a): total += i * read(x)\n return total",
    "zip(a, b)": "total = 0.0\n for x, y in zip(a, b): total += x * read(y)\n return total",
}


@numba.njit
def read_first_item(item):
    return np.asarray(item).ravel()[:1].sum()


class OperandSampler:
    """Sampler of operands by allowlist type name, with edge values if `has_edge_cases`."""

    def __init__(self, seed, template, is_strided):
        self.rng, self.is_strided = np.random.default_rng(seed), is_strided
        self.has_edge_cases = False
        self.ordinary_integers = [3] if "choice" in template else [1, 1, 2]
        self.integers = SMALL_INTEGERS + HUGE_INTEGERS * (not ALLOCATION_PATTERN.search(template))
        self.lengths = LENGTHS + [129, 1000, 9001] * bool(re.search("sum|mean|var", template))

    def choose_option(self, options):
        return options[self.rng.integers(len(options))]

    def draw_operand(self, name):
        is_edge = self.has_edge_cases and self.rng.random() < 0.6
        match name:
            case "float":
                return self.choose_option(EDGE_FLOATS) if is_edge else self.rng.random()
            case "int":
                return self.choose_option(self.integers if is_edge else self.ordinary_integers)
            case "bool" | "python_bool":
                return self.choose_option([False, True])
            case "optional":
                return self.choose_option([None, self.draw_operand("float")])
            case "None":
                return None
            case "str":
                return self.choose_option(["", "a", "é"])
            case "rng":
                return np.random.default_rng(self.rng.integers(1000))
            case "slice":
                return self.draw_slice()
            case "range":
                return self.choose_option(SMALL_INTEGERS)
            case "tuple" | "list":
                items = [self.draw_operand("float") for _ in range(3)]
                return self.choose_option([tuple(items), (0.2, 0.5, 0.3)])  # valid as probabilities
            case "typed_list":
                return numba.typed.List(self.draw_operand("tuple"))
            case "typed_dict":
                mapping = numba.typed.Dict.empty(types.int64, types.float64)
                mapping.update(dict(enumerate(self.draw_operand("tuple"))))
                return mapping
        if name.startswith("("):
            return tuple(map(self.draw_operand, name[1:-1].split(",")))
        return self.draw_array(name)

    def draw_slice(self):
        if not self.has_edge_cases:
            return slice(0, 3, 1)
        start, stop = (self.choose_option([None, self.draw_operand("int")]) for _ in range(2))
        return slice(start, stop, self.choose_option([None, 1, -1, 2, -3, 2**53 - 1]))

    def draw_array(self, name):
        item, dimension_count = name.partition("[")[0], name.count(",") + 1
        lengths = self.lengths if dimension_count == 1 else LENGTHS
        shape = [
            self.choose_option(lengths) if self.has_edge_cases else 3
            for _ in range(dimension_count)
        ]
        if item == "float" and (math.prod(shape) > 20 or self.rng.random() < 0.5):
            array = self.rng.random(shape)
            array /= array.sum() or 1  # valid as probabilities
        else:
            items = [self.draw_operand(item) for _ in range(min(math.prod(shape), 50))]
            array = np.resize(np.array(items, item), shape)
        return np.flip(np.flip(array).copy()) if self.is_strided else array


def get_numba_type(name, sampler):
    if name == "optional":
        return types.Optional(types.float64)
    if name.startswith("("):
        return types.Tuple([get_numba_type(item, sampler) for item in name[1:-1].split(",")])
    sampler.has_edge_cases = False
    return numba.typeof(sampler.draw_operand(name))


def is_constant(name):
    return name.startswith(("np.", "'"))


def define_function(template, names):
    """Return the template as a function. Operands that cannot be arguments are built inside it."""
    letters, body = "abcd"[: len(names)], f"return {template}"
    if re.search(r" [-+*/]?= ", template):
        body = f"{template}\n return 0"
    elif template.startswith("range("):
        body = f"total = 0.0\n for i in {template}: total = total / 2 + i\n return total"
    body = RESULT_READERS.get(template, body)
    for letter, name in zip(letters, names, strict=True):
        substitute = {
            "list": "[{0}[0], {0}[1], {0}[2]]",
            "range": "range({0})",
            "python_bool": "bool({0})",
        }.get(name, name if is_constant(name) else "{0}")
        body = re.sub(rf"(?<![\w.']){letter}\b", substitute.format(letter), body)
    parameters = [p for p, name in zip(letters, names, strict=True) if not is_constant(name)]
    namespace = {"np": np, "math": math, "read": read_first_item, "__name__": __name__}
    source = f"def entry_{zlib.crc32(repr((body, names)).encode())}({', '.join(parameters)}):"
    exec(compile(f"{source}\n {body}", __file__, "exec"), namespace)
    return namespace.popitem()[1]


def call_on_copies(function, operands):
    """Return the result and the possibly mutated operand copies, or the raised exception."""
    operands = [copy_operand(operand) for operand in operands]
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*operands), *operands
    except Exception as error:
        return error


def copy_operand(operand):
    if isinstance(operand, np.ndarray) and not operand.flags.c_contiguous:
        return np.flip(np.flip(operand).copy())
    return operand.copy() if hasattr(operand, "copy") else copy.deepcopy(operand)


def convert_to_numpy(operand, name):
    is_scalar = name in ("bool", "int", "float")
    return np.array(operand)[()] if is_scalar else operand


def are_equal(actual, expected, *, is_exact):
    if isinstance(expected, tuple):
        pairs = zip(actual, expected, strict=True)
        return all(are_equal(*pair, is_exact=is_exact) for pair in pairs)
    if isinstance(expected, np.random.Generator):
        return actual.bit_generator.state == expected.bit_generator.state
    if isinstance(expected, slice | str | numba.typed.List | numba.typed.Dict | None):
        return repr(actual) == repr(expected)
    actual, expected = np.asarray(actual), np.asarray(expected)
    # A scalar that is an int on one path and a float on another is compiled as a float.
    is_promoted = not actual.ndim and (actual.dtype, expected.dtype) == (float, int)
    if is_promoted:
        return actual.item() == expected.item()
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    if is_exact or expected.dtype != float:
        return repr(actual.tolist()) == repr(expected.tolist())
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1e-300)
    return np.allclose(actual, expected, rtol=1e-12, atol=1e-13 * scale, equal_nan=True)


def find_disagreement(rule, template, names):
    """Return a description of operands on which compiled code and Python differ, or None."""
    seed = zlib.crc32(repr((template, names)).encode())
    needs_contiguous = re.search("@|diff", rule.templates)  # or Numba warns, or does not compile it
    sampler = OperandSampler(seed, template, is_strided=seed % 3 == 0 and not needs_contiguous)
    function = define_function(template, names)
    names = [name for name in names if not is_constant(name)]
    dispatcher = get_dispatcher(function, checks=CheckLevel.GUARDS, from_python=True)
    compiled = dispatcher.compile(tuple(get_numba_type(name, sampler) for name in names))
    completed_count = 0
    for index in range(SAMPLE_COUNT):
        sampler.has_edge_cases = index >= SAMPLE_COUNT // 10
        operands = [sampler.draw_operand(name) for name in names]
        if isinstance(actual := call_on_copies(compiled, operands), Exception):
            continue
        completed_count += 1
        for variant in (operands, list(map(convert_to_numpy, operands, names, strict=True))):
            expected = call_on_copies(function, variant)
            if isinstance(expected, Exception):
                return f"{template} with {variant} gives {actual}, and Python raises {expected!r}"
            start = int("empty" in template and np.shape(actual[0]) == np.shape(expected[0]))
            if not are_equal(actual[start:], expected[start:], is_exact=rule.is_exact):
                return f"{template} with {variant} gives {actual}, and Python {expected}"
    return None if completed_count >= 10 else f"{template} with {names} nearly always raises"


def list_entries():
    tests_all = os.environ.get("SIMLAB_TEST_ALL_SIGNATURES")
    for rule in RULES:
        signatures = [
            names for options in rule.list_signatures() for names in itertools.product(*options)
        ]
        for index, template in enumerate(rule.list_templates()):
            for names in signatures if tests_all else [signatures[index % len(signatures)]]:
                yield pytest.param(rule, template, names, id=f"{template}: {' '.join(names)}")


@pytest.mark.parametrize(("rule", "template", "names"), list(list_entries()))
def test_entry_agrees_with_python(rule, template, names):
    assert find_disagreement(rule, template, names) is None


@pytest.mark.parametrize(
    ("template", "signature"),
    [
        ("a + b", "bool bool"),
        ("a * b", "int int"),
        ("round(a, b)", "float int"),
        ("a.sum()", "float[]"),
    ],
)
def test_comparison_detects_an_operation_that_differs(template, signature, monkeypatch):
    rule = Rule(template, signature)
    monkeypatch.setattr("simlab.compiler.verification.find_rule", lambda *_: rule)
    monkeypatch.setattr("simlab.compiler.pipeline.get_compiler_digest", lambda: "control")
    assert "and Python" in find_disagreement(rule, template, signature.split())
