"""Parsing docstrings that follow NumPy's convention."""

import inspect
import re


def parse_sections(owner: object) -> dict[str, str]:
    """Return the sections of `owner`'s docstring by heading. The leading text has the key ""."""
    chunks = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(owner.__doc__ or ""))
    return dict(zip(["", *chunks[1::2]], (text.strip("\n") for text in chunks[::2]), strict=True))


def parse_entries(section: str) -> dict[str, str]:
    """Return the descriptions in `section`, such as Parameters, keyed by entry name."""
    entries = re.findall(r"(?m)^(\S.*)((?:\n+ +\S.*)*)", section)
    return {header.partition(" : ")[0]: " ".join(text.split()) for header, text in entries}


def get_descriptions(cls: type) -> dict[str, str]:
    """Return the description of each parameter and attribute that `cls` or a base documents."""
    return {
        name: description
        for base in reversed(cls.__mro__)
        for heading in ("Attributes", "Parameters")
        for names, description in parse_entries(parse_sections(base).get(heading, "")).items()
        for name in names.split(", ")
    }
