"""The operations that a user's compiled code may contain, by the types of their operands.

tests/compiler/test_allowlist.py compiles the entries of `RULES` and compares each with Python. For
any operands, an entry gives Python's result or raises, and the game is then replayed in Python.

A template is source code whose operands are `a`, `b`, `c` and `d`. A signature gives a type for
each operand, with `|` between alternatives. `float[]` is a vector and `float[,]` a matrix.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from simlab.compiler import guards, replacements

_TYPE_ALIASES = {
    "number": "int|float",
    "scalar": "bool|int|float",
    "floats": "float[]|float[,]",
    "numbers": "float[]|float[,]|int[]",
    "bools": "bool[]|bool[,]",
    "vector": "float[]|int[]|bool[]",
    "matrix": "float[,]|int[,]|bool[,]",
    "array": "float[]|int[]|bool[]|float[,]|int[,]|bool[,]|float[,,]",
    "shape": "int|(int,int)",
    "dtype": "np.float64|np.int64|np.bool",
    "iterable": "range|vector|float[,]|tuple",
}


@dataclass(frozen=True)
class Rule:
    """A group of operations that agree with Python under the same conditions.

    Attributes
    ----------
    templates, signatures
        Lists with `;` between their items. Each template is allowed with each signature.
    precondition, postcondition
        Functions of `guards`, which are tested before and after the operation.
    replacement
        A function of `replacements`, which is called instead of Numba's implementation.
    is_exact
        If False, the last digits and the sign of a zero may differ, as they do between two builds
        of NumPy.
    """

    templates: str
    signatures: str
    precondition: Callable[..., bool] | None = None
    postcondition: Callable[..., bool] | None = None
    replacement: Callable[..., Any] | None = None
    is_exact: bool = True

    def list_templates(self) -> list[str]:
        """Return the templates as a list."""
        return [template.strip() for template in self.templates.split(";")]

    def list_signatures(self) -> list[list[list[str]]]:
        """Return the type names that each signature allows for each operand."""
        return [list(map(_expand_aliases, text.split())) for text in self.signatures.split(";")]


def _expand_aliases(text: str) -> list[str]:
    names = text.split("|")
    groups = (_expand_aliases(_TYPE_ALIASES[n]) if n in _TYPE_ALIASES else [n] for n in names)
    return [name for group in groups for name in group]


def _format_templates(template: str, names: str) -> str:
    return ";".join(template.replace("_", name) for name in names.split())


def _format_reductions(names: str) -> str:
    return _format_templates("a._(); np._(a)", names)


_COMPARISONS = _format_templates("a _ b", "< <= > >= == !=")
_INTEGER_PAIRS = "int int|bool; bool int"
_FLOAT_PAIRS = "float scalar; int|bool float"
_ARRAY_PAIRS = "numbers number|numbers; number numbers"
_SEARCHSORTED = "np.searchsorted(a, b, side=c)"
_MATH_FUNCTIONS = "exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh"

# `bool + bool` and `-bool` are absent: NumPy's booleans and Python's give different results.
# `round(a, b)` is absent for the same reason. A `python_bool` is never a NumPy boolean.
_SCALAR_RULES = (
    Rule("a + b", _INTEGER_PAIRS, guards.sum_fits_int64),
    Rule("a - b", f"{_INTEGER_PAIRS}; python_bool python_bool", guards.difference_fits_int64),
    Rule("a * b", _INTEGER_PAIRS, guards.product_fits_int64),
    Rule("a + b; a - b; a * b", _FLOAT_PAIRS),
    Rule("a / b", _FLOAT_PAIRS, guards.divisor_is_nonzero),
    Rule("a / b", _INTEGER_PAIRS, guards.divisor_is_nonzero_and_values_are_below_2_to_53),
    Rule("a // b; a % b; divmod(a, b)", "int int", guards.quotient_fits_int64),
    Rule(
        "a // b; a % b",
        "float number; int float",
        guards.divisor_is_nonzero_and_values_are_below_2_to_53,
    ),
    Rule("a ** b; pow(a, b)", "int int", guards.power_fits_int64),
    Rule(
        "a ** b; pow(a, b); math.pow(a, b)",
        "float number; int float",
        postcondition=guards.result_is_finite,
        replacement=replacements.raise_to_power,
        is_exact=False,
    ),
    Rule("a << b", "int int", guards.left_shift_fits_int64),
    Rule("a >> b", "int int", guards.shift_count_is_in_range),
    Rule("a & b; a | b; a ^ b", "int int; bool bool"),
    Rule("-a; abs(a); np.absolute(a)", "int", guards.negation_fits_int64),
    Rule("-a; +a; abs(a); math.fabs(a)", "float"),
    Rule("not a; bool(a); float(a)", "scalar"),
    Rule("not a", "optional"),
    Rule("a is b; a is not b", "optional|scalar|None None"),
    Rule(_COMPARISONS, "float float|bool; int int|bool; bool scalar"),
    Rule(_COMPARISONS, "int float", guards.value_is_below_2_to_53),
    Rule(_COMPARISONS, "float int", guards.second_value_is_below_2_to_53),
    Rule("a == b; a != b", "str str"),
    Rule("int(a)", "int|bool"),
    Rule("np.float64(a)", "number"),
    Rule(
        "int(a); round(a); math.floor(a); math.ceil(a); math.trunc(a)",
        "float",
        guards.value_is_below_2_to_53,
    ),
    Rule("min(a, b)", "number number", replacement=replacements.select_min),
    Rule("max(a, b)", "number number", replacement=replacements.select_max),
    Rule("min(a, b, c)", "number number number", replacement=replacements.select_min_of_three),
    Rule("max(a, b, c)", "number number number", replacement=replacements.select_max_of_three),
    Rule("math.sqrt(a)", "number", postcondition=guards.result_is_finite),
    Rule(
        _format_templates("math._(a)", f"{_MATH_FUNCTIONS} asin acos atan erf erfc"),
        "number",
        postcondition=guards.result_is_finite,
        is_exact=False,
    ),
    Rule("math.atan2(a, b)", "float float", is_exact=False),
    Rule("math.hypot(a, b)", "float float", postcondition=guards.result_is_finite, is_exact=False),
    Rule("math.copysign(a, b)", "number float"),
    Rule("math.isnan(a); math.isinf(a); math.isfinite(a)", "number"),
)

# Numba fuses these into one loop, and checks their shapes. A rule with a guard cannot be fused.
_ELEMENTWISE_RULES = (
    Rule("a + b; a - b; a * b; a / b", _ARRAY_PAIRS),
    Rule("a + b; a - b; a * b", "bool[] number|float[]; number|float[] bool[]; float[] bool"),
    Rule(_COMPARISONS, _ARRAY_PAIRS),
    Rule("a ** b", "floats int; float float[]|int[]; float[] float[]|int[]", is_exact=False),
    Rule("a ** b", "floats float", replacement=replacements.raise_array_to_power, is_exact=False),
    Rule("a & b; a | b; a ^ b", "bool[] bool[]"),
    Rule("~a", "bools"),
    Rule("-a; abs(a)", "numbers"),
    Rule("np.absolute(a); np.square(a)", "float|numbers"),
    Rule("np.sqrt(a)", "number|numbers"),
    Rule("np.sign(a)", "number|numbers", is_exact=False),
    Rule(_format_templates("np._(a)", "floor ceil rint isnan isinf isfinite"), "float|floats"),
    Rule(
        _format_templates("np._(a)", f"{_MATH_FUNCTIONS} arctan"), "number|numbers", is_exact=False
    ),
    Rule("np.minimum(a, b); np.maximum(a, b)", f"number number; {_ARRAY_PAIRS}", is_exact=False),
    Rule("np.logaddexp(a, b)", "float|float[] float|float[]", is_exact=False),
    Rule(
        "np.clip(a, b, c)",
        "number number number; floats number number",
        replacement=replacements.clip_values,
        is_exact=False,
    ),
    Rule("np.where(a, b, c)", "bool[] number|float[] number|float[]"),
    Rule("a += b; a -= b; a *= b; a /= b", "floats scalar"),
    Rule("a += b; a -= b; a *= b", "int[] int"),
    Rule(
        "a += b; a -= b; a *= b; a /= b",
        "float[] vector; float[,] floats",
        guards.shape_is_broadcastable,
    ),
    Rule("a += b; a -= b", "int[] int[]|bool[]", guards.shape_is_broadcastable),
)

_REDUCTION_RULES = (
    Rule(_format_reductions("sum"), "float[]", replacement=replacements.sum_vector),
    Rule(
        _format_reductions("sum"), "float[,]", replacement=replacements.sum_matrix, is_exact=False
    ),
    Rule(_format_reductions("sum"), "int[]|bools"),
    Rule(
        "a.sum(axis=b); np.sum(a, axis=b)",
        "float[,] int",
        guards.axis_is_in_range,
        replacement=replacements.sum_along_axis,
        is_exact=False,
    ),
    Rule(_format_reductions("mean"), "vector", replacement=replacements.compute_mean),
    Rule(_format_reductions("var"), "float[]", replacement=replacements.compute_variance),
    Rule(_format_reductions("std"), "float[]", replacement=replacements.compute_standard_deviation),
    Rule(_format_reductions("min max"), "numbers", guards.array_is_not_empty, is_exact=False),
    Rule(_format_reductions("argmin argmax"), "vector", guards.array_is_not_empty),
    Rule(_format_reductions("any all"), "bools"),
    Rule(_format_reductions("prod cumsum"), "float[]", is_exact=False),
    Rule("sum(a)", "float[]|bool[]"),
    Rule("min(a)", "float[]|int[]", guards.array_is_not_empty, replacement=replacements.find_min),
    Rule("max(a)", "float[]|int[]", guards.array_is_not_empty, replacement=replacements.find_max),
    Rule("np.sort(a)", "float[]", is_exact=False),
    Rule("np.median(a)", "float[]", guards.array_is_finite, is_exact=False),
    Rule("np.argsort(a); a.argsort()", "float[]", postcondition=guards.array_has_no_ties),
    Rule("np.argsort(a, kind=b)", "float[] 'mergesort'"),
    Rule("np.searchsorted(a, b)", "float[] float", replacement=replacements.search_from_left),
    Rule(_SEARCHSORTED, "float[] float 'left'", replacement=replacements.search_from_left),
    Rule(_SEARCHSORTED, "float[] float 'right'", replacement=replacements.search_from_right),
    Rule(
        "a @ b; np.dot(a, b); a.dot(b)",
        "floats floats",
        guards.inner_dimensions_are_equal,
        is_exact=False,
    ),
    Rule("np.outer(a, b)", "float[] float[]"),
    Rule("np.linalg.norm(a)", "float[]", replacement=replacements.compute_norm, is_exact=False),
    Rule("np.linalg.solve(a, b)", "float[,] float[]", guards.system_is_square, is_exact=False),
    Rule(
        "np.linalg.inv(a)",
        "float[,]",
        guards.matrix_is_square,
        replacement=replacements.invert_matrix,
        is_exact=False,
    ),
)

_MATRIX_SLICES = "slice|(int,slice)|(slice,int)|(slice,slice)"

_CONTAINER_RULES = (
    Rule("a.shape; a.size; a.ndim; len(a); a.copy()", "array"),
    Rule("a.T", "float[,]"),
    Rule("a.astype(b)", "int[]|bool[] np.float64"),
    Rule("len(a)", "tuple|typed_list|typed_dict"),
    Rule("a[b]", f"vector int|slice; matrix int|(int,int)|{_MATRIX_SLICES}"),
    Rule("a[b]", "float[,,] int|(int,int)|(int,int,int); typed_list|typed_dict int"),
    Rule("a[b]", "tuple int", guards.index_is_in_range),
    Rule("a.item(b)", "vector int", guards.index_is_in_range),
    Rule("a[b]", "vector|float[,] int[]", guards.indices_are_in_range),
    Rule("a[b]", "vector|float[,] bool[]", guards.lengths_are_equal),
    Rule("a[b] = c", "float[] int|slice scalar; int[] int|slice int|bool; bool[] int|slice bool"),
    Rule("a[b] = c", "float[,] (int,int) scalar; float[,] slice|(slice,slice) number"),
    Rule("a[b] = c", "int[,] (int,int) int|bool; bool[,] (int,int) bool"),
    Rule("a[b] = c", "float[,,] (int,int,int) number; typed_list|typed_dict int float"),
    Rule(
        "a[b] = c", "int[] int float; int[,] (int,int) float", guards.stored_value_is_below_2_to_53
    ),
    Rule("a[b] = c", "float[] slice vector; int[] slice int[]; float[,] slice float[,]"),
    Rule(
        "a[b] = c",
        "float[,] int number|float[]; float[,,] int float[,]",
        guards.index_is_in_range,
    ),
    Rule("a[b] = c", "float[,] (int,slice) number|float[]", guards.row_index_is_in_range),
    Rule("a[b] = c", "float[,] (slice,int) number|float[]", guards.column_index_is_in_range),
    Rule("a[b] = c", "float[] bool[] number", guards.lengths_are_equal),
    Rule("a.fill(b)", "floats number"),
    Rule("a.append(b)", "list|typed_list float"),
    Rule("b in a", "typed_dict int"),
    Rule("np.array(a)", "list|tuple"),
    Rule("np.array(a, b); np.array(a, dtype=b)", "list|tuple np.float64"),
    Rule("slice(a, b)", "int|None int|None"),
    Rule("slice(a, b, c)", "int|None int|None int", guards.step_is_nonzero_and_below_2_to_53),
    Rule(_format_templates("np._(a)", "zeros ones empty"), "shape"),
    Rule(_format_templates("np._(a, b); np._(a, dtype=b)", "zeros ones empty"), "shape dtype"),
    Rule(_format_templates("np._(a)", "zeros_like ones_like empty_like copy"), "numbers"),
    Rule("np.full(a, b)", "shape scalar"),
    Rule("np.eye(a); np.arange(a)", "int", guards.value_is_below_2_to_53),
    Rule("np.arange(a, b)", "int int", guards.both_values_are_below_2_to_53),
    Rule("np.append(a, b)", "float[] float|float[]"),
    Rule("np.concatenate(a)", "(float[],float[])"),
    Rule("np.diff(a)", "float[]"),
    Rule("np.roll(a, b)", "float[] int", guards.second_value_is_below_2_to_53),
    Rule("iter(a); enumerate(a)", "iterable"),
    Rule("zip(a, b)", "range|float[]|int[] iterable"),
    Rule("range(a)", "int"),
    Rule("range(a, b)", "int int", guards.both_values_are_below_2_to_53),
    Rule("range(a, b, c)", "int int int", guards.all_values_are_below_2_to_53),
)

_RANDOM_RULES = (
    Rule(_format_templates("a._()", "random uniform normal standard_normal exponential"), "rng"),
    Rule(_format_templates("a._(b); a._(size=b)", "random standard_normal"), "rng int"),
    Rule("a.normal(size=b); a.uniform(size=b); a.permutation(b)", "rng int"),
    Rule("a.integers(b); a.choice(b)", "rng int", guards.parameter_is_positive),
    Rule("a.integers(b, c)", "rng int int", guards.range_fits_int64_and_is_not_empty),
    Rule("a.uniform(b, c)", "rng number number", guards.interval_is_finite_and_not_empty),
    Rule(
        "a.uniform(b, c, d); a.uniform(b, c, size=d)",
        "rng number number int",
        guards.interval_is_finite_and_not_empty,
    ),
    Rule("a.normal(b, c); a.laplace(b, c)", "rng number number", guards.scale_is_not_negative),
    Rule(
        "a.normal(b, c, d); a.normal(b, c, size=d)",
        "rng number number int",
        guards.scale_is_not_negative,
    ),
    Rule("a.exponential(b)", "rng number", guards.parameter_is_positive),
    Rule(
        "a.exponential(b, c); a.exponential(b, size=c)",
        "rng number int",
        guards.parameter_is_positive,
    ),
    Rule(
        "a.beta(b, c); a.gamma(b, c)",
        "rng number number",
        guards.parameters_are_positive,
        is_exact=False,
    ),
    Rule("a.choice(b)", "rng float[]|int[]|tuple|list", guards.options_are_not_empty),
    Rule(
        "a.choice(b, p=c)",
        "rng int|float[]|int[]|tuple|list float[]|list",
        guards.probabilities_sum_to_one,
    ),
)

RULES = _SCALAR_RULES + _ELEMENTWISE_RULES + _REDUCTION_RULES + _CONTAINER_RULES + _RANDOM_RULES


def find_rule(template: str, operand_types: Sequence[Sequence[str]]) -> Rule | None:
    """Return the rule that allows an operation, or None.

    Parameters
    ----------
    template
        The operation, such as `"a + b"`.
    operand_types
        For each operand, all the type names that describe it.
    """
    for signature, rule in _index_rules().get(template, ()):
        pairs = zip(signature, operand_types, strict=True)
        if all(not set(allowed).isdisjoint(names) for allowed, names in pairs):
            return rule
    return None


@cache
def _index_rules() -> dict[str, list[tuple[list[list[str]], Rule]]]:
    index: dict[str, list[tuple[list[list[str]], Rule]]] = {}
    for rule in RULES:
        entries = [(signature, rule) for signature in rule.list_signatures()]
        for template in rule.list_templates():
            index.setdefault(template, []).extend(entries)
    return index
