"""What reviewers did. Actions are only ever added, and each reviewer has their own list for each case."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, Literal

from coachable._utils.spelling import folded
from coachable.errors import InputError
from coachable.review.store.database import Store
from coachable.review.store.names import Names, StoredValue
from coachable.schema import Concept

ANSWERED = "EXISTS (SELECT 1 FROM actions WHERE actions.number = cases.number)"
DECIDED = """(SELECT kind FROM actions WHERE actions.number = cases.number AND actions.reviewer = :reviewer
    ORDER BY revision DESC LIMIT 1) IS 'decision'"""
"""Conditions on `cases`: anybody has acted on this one; the reviewer has decided it."""


@dataclass(frozen=True)
class Action:
    """An answer, a decision or an undo. Two are equal if they say the same, whatever was seen at the time."""

    kind: Literal["answer", "decision", "undo"]
    name: str = ""
    """The concept of an answer, or the target of a decision."""
    value: StoredValue = None
    unsure: bool = False
    override: bool = False
    joined: bool = False
    """Whether this answer was given together with the one before it."""
    saw_guess: bool | None = field(default=None, compare=False)
    """Whether the model's guess at the concept had been shown. None where that is not known."""
    saw_labels: bool = field(default=False, compare=False)
    """Whether another person's label for the case had been shown."""
    accepted: bool | None = field(default=None, compare=False)
    """Whether a decision took the label that the model proposed."""
    first_guess: StoredValue = field(default=None, compare=False)
    """Of a decision: the model's label before any answer."""
    learnt: int = field(default=0, compare=False)
    """The model that the reviewer saw had learnt from the journal up to this sequence number."""

    @classmethod
    def from_row(cls, row: Sequence[Any], names: Names) -> "Action":
        kind, name, value, *flags, first_guess, learnt = row
        value, first_guess = (names.value(name, json.loads(text)) for text in (value, first_guess))
        flags = [flag if flag is None else bool(flag) for flag in flags]
        columns: list[Any] = [kind, names.concept(name or ""), value, *flags, first_guess, learnt]
        return cls(*columns)

    def as_row(self) -> dict[str, object]:
        return vars(self) | {name: json.dumps(vars(self)[name], ensure_ascii=False) for name in _AS_JSON}


COLUMNS = ", ".join(column.name for column in fields(Action))
_AS_JSON = ("value", "first_guess")


def canonical_value(concept: Concept, value: StoredValue | bool) -> StoredValue:
    """The value as the schema spells it. Anything that one cell of a table could not hold is refused."""
    if value is None:
        return None
    if concept.kind == "multilabel":
        ticks = value if isinstance(value, list) else [str(value)]
        return [concept.values[position] for position in sorted(set(map(concept.position, ticks)))]
    if isinstance(value, list):
        raise InputError(f"{concept.name!r} takes one value, not a list.")
    if concept.kind == "continuous":
        concept.encode(value)  # It says what is wrong with anything but a number.
        if (scale := concept.scale) and scale.declared and not scale.lowest <= float(value) <= scale.highest:
            raise InputError(f"{value} is off the scale: {concept.name!r} is {scale}.")
        return float(value)
    return concept.values[concept.position(value)]


def is_valid(concept: Concept, value: StoredValue) -> bool:
    """Whether a stored value is one that this concept can take."""
    if isinstance(value, list):
        return concept.kind == "multilabel" and set(value) <= set(concept.values)
    if isinstance(value, str):
        return concept.kind != "multilabel" and value in concept.values
    return value is None or concept.kind == "continuous"


def not_undone(actions: Iterable[Action]) -> list[Action]:
    """The answers and the decision that have not been undone."""
    kept: list[Action] = []
    for action in actions:
        if action.kind == "undo":
            kept.pop()
        else:
            kept.append(action)
    return kept


def decision(actions: Sequence[Action]) -> StoredValue:
    """The label that the reviewer has settled on, if any. Only its undo can follow a decision."""
    return actions[-1].value if actions and actions[-1].kind == "decision" else None


def read(store: Store, number: int, reviewer: str, known: Sequence[Action] = ()) -> list[Action]:
    """One review's actions. Of the `known` first ones, only the last is read again: its class may be renamed."""
    query = f"SELECT {COLUMNS} FROM actions WHERE number = ? AND reviewer = ? AND revision >= ? ORDER BY revision"
    names = Names(store)
    return [*known[:-1], *(Action.from_row(row, names) for row in store.rows(query, number, reviewer, len(known)))]


def insert(database: sqlite3.Connection, table: str, row: dict[str, object]) -> None:
    """Add a row to the journal, with its time and the next sequence number."""
    database.execute("UPDATE team SET sequence = sequence + 1")
    row = row | {"time": datetime.now(UTC).isoformat(timespec="milliseconds")}
    values = f"{'?, ' * len(row)}(SELECT sequence FROM team)"
    database.execute(f"INSERT INTO {table} ({', '.join(row)}, sequence) VALUES ({values})", [*row.values()])


def latest(store: Store) -> int:
    return int(store.rows("SELECT sequence FROM team")[0][0])


def decided_since(store: Store, sequence: int) -> list[int]:
    """The cases that have had a decision, an undo or a final decision after this sequence number."""
    query = "SELECT number FROM actions WHERE kind != 'answer' AND sequence > :after"
    finals = "SELECT number FROM finals WHERE sequence > :after"
    return list({number for (number,) in store.rows(f"{query} UNION ALL {finals}", after=sequence)})


def store_id(store: Store) -> str:
    """A hash of the first action, so that a store keeps its id when it is moved or converted."""
    first = store.rows("SELECT time, number FROM actions ORDER BY sequence LIMIT 1")
    return hashlib.sha256(repr(first).encode()).hexdigest()[:16]


def last_active(store: Store) -> dict[str, str]:
    return dict(store.stream("SELECT reviewer, max(time) FROM actions GROUP BY reviewer"))


def answered_by(store: Store, reviewer: str) -> list[int]:
    """The cases in the order in which the reviewer completed them. A correction does not move a case."""
    firsts = "SELECT number, min(sequence) AS first FROM actions WHERE reviewer = ? GROUP BY number, name"
    return [n for (n,) in store.rows(f"SELECT number FROM ({firsts}) GROUP BY number ORDER BY max(first)", reviewer)]


def canonical_name(store: Store, name: str, register: bool) -> str:
    """A reviewer's name as it was first spelt. With `register`, a new name is stored."""
    query, key = "SELECT name FROM reviewers WHERE key = ?", folded(name)
    if not (known := store.rows(query, key)) and register:
        with store.transaction() as database:
            database.execute("INSERT OR IGNORE INTO reviewers VALUES (?, ?)", (key, name))
            known = store.rows(query, key)
    return str(known[0][0]) if known else name
