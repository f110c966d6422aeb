"""A conservative proof, from a learner's code, that its draws affect only the values it returns.

Replicates cannot prove that: a learner may change its state after a draw that none of them made.
"""

import ast
import inspect
import random
import re
import sys
import textwrap
from functools import cached_property, lru_cache
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from simlab.plugins.method_reads import BytecodeOperation, iterate_methods, list_operations
from simlab.plugins.overrides import get_definition_depth, is_built_in

_RANDOM_NAME = re.compile(r"rng|random|seed|^(sublearner|part|predict|play|__dict__|locals)$")
"""The names through which code may obtain a random value."""
_GENERATOR_TYPES = np.random.Generator, np.random.RandomState, random.Random
_RANDOM_MODULES = "random.", "secrets.", "numpy.random."
_IGNORED_METHODS = "play", "__annotate_func__", "__getstate__", "__setattr__"
"""A game that calls `play` records no means. Python and `simlab.compiled` generate the others."""
_PURE_CALLS = {*dir(np.random.Generator)} - {"shuffle", "spawn"} | {
    *("Draw", "float", "float64", "int", "bool", "len", "min", "max", "abs", "round", "sum"),
    *("argmax", "argmin", "clip", "cumsum", "item", "label_at", "searchsorted", "where"),
}


def has_independent_draws(learner: Any) -> bool:
    """Return True if no draw of `learner` affects its state or the mean of a `Draw`.

    Parameters
    ----------
    learner : Learner
        A learner that has played a game.

    Returns
    -------
    bool
        The result of its `declares_independent_draws`, if the code of a user's subclass preserves
        that. Without a declaration, whether its code proves the property.

    Examples
    --------
    >>> from simlab.toolkit import has_independent_draws
    >>> has_independent_draws(simlab.Spec.parse(simlab.Learner, "hedge").build())
    True
    """
    declaration = learner.declares_independent_draws()
    plugin: Any = type(learner)
    return declaration is not False and _is_code_independent(plugin, bool(declaration))


@lru_cache
def _is_code_independent(plugin: type[Any], is_declared: bool) -> bool:
    depth, classes = get_definition_depth(plugin, "declares_independent_draws"), plugin.__mro__
    if is_declared and not is_built_in(classes[depth]):
        classes = classes[:depth]
    if not is_declared and any(cls.__module__.startswith("simlab.learners") for cls in classes):
        return False
    user_classes = tuple(cls for cls in classes if not is_built_in(cls))
    predict = inspect.unwrap(plugin.predict).__code__
    if uses_own_generator(user_classes):
        return False
    return all(
        not is_declared and _is_predict_independent(code)
        if code is predict
        else not _may_draw(code)
        for name, code in iterate_methods(user_classes)
        if name not in _IGNORED_METHODS
    )


@lru_cache
def uses_own_generator(classes: tuple[type, ...]) -> bool:
    """Return True if `classes` may draw other than through an instance's `rng`.

    It follows class attributes and the variables of functions, into the modules of those classes
    and into other code outside the standard library and the installed packages.
    """
    pending: list[Any] = list(classes)
    modules, visited = {cls.__module__ for cls in classes}, dict[int, Any]()
    while pending:
        if id(value := pending.pop()) in visited:
            continue
        visited[id(value)] = value
        if isinstance(value, ModuleType):
            module = value.__name__
        else:
            module = str(getattr(value, "__module__", ""))
        if isinstance(getattr(value, "__self__", value), _GENERATOR_TYPES):
            return True
        if f"{module}.".startswith(_RANDOM_MODULES):
            return True
        if isinstance(value, staticmethod | classmethod):
            pending.append(value.__func__)
        elif isinstance(value, property | cached_property):
            pending.append(value.fget if isinstance(value, property) else value.func)
        elif hasattr(value, "__wrapped__"):
            pending.append(value.__wrapped__)
        elif module not in modules and _is_library(module):
            continue
        elif isinstance(value, FunctionType):
            operations = list_operations(value.__code__)
            names = {name for _, name in operations if isinstance(name, str)}
            if any(_is_global_draw(*pair) for pair in pairwise(operations)):
                return True
            variables = {**value.__globals__, **inspect.getclosurevars(value).nonlocals}
            pending += [variables[name] for name in names & variables.keys()]
        elif isinstance(value, type):
            pending += [*value.__bases__, *vars(value).values()]
        elif hasattr(value, "__dict__"):
            pending += [type(value), *vars(value).values()]
    return False


def _is_library(module: str) -> bool:
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    package = module.partition(".")[0]
    return package in ("simlab", *sys.stdlib_module_names) or "site-packages" in path


def _is_global_draw(first: BytecodeOperation, second: BytecodeOperation) -> bool:
    """Return True for `np.random`, an import of `random`, and a SciPy distribution's `rvs`."""
    is_attribute = first[0] == "LOAD_GLOBAL" and second == ("LOAD_ATTR", "random")
    is_import = second[0] == "IMPORT_NAME" and "random" in second[1]
    return is_attribute or is_import or second == ("LOAD_ATTR", "rvs")


def _may_draw(code: CodeType) -> bool:
    """Return True if the method `code` uses a `_RANDOM_NAME`, or passes `self` to other code."""
    operations, instance = list_operations(code), ("VARIABLE", *code.co_varnames[:1])
    return any(
        (opcode != "LOAD_CONST" and isinstance(argument, str) and _RANDOM_NAME.search(argument))
        or ((opcode, argument) == instance and "ATTR" not in operations[index + 1][0])
        for index, (opcode, argument) in enumerate(operations)
    )


def _is_predict_independent(code: CodeType) -> bool:
    try:
        function = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
    except OSError, SyntaxError:
        return False
    if not isinstance(function, ast.FunctionDef) or function.decorator_list:
        return False
    # The file may have been edited since its import.
    if not {*code.co_names} <= {*re.findall(r"\w+", ast.unparse(function))}:
        return False
    analysis, count = _TaintAnalysis(code.co_varnames[0]), -1
    while count < len(analysis.tainted_names):
        count = len(analysis.tainted_names)
        if not all(map(analysis.accepts, function.body)):
            return False
    return True


class _TaintAnalysis:
    """A checker of statements whose random values reach only locals and the value of a `Draw`."""

    def __init__(self, instance_name: str) -> None:
        self.tainted_names: set[str] = set()
        self._instance_name = instance_name

    def accepts(self, statement: ast.stmt, is_conditional: bool = False) -> bool:
        """Check `statement`. If `is_conditional`, a random value decides whether it runs."""
        if not (is_conditional or self._is_tainted(statement)):
            return True
        match statement:
            case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target, _, value):
                names = target.elts if isinstance(target, ast.Tuple) else [target]
                self.tainted_names |= {name.id for name in names if isinstance(name, ast.Name)}
                return all(isinstance(name, ast.Name) for name in names) and self._is_pure(value)
            case ast.If(test, body, orelse):
                is_conditional |= self._is_tainted(test)
                is_accepted = all(self.accepts(inner, is_conditional) for inner in body + orelse)
                return is_accepted and (not is_conditional or self._is_pure(test))
            case ast.Return(ast.Call(ast.Name("Draw") | ast.Attribute(attr="Draw")) as call):
                means = [*call.args[1:], *(k.value for k in call.keywords if k.arg == "mean")]
                is_mean_fixed = len(means) == 1 and not self._is_tainted(means[0])
                values = [*call.args[:1], *(k.value for k in call.keywords if k.arg != "mean")]
                return is_mean_fixed and not is_conditional and all(map(self._is_pure, values))
        return False

    def _is_tainted(self, node: ast.AST) -> bool:
        match node:
            case ast.Attribute(ast.Call(ast.Name("super")), "predict"):
                return False  # `_may_draw` checks the parent's method.
            case ast.Attribute(ast.Name(self._instance_name), name):
                return bool(_RANDOM_NAME.search(name))
            case ast.Name(name) | ast.Attribute(attr=name) if _RANDOM_NAME.search(name):
                return True
            case ast.Name(name):
                return name in self.tainted_names or name == self._instance_name
            case ast.Global() | ast.Nonlocal():
                return True
        return any(map(self._is_tainted, ast.iter_child_nodes(node)))

    def _is_pure(self, expression: ast.expr | None) -> bool:
        """Return True if evaluating `expression` changes nothing except a generator's state."""
        for node in ast.walk(expression) if expression else ():
            match node:
                case ast.NamedExpr() | ast.keyword("out"):
                    return False
                case ast.Call(ast.Attribute(ast.Name(self._instance_name))):
                    return False
                case ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if name in _PURE_CALLS:
                    pass
                case ast.Call():
                    return False
        return True
