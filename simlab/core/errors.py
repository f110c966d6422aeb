"""The exceptions for invalid input and for failed games, and helpers for their messages."""

import logging
from collections.abc import Collection, Iterable
from difflib import get_close_matches

type KeyPath = tuple[str | int, ...]


class InputError(ValueError):
    """An error for invalid input, raised before any game is played.

    Parameters
    ----------
    message : str
        What is invalid, and how to correct it.
    path : tuple of str or int
        The keys and list indices that lead to the invalid value in the scenario.

    Examples
    --------
    >>> print(simlab.InputError("must be positive.", ("rate",)).under("learners", "hedge"))
    learners.hedge.rate: must be positive.
    """

    def __init__(self, message: str, path: KeyPath = ()) -> None:
        super().__init__(message, path)
        self.message = message
        self.path = path

    def under(self, *parents: str | int) -> InputError:
        """Return a copy of this error with `parents` prepended to its path.

        Parameters
        ----------
        *parents : str or int
            The enclosing keys and list indices, outermost first.

        Returns
        -------
        InputError
            An error with the same message.
        """
        return InputError(self.message, (*parents, *self.path))

    def __str__(self) -> str:
        prefix = ".".join(map(str, self.path))
        return f"{prefix}: {self.message}" if prefix else self.message


class UndefinedVariableError(InputError):
    """An error for a variable that a game turns out not to define. It is no plugin's failure."""


class GameError(RuntimeError):
    """An error raised when a game fails.

    The message names the plugin, the round, the cause and the source line.

    Examples
    --------
    >>> class FaultyLearner(simlab.Learner):
    ...     def predict(self, t, x):
    ...         return 1 / 0
    >>> scenario = {"horizon": 4, "adversary": "stochastic", "function_class": "thresholds"}
    >>> try:
    ...     simlab.play(scenario | {"learners": {"faulty": FaultyLearner}})
    ... except simlab.GameError as error:
    ...     print("ZeroDivisionError" in str(error))
    True
    """


class UndefinedRegretError(GameError):
    """Raised when the best loss of a stream is infinite. A search skips such a stream."""


def suggest_name(name: str, choices: Iterable[str]) -> str:
    """Return a hint for the error message about an unknown name.

    Parameters
    ----------
    name : str
        The unknown name.
    choices : iterable of str
        The valid names.

    Returns
    -------
    str
        A sentence that suggests the closest match, or lists all `choices` if none is close.

    Examples
    --------
    >>> from simlab.toolkit import suggest_name
    >>> suggest_name("sqared", ["absolute", "squared"])
    "Did you mean 'squared'?"
    """
    names = sorted(choices)
    matches = [other for other in names if other != name and other.lower() == name.lower()]
    if matches := matches or get_close_matches(name.lower(), names, n=1):
        return f"Did you mean '{matches[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "No name is valid here."


def validate_name(name: object, choices: Collection[str], kind: str, path: KeyPath = ()) -> None:
    if name not in choices:
        raise InputError(f"unknown {kind} {name!r}. {suggest_name(str(name), choices)}", path)


def log_warning(text: str) -> None:
    logging.getLogger("simlab").warning(escape_unprintable(f"Warning: {text}"))


def escape_unprintable(text: str) -> str:
    """Return `text` with unprintable characters escaped, to prevent terminal escape injection."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
