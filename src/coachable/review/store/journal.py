"""What reviewers did. Actions are only ever added, and each reviewer has their own list for each case."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

from coachable._utils.spelling import folded
from coachable.errors import InputError
from coachable.review.store.database import Store
from coachable.review.store.refusals import Conflict, NotFound
from coachable.schema import Concept

Said: TypeAlias = str | float | list[str] | None
"""A value, a number, the ticks of a multilabel concept, or None for "can't tell"."""

COLUMNS = "kind, name, value, unsure, override"
ANSWERED = "EXISTS (SELECT 1 FROM actions WHERE actions.number = cases.number)"
DECIDED = """(SELECT kind FROM actions WHERE actions.number = cases.number AND actions.reviewer = :reviewer
    ORDER BY revision DESC LIMIT 1) IS 'decision'"""
"""Conditions on `cases`: anybody has acted on this one; the reviewer has decided it."""


@dataclass(frozen=True)
class Action:
    kind: Literal["answer", "decision", "undo"]
    name: str | None = None
    """The concept of an answer, or the target of a decision."""
    value: Said = None
    unsure: bool = False
    override: bool = False

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> "Action":
        kind, name, value, unsure, override = row
        return cls(kind, name, json.loads(value), bool(unsure), bool(override))


def spelt_out(concept: Concept, value: Said | bool) -> Said:
    """The value in the schema's own spelling. Only what one cell of a table can hold is taken."""
    if value is None:
        return None
    if concept.kind == "multilabel":
        ticks = value if isinstance(value, list) else [str(value)]
        return [concept.values[position] for position in sorted(set(map(concept.position, ticks)))]
    if isinstance(value, list):
        raise InputError(f"{concept.name!r} takes one value, not a list.")
    if concept.kind == "continuous":
        concept.encode(value)  # It says what is wrong with anything but a number.
        return float(value)
    return concept.values[concept.position(value)]


def standing(actions: Iterable[Action]) -> list[Action]:
    """The answers and the decision that have not been undone."""
    kept: list[Action] = []
    for action in actions:
        if action.kind == "undo":
            kept.pop()
        else:
            kept.append(action)
    return kept


def decision(actions: Sequence[Action]) -> Said:
    """The label that the reviewer has settled on, if any. Only its undo can follow a decision."""
    return actions[-1].value if actions and actions[-1].kind == "decision" else None


def decisions(store: Store, number: int) -> dict[str, Said]:
    """The same for all of a case's reviewers."""
    query = "SELECT reviewer, kind, value, max(revision) FROM actions WHERE number = ? GROUP BY reviewer"
    return {who: json.loads(value) for who, kind, value, _ in store.rows(query, number) if kind == "decision"}


def read(store: Store, number: int, reviewer: str) -> list[Action]:
    query = f"SELECT {COLUMNS} FROM actions WHERE number = ? AND reviewer = ? ORDER BY revision"
    return [Action.from_row(row) for row in store.rows(query, number, reviewer)]


def append(database: sqlite3.Connection, number: int, reviewer: str, actions: Sequence[Action], model: str) -> None:
    """Add the last of a review's actions, and keep the case's count of decisions in step."""
    action = actions[-1]
    what = (action.kind, action.name, json.dumps(action.value, ensure_ascii=False), action.unsure, action.override)
    database.execute(
        "INSERT INTO actions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (number, reviewer, len(actions), *what, _now(), model),
    )
    if change := (decision(actions) is not None) - (decision(actions[:-1]) is not None):
        database.execute("UPDATE cases SET decisions = decisions + ? WHERE number = ?", (change, number))


def settle(store: Store, number: int, reviewer: str, revision: int, label: Said, model: str) -> None:
    """Make the final decision on a case, or withdraw it with None. `revision` counts the earlier ones."""
    value = json.dumps(label, ensure_ascii=False)
    with store.transaction() as database:
        if not store.rows("SELECT 1 FROM cases WHERE number = ? AND decisions AND NOT discarded", number):
            raise NotFound(f"No reviewer has decided a case number {number}.")
        earlier = store.rows("SELECT reviewer, value FROM finals WHERE number = ? ORDER BY revision", number)
        if earlier[revision : revision + 1] == [(reviewer, value)]:
            return
        if revision != len(earlier):
            raise Conflict("The final decision on this case was changed in another window. Look at it again.")
        row = (number, revision + 1, reviewer, value, _now(), model)
        database.execute("INSERT INTO finals VALUES (?, ?, ?, ?, ?, ?)", row)
        database.execute("UPDATE cases SET final = nullif(?, 'null') WHERE number = ?", (value, number))


def person(store: Store, name: str, is_acting: bool = True) -> str:
    """The one spelling of a reviewer's name: that of their first claim or action."""
    query = "SELECT name FROM reviewers WHERE key = ?"
    if is_acting and not store.rows(query, folded(name)):
        with store.transaction() as database:
            database.execute("INSERT OR IGNORE INTO reviewers VALUES (?, ?)", (folded(name), name))
    return next((known for (known,) in store.rows(query, folded(name))), name)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
