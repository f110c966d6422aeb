"""Parsing YAML into built-in values with line numbers.

PyYAML only supplies the parser events. Its own loader follows YAML 1.1: it reads `1e-3` as a string
and `no` as false, keeps the last of two duplicate keys, and expands aliases without limit.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from simlab.core import limits
from simlab.core.errors import InputError, KeyPath

_DIGITS_PATTERN = r"\d+(?:_\d+)*"
_NUMBER_PATTERN = re.compile(
    rf"[-+]?(?!0\d)(?P<body>{_DIGITS_PATTERN}(?:\.(?:{_DIGITS_PATTERN})?)?|\.{_DIGITS_PATTERN})(?P<power>[eE][-+]?\d+)?",
    re.ASCII,
)
_SCALAR_KEYWORDS = {
    **dict.fromkeys(("", "~", "null"), None),
    **{"true": True, "false": False},
    **{word: float(word.replace(".", "")) for word in (".nan", ".inf", "+.inf", "-.inf")},
}
_STANDARD_TAG_PREFIX = "tag:yaml.org,2002:"
_ALLOWED_TAGS = {"str", "int", "float", "bool", "null", "seq", "map", "merge"}


@dataclass
class YamlNode:
    """A YAML value with its line number, and its size and height after alias expansion."""

    data: Any
    line: int
    text: str | None = None
    """The source text of a scalar."""
    children: dict[Any, YamlNode] = field(default_factory=dict)
    size: int = 1
    height: int = 0
    is_aliased: bool = False

    def find_line(self, path: KeyPath) -> int | None:
        """Return the line number of the deepest key of `path` that exists, or None."""
        node, line = self, None
        for step in path:
            if step not in node.children:
                break
            node = node.children[step]
            line = node.line
        return line

    def has_used_anchor(self) -> bool:
        return self.is_aliased or any(child.has_used_anchor() for child in self.children.values())


def parse_yaml(text: str, source_name: str) -> YamlNode:
    """Parse `text` as one YAML document. Error messages start with `source_name`."""
    try:
        events = yaml.parse(text, Loader=yaml.SafeLoader)
        return _DocumentBuilder(events, source_name).build_document()
    except yaml.MarkedYAMLError as error:
        raise InputError(_format_syntax_error(error, text, source_name)) from None
    except yaml.YAMLError:
        raise InputError(f"{source_name} is not text. Save the file as plain text.") from None


def _format_syntax_error(error: yaml.MarkedYAMLError, text: str, source_name: str) -> str:
    mark = error.problem_mark
    assert mark
    line = "".join(text.splitlines()[mark.line : mark.line + 1])
    start = error.context_mark
    context = f" ({error.context}, from line {start.line + 1})" if start else ""
    hint = (
        "Use spaces, not tabs."
        if "\t" in line
        else "Replace the no-break spaces, which pasted text can contain, with plain spaces."
        if "\xa0" in "".join(text.splitlines()[: mark.line + 1][-2:])
        else "Check the indentation, the brackets and the space after each colon, in this line and "
        "the preceding lines. "
        "Quote text that contains ':' or '*'."
    )
    location = f"{source_name}, line {mark.line + 1}"
    return f"{location}: {error.problem}{context}: {line.strip()[:80]}\n{hint}"


def parse_scalar(text: str) -> Any:
    if text.lower() in _SCALAR_KEYWORDS:
        return _SCALAR_KEYWORDS[text.lower()]
    match = _NUMBER_PATTERN.fullmatch(text.replace("−", "-"))
    if not match:
        return text
    number = float(match[0])
    if not match["power"] and "." not in match["body"] and len(text) < 100:
        return int(match[0])
    return int(number) if match["power"] and number.is_integer() and abs(number) < 2**53 else number


class _DocumentBuilder:
    def __init__(self, events: Iterator[Any], source_name: str) -> None:
        self._events = events
        self._source_name = source_name
        self._anchors: dict[str, YamlNode] = {}

    def build_document(self) -> YamlNode:
        root = YamlNode(None, 1)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._build_node(event, 0)
                if root.data is not None and node.data is not None:
                    problem = "a second document starts. Use one YAML document per file."
                    raise self._create_error(node.line, problem)
                root = root if node.data is None else node
        return root

    def _create_error(self, line: int, message: str) -> InputError:
        return InputError(f"{self._source_name}, line {line}: {message}")

    def _build_node(self, event: Any, depth: int) -> YamlNode:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                problem = f"*{event.anchor} has no complete &{event.anchor} above."
                raise self._create_error(line, problem)
            node = self._anchors[str(event.anchor)]
            node.is_aliased = True
            self._check_limits(line, node.size, depth + node.height)
            return YamlNode(node.data, line, node.text, node.children, node.size, node.height)
        tag = event.tag and event.tag.removeprefix(_STANDARD_TAG_PREFIX)
        if tag and tag not in _ALLOWED_TAGS:
            raise self._create_error(
                line, f"the tag {tag} is not allowed. To run code, use `type: file.py:Class`."
            )
        self._check_limits(line, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            is_text = tag == "str" or (event.style and not tag)
            data = event.value if is_text else parse_scalar(event.value)
            node = YamlNode(data, line, event.value)
        else:
            node = self._build_collection(line, depth, isinstance(event, yaml.MappingStartEvent))
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _build_collection(self, line: int, depth: int, is_mapping: bool) -> YamlNode:
        nodes: list[YamlNode] = []
        size = 1
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            nodes.append(self._build_node(event, depth + 1))
            size += nodes[-1].size
            self._check_limits(nodes[-1].line, size, depth)
        height = 1 + max((node.height for node in nodes), default=0)
        if not is_mapping:
            items = [node.data for node in nodes]
            return YamlNode(items, line, None, dict(enumerate(nodes)), size, height)
        children = self._build_mapping(nodes[::2], nodes[1::2])
        data = {key: node.data for key, node in children.items()}
        return YamlNode(data, line, None, children, size, height)

    def _build_mapping(self, keys: list[YamlNode], values: list[YamlNode]) -> dict[str, YamlNode]:
        merged: dict[str, YamlNode] = {}
        explicit: dict[str, YamlNode] = {}
        for key, value in zip(keys, values, strict=True):
            if key.text is None:
                raise self._create_error(key.line, "a key must be a name. Check the brackets.")
            if key.text == "<<":
                for source in value.children.values() if isinstance(value.data, list) else [value]:
                    if not isinstance(source.data, dict):
                        raise self._create_error(key.line, "the merge key << merges only mappings.")
                    merged |= {k: v for k, v in source.children.items() if k not in merged}
                continue
            if key.text in explicit:
                first_line = explicit[key.text].line
                problem = f"'{key.text}' is also on line {first_line}. Remove the duplicate key."
                raise self._create_error(key.line, problem)
            value.line = key.line
            explicit[key.text] = value
        return merged | explicit

    def _check_limits(self, line: int, size: int, depth: int) -> None:
        if depth > limits.MAX_SCENARIO_DEPTH:
            problem = f"nesting exceeds the limit of {limits.MAX_SCENARIO_DEPTH} levels."
            raise self._create_error(line, problem)
        if size > limits.MAX_SCENARIO_VALUES:
            problem = f"aliases expand past the limit of {limits.MAX_SCENARIO_VALUES:,} values."
            raise self._create_error(line, problem)
