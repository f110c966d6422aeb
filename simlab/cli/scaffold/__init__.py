"""Scaffolding for `simlab new`: a working plugin, and a scenario that runs it."""

import keyword
import re
import sys
from importlib.resources import files
from pathlib import Path

import jinja2

from simlab.core.errors import InputError, validate_name
from simlab.loading.registry import to_snake_case

PLUGIN_KINDS = ("adversary", "predictor", "learner", "class", "loss")
_MAX_NAME_LENGTH = 60
_RESERVED_NAMES = {
    *sys.stdlib_module_names,
    *keyword.kwlist,
    "none",
    "true",
    "false",
    "simlab",
    "numpy",
}


def create_scaffold(kind: str, name: str, directory: Path) -> list[Path]:
    """Write NAME.py and NAME.yaml to `directory`. If either file exists, write nothing."""
    validate_name(kind, PLUGIN_KINDS, "kind of plugin")
    stem, class_name = derive_names(kind, name)
    plugin, scenario = directory / f"{stem}.py", directory / f"{stem}.yaml"
    context = {"kind": kind, "stem": stem, "name": class_name}
    texts = {
        plugin: _render_template(f"{kind}.py", context),
        scenario: _render_template("scenario.yaml", context),
    }
    created: list[Path] = []
    try:
        for path, text in texts.items():
            with path.open("x", encoding="utf-8") as file:
                created.append(path)
                file.write(text)
    except OSError as error:
        for created_path in created:
            created_path.unlink()
        if isinstance(error, FileExistsError):
            message = f"{path} exists, so nothing was written. Choose another name."
            raise InputError(message) from None
        raise InputError(f"{path} could not be written: {error.strerror}.") from None
    return created


def derive_names(kind: str, name: str) -> tuple[str, str]:
    """Return the file stem and the class name for `name`: `my-idea` gives my_idea and MyIdea."""
    words = re.findall(r"[^-_\s]+", name.removesuffix(".py"))
    if not "".join(words).isidentifier() or len(name) > _MAX_NAME_LENGTH:
        raise InputError(
            f"'{name}' cannot name a class. Use up to {_MAX_NAME_LENGTH} letters, digits and "
            "underscores, starting with a letter. The files are written to the working directory."
        )
    # A file named random.py would shadow that module for any Python run in this directory.
    if to_snake_case("_".join(words)) in _RESERVED_NAMES:
        words.append(kind)
    return to_snake_case("_".join(words)), "".join(word[0].upper() + word[1:] for word in words)


def _render_template(template: str, context: dict[str, str]) -> str:
    text = (files(__name__) / f"{template}.jinja").read_text(encoding="utf-8")
    return str(jinja2.Template(text, trim_blocks=True, keep_trailing_newline=True).render(context))
