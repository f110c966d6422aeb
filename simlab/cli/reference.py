"""Generating the manual's reference pages from the docstrings: `make reference`."""

import inspect
import re
import sys
import textwrap
from annotationlib import Format
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import simlab
from simlab import toolkit
from simlab.core.docstrings import parse_entries, parse_sections
from simlab.loading.catalog import KIND_HEADINGS, list_parameter_entries
from simlab.loading.registry import get_components
from simlab.plugins.component import Component

_ENTRY_SECTIONS = ("Parameters", "Attributes", "Returns", "Yields", "Raises")
_NOTICE = "<!-- Generated from the docstrings by `make reference`. -->"


def render_pages() -> dict[str, str]:
    """Return the Markdown of each reference page, by its file name."""
    pages = {
        "components.md": _render_components(),
        "python-api.md": _render_module("Python API", simlab),
        "toolkit.md": _render_module("Plugin toolkit", toolkit),
    }
    return {name: "\n\n".join([_NOTICE, *filter(None, p)]) + "\n" for name, p in pages.items()}


def get_exports(module: ModuleType) -> dict[str, Any]:
    """Return the public names of `module` (`simlab` or `simlab.toolkit`), functions first."""
    names = getattr(module, "__all__", None) or [name for name in dir(module) if name[0] != "_"]
    return {name: getattr(module, name) for name in sorted(names, key=lambda n: n[0].isupper())}


def get_public_members(cls: type) -> dict[str, Any]:
    """Return the public methods and properties that `cls` adds to its bases, in source order."""
    return {
        name: getattr(cls, name)
        for name, value in vars(cls).items()
        if isinstance(value, FunctionType | property | cached_property | classmethod | staticmethod)
        and name[0] != "_"
        and not any(hasattr(base, name) for base in cls.__bases__ if base is not tuple)
    }


def _render_components() -> Iterator[str]:
    yield "# Built-in components"
    yield "`simlab list NAME` prints one of these. Examples start after `import simlab`."
    for kind, heading in KIND_HEADINGS.items():
        yield f"## {heading}"
        for name, plugin in get_components(kind).items():
            rows = [(f"`{entry.name}`", *entry[1:]) for entry in list_parameter_entries(plugin)]
            yield f"### `{name}`"
            yield from _render_docstring(plugin, ("Parameter", "Default", "Description"), rows)


def _render_module(title: str, module: ModuleType) -> Iterator[str]:
    yield f"# {title}"
    yield from _render_docstring(module)
    bases = {"Component": Component} if module is simlab else {}
    for name, value in (get_exports(module) | bases).items():
        call = f"`{module.__name__}.{_format_signature(name, value)}`"
        yield "## Every plugin" if value is Component else f"## {call}"
        if inspect.isclass(value) or inspect.isfunction(inspect.unwrap(value)):
            yield from _render_docstring(value)
        for key, member in get_public_members(value).items() if inspect.isclass(value) else ():
            yield f"### `{name}.{_format_signature(key, member)}`"
            yield from _render_docstring(member)


def _render_docstring(
    owner: object, header: Sequence[str] = (), rows: Sequence[Sequence[str]] = ()
) -> Iterator[str]:
    """Yield the docstring of `owner` as Markdown. `rows`, if given, replaces its Parameters."""
    sections = parse_sections(owner)
    yield _render_text(sections.pop(""))
    if rows:
        sections.pop("Parameters", None)
        yield _render_table(header, rows)
    for heading, text in sections.items():
        if heading in _ENTRY_SECTIONS:
            entries = [(f"`{name}`", entry) for name, entry in parse_entries(text).items()]
            yield _render_table((heading, "Description"), entries)
        else:
            yield from (f"**{heading}**", _render_text(text))


def _render_text(text: str) -> str:
    """Fence the examples and indented formulas in `text`, and escape the prose."""
    blocks = []
    for paragraph in text.split("\n\n"):
        prose, prompt, example = paragraph.partition(">>> ")
        if prose.startswith("    "):
            blocks.append(f"```text\n{textwrap.dedent(prose)}\n```")
        elif prose:
            blocks.append(_escape_markdown(prose.rstrip()))
        if prompt:
            blocks.append(f"```pycon\n{prompt}{example}\n```")
    return "\n\n".join(blocks)


def _escape_markdown(text: str) -> str:
    return re.sub(r"(`[^`]*`)|[*<]", lambda match: match[1] or "\\" + match[0], text)


def _render_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    fields = ([_escape_markdown(text).replace("|", r"\|") for text in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in fields)


def _format_signature(name: str, value: Any) -> str:
    """Return `name` followed by the parameters of the function `value`, without annotations."""
    if inspect.isclass(value) or not inspect.isroutine(function := inspect.unwrap(value)):
        return name
    if isinstance(function, cached_property):
        return name
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters
    untyped = [p.replace(annotation=p.empty) for key, p in parameters.items() if key != "self"]
    return f"{name}{inspect.Signature(untyped)}"


if __name__ == "__main__":
    for file_name, page in render_pages().items():
        Path(sys.argv[1], file_name).write_text(page, encoding="utf-8")
