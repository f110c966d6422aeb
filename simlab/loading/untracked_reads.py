"""Finding, in a plugin's source, the reads that raise no `open` audit event."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from simlab.loading.import_graph import ImportGraph, list_nodes

# These libraries read files only through Python's `open`, except for `_NATIVE_ACCESS`.
_ALLOWED_LIBRARY = re.compile(
    r"""numpy|scipy|numba|mpmath|sympy|river|sklearn|simlab|simpy|pydantic|yaml|sortedcontainers
    |typing_extensions|__future__|abc|annotationlib|array|base64|bisect|bz2|calendar|cmath|codecs
    |collections|configparser|contextlib|copy|csv|dataclasses|datetime|decimal|enum|fractions
    |functools|gc|graphlib|gzip|hashlib|heapq|io|itertools|json|logging|lzma|math|numbers|operator
    |os|pathlib|pprint|queue|random|re|statistics|string|struct|sys|textwrap|threading|time|tomllib
    |traceback|types|typing|warnings|weakref|zipfile|zlib""",
    re.VERBOSE,
)
# The patterns below match dotted names, with import aliases expanded.
_NATIVE_ACCESS = re.compile(
    r"""(^|\.)os(?!\.(path(\.(join|dirname|basename|split|splitext|normpath|sep))?
        |sep|fspath|PathLike|getpid|_exit)$)(\.|$)
    |(^|\.)sys(?!\.(path|stdout|stderr|float_info|maxsize|version_info|exit|[gs]etrecursionlimit)\b)
        (\.|$)
    |\b(ctypeslib|f2py|DataSource|mmread|mminfo|ExternalFunction|ProcessPoolExecutor)\b
    |^(scipy|river|sklearn)\.datasets\b
    |^simlab\.(load|run|play|measure|learner|load_learner|tables|api)\b
    |^(exec|eval)$""",
    re.VERBOSE,
)
_DYNAMIC_IMPORT = re.compile(r"^(importlib|runpy|pkgutil)\b|\b(__import__|sys\.modules)\b")
_ENVIRONMENT_ACCESS = re.compile(
    r"\b(environb?|getenvb?|expanduser|expandvars|getcwd|Path\.(home|cwd)|sys\.argv|numba\.config)\b"
)
_FILE_STATUS = re.compile(
    r"\.(l?exists|is_?(file|dir)|is_symlink|islink|l?stat|getsize|get[acm]time|samefile)$"
    r"|\bos\.access$"
)
_PATH_LOOKUP = re.compile(r"\.(iterdir|r?glob|walk|resolve|absolute|readlink)$")
_MODULE_LOCATION = re.compile(
    r"[\w.]+\(__file__\)(\.parent)*\.(resolve|absolute)\(\)"
    r"|[\w.]*(abs|real)path\((__file__|[\w.]*dirname\(__file__\))\)"
)
# NumPy's text readers test whether the file exists first, so a missing file raises no event.
_TEXT_READER = re.compile(r"\b(loadtxt|genfromtxt|fromregex)$")
_MISSING_FILE_HANDLER = re.compile(r"^$|\b((Base)?Exception|(OS|IO|FileNotFound)Error)\b")
_DATA_FILE = re.compile(
    r"[\w*][\w.*?/-]*\.(?:[ct]sv|txt|dat|(?:nd)?jsonl?|parquet|arrow|feather|ipc|avro|orc|ods|db"
    r"|xls[xmb]?|sqlite3?|duckdb|h5|hdf5|nc|np[yz]|mat|mtx|pkl|pickle|pt|onnx|gz|zip)\b(?!\.\w)"
)
_DERIVED_PATH = re.compile(r"self\.\w+\.(parents?|with_(name|stem|suffix))\b")


class UntrackedRead(NamedTuple):
    """A source construct that can read an input without an audit event."""

    description: str
    is_declarable: bool
    """Whether a `Path` parameter can declare the input."""
    name: str = ""
    """The dotted name in the source."""


def is_allowed_library(module_name: str) -> bool:
    """Return True if `module_name` is known to read files only through Python's `open`."""
    return bool(_ALLOWED_LIBRARY.fullmatch(module_name.partition(".")[0]))


def reads_environment(names: Iterable[str]) -> bool:
    """Return True if one of the identifiers or dotted `names` gives access to the environment."""
    return any(map(_ENVIRONMENT_ACCESS.search, names))


def find_untracked_reads(graph: ImportGraph) -> list[UntrackedRead]:
    """Return the untracked reads in the source of the modules in `graph`."""
    nodes = {module: list_nodes(module.file) for module in sorted(graph)}
    uses_paths = any(imports.libraries.keys() & {"os", "pathlib"} for imports in graph.values())
    catches_missing = any(_catches_missing_file(node) for part in nodes.values() for node in part)
    reads = []
    for module in nodes:
        matches = [
            (line, f"imports {name}", not _DYNAMIC_IMPORT.search(name), name)
            for name, line in graph[module].libraries.items()
            if not is_allowed_library(name)
        ]
        for line, name in _list_dotted_names(nodes[module]):
            may_be_path = uses_paths and not re.match(r"(numpy|scipy)\.|self\.\w+$", name)
            if reads_environment([name]):
                matches.append((line, f"reads the environment with {name}", False, name))
            elif (may_be_path and _FILE_STATUS.search(name)) or (
                catches_missing and _TEXT_READER.search(name)
            ):
                matches.append((line, f"tests whether a file exists with {name}", False, name))
            elif _DYNAMIC_IMPORT.search(name):
                matches.append((line, f"imports a module with {name}", False, name))
            elif (may_be_path and _PATH_LOOKUP.search(name)) or (
                _NATIVE_ACCESS.search(name) and not name.startswith("self.")
            ):
                matches.append((line, f"uses {name}", True, name))
        reads += [
            UntrackedRead(f"{module.file.name}, line {line}, {action}", is_declarable, name)
            for line, action, is_declarable, name in sorted(matches)
        ]
    return reads


def find_data_file_names(graph: ImportGraph, strings: Iterable[str]) -> set[str]:
    """Return the paths of data files in `strings` and in the string literals of `graph`.

    A part of a path that is computed at run time becomes the wildcard `*`.
    """
    strings = list(strings)
    for module in graph:
        ignored: set[ast.AST] = set()  # docstrings, and the defaults of parameters
        for node in list_nodes(module.file):
            if isinstance(node, ast.Expr):
                ignored.add(node.value)
            elif isinstance(node, ast.ClassDef):
                fields = (field for field in node.body if isinstance(field, ast.AnnAssign))
                public = (f for f in fields if not re.match(r"_|.*ClassVar", ast.unparse(f)))
                ignored.update(part for field in public for part in ast.walk(field))
            elif isinstance(node, ast.JoinedStr) and node not in ignored:
                strings.append("".join(map(_convert_to_pattern, node.values)))
                ignored.update(node.values)
            elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
                operands = [side for side in (node.left, node.right) if side not in ignored]
                strings.append("".join(map(_convert_to_pattern, operands)))
                ignored.update(operand for operand in operands if isinstance(operand, ast.Constant))
            elif isinstance(node, ast.Constant) and node not in ignored:
                strings.append(_convert_to_pattern(node))
    return {name for text in strings for name in _DATA_FILE.findall(text.replace("\\", "/"))}


def find_derived_paths(graph: ImportGraph) -> set[str]:
    """Return the expressions, such as `self.table.parent`, that lead outside a `Path` attribute."""
    names = (name for module in graph for _, name in _list_dotted_names(list_nodes(module.file)))
    return {match[0] for match in map(_DERIVED_PATH.match, names) if match}


def _convert_to_pattern(node: ast.expr) -> str:
    """Return the text of `node`, with `*` for each format field and non-literal expression."""
    return re.sub(r"\{\w*\}|%[sd]", "*", str(node.value)) if isinstance(node, ast.Constant) else "*"


def _catches_missing_file(node: ast.AST) -> bool:
    if isinstance(node, ast.ExceptHandler):
        return bool(_MISSING_FILE_HANDLER.search(ast.unparse(node.type) if node.type else ""))
    return isinstance(node, ast.Call) and ast.unparse(node.func).endswith("suppress")


def _list_dotted_names(nodes: list[ast.AST]) -> Iterator[tuple[int, str]]:
    """Yield each dotted name in `nodes` and its line number, with aliases expanded."""
    aliases: dict[str, set[str]] = defaultdict(set)
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                aliases[alias.asname or ""].add(alias.name)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                name = f"{node.module or ''}.{alias.name}"
                aliases[alias.asname or alias.name].add(name)
                if not re.search(r"\.(abs|real)path$", name):  # These are checked at each call.
                    yield node.lineno, name
    visited: set[ast.AST] = set()
    for node in nodes:  # A parent precedes its children.
        if isinstance(node, ast.Call) and _MODULE_LOCATION.fullmatch(ast.unparse(node)):
            visited.update(ast.walk(node))
        match node:
            case ast.Call(ast.Name("getattr"), [head, ast.Constant(str(attribute)), *_]):
                attributes = f".{attribute}"
            case ast.Name() | ast.Attribute() if node not in visited:
                head, attributes = node, ""
            case _:
                continue
        while isinstance(head, ast.Attribute):
            attributes = f".{head.attr}{attributes}"
            head = head.value
            visited.update([head] if isinstance(head, ast.Name | ast.Attribute) else [])
        names = aliases.get(head.id, {head.id}) if isinstance(head, ast.Name) else {"(...)"}
        yield from ((head.lineno, name + attributes) for name in names)
