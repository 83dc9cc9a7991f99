"""The one exception that a user's mistake raises, and helpers that word it."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType

from pydantic import ValidationError


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and the remedy.

    It is a `ValueError`. The command prints its message and ends with exit status 2.
    """

    def __str__(self) -> str:
        """The cause, and then any remedy that was given as a second argument."""
        return " ".join(map(str, self.args))


def listed(names: Iterable[str], most: int = 12) -> str:
    """Quoted names for a message, cut short when there are many."""
    names = list(names)
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def did_you_mean(name: str, known: Iterable[str], cutoff: float = 0.8) -> str:
    """A sentence that offers the nearest of the known names. It is empty if none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=cutoff)
    return f"Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def suggestion(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the nearest of the known names, or else lists them."""
    known = list({candidate.casefold(): candidate for candidate in known}.values())
    return did_you_mean(name, known, cutoff) or (f"Choose from {listed(known)}." if known else "")


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    return InputError(f"Unknown {what} {name!r}. {suggestion(name, known)}".strip())


def invalid(error: ValidationError, where: str, keys: Iterable[str] = ()) -> InputError:
    """Pydantic's findings as one plain message. `keys` are the names that a misspelt key may have meant."""
    keys = list(keys)
    problems = []
    for problem in error.errors():
        key = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            problems.append(str(unknown("key", key, keys)))
        else:
            cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
            problems.append(f"{key}: {cause}." if key else f"{cause}.")
    return InputError(f"{where}: {' '.join(problems)}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'This needs {module}, which is not installed. In a clone of coachable, run: pip install ".[{extra}]"'
        ) from error
