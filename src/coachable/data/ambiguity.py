"""A point that a table leaves open, with the option for each way of reading it."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from coachable.errors import InputError


def flag(option: str, value: str) -> str:
    """As it can be pasted into a shell."""
    return f"{option} {shlex.quote(value)}"


@dataclass(frozen=True)
class Ambiguity:
    problem: str
    readings: Mapping[str, Sequence[tuple[str, str]]]
    """For each meaning, the options that choose it: their names in a config, and their values."""
    columns: tuple[str, ...] = ()

    def flags(self, meaning: str) -> str:
        return " ".join(flag(f"--{key.replace('_', '-')}", value) for key, value in self.readings[meaning])

    def __str__(self) -> str:
        return "\n".join([self.problem, *(f"    {meaning}: {self.flags(meaning)}" for meaning in self.readings)])


def require_unambiguous(ambiguities: Sequence[Ambiguity]) -> None:
    if ambiguities:
        points = "\n".join(f"- {ambiguity}" for ambiguity in ambiguities)
        raise InputError(f"The table can be read in more than one way. Add one option for each point:\n{points}")
