"""Which cases wait, in what order, and for how many opinions."""

import json
import sqlite3
from dataclasses import dataclass, fields
from pathlib import Path

from coachable._utils.spelling import folded
from coachable.inputs import contents
from coachable.inputs.base import Inputs
from coachable.review.store import journal
from coachable.review.store.database import Store
from coachable.review.store.refusals import NotFound


@dataclass(frozen=True)
class Entry:
    """A row of the table `cases`."""

    number: int
    id: str
    input: str
    """As `Inputs.stored` gives it."""
    digest: str | None
    version: str | None
    upload: str | None
    """The name under which a reviewer added the case."""
    uploader: str | None
    cells: str
    """The served table's other columns, as JSON."""
    state: str
    decisions: int
    final: str | None
    priority: float | None
    label: str | None
    """As JSON. With `probability`, the prediction before any answer."""
    probability: float | None
    problem: str | None

    @property
    def name(self) -> str:
        return self.upload or self.id

    def cell(self, column: str | None) -> str:
        """Of the served table. It is blank without such a column."""
        cells: dict[str, str] = json.loads(self.cells) if column else {}
        return next((cell for name, cell in cells.items() if folded(name) == folded(column or "")), "")

    def intact_input(self, folder: Path, kind: type[Inputs]) -> str | None:
        """`input`, pointing to files that still have the case's content. None if one of them is gone."""
        if kind.are_files:
            file = contents.find(folder, self.input, self.digest, self.version)
            return str(file) if file else None
        files = kind.stored_files(self.input, self.digest)
        return self.input if all(contents.find(folder, file, digest, None) for file, digest in files) else None


@dataclass(frozen=True)
class Progress:
    """How many cases are in each state."""

    open: int
    unranked: int
    done: int
    unreadable: int


@dataclass(frozen=True)
class Overall:
    """The whole team's progress. `cases` counts the readable ones, and `done` those that need no further work."""

    cases: int
    done: int
    second_opinions: int
    disputed: int
    unreadable: int


ENTRY = ", ".join(field.name for field in fields(Entry))
_SELECT = f"SELECT {ENTRY} FROM cases"


class Queue:
    """A case that waits for a second opinion is done for its first reviewer, and open for everybody else."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def __getitem__(self, number: int) -> Entry:
        for row in self.store.rows(f"{_SELECT} WHERE number = ? AND queued", number):
            return Entry(*row)
        raise NotFound(f"{self.stored(number).id} is no longer in the queue: it was removed, or has been overwritten.")

    def stored(self, number: int) -> Entry:
        """Also of a case that is not in the queue."""
        for row in self.store.rows(f"{_SELECT} WHERE number = ?", number):
            return Entry(*row)
        raise NotFound(f"The store has no case number {number}.")

    def page(self, state: str, offset: int, limit: int, reviewer: str | None = None) -> list[Entry]:
        halfway = {"open": f"NOT {journal.DECIDED}", "done": journal.DECIDED}.get(state, "false")
        query = f"""{_SELECT} WHERE state = :state UNION ALL {_SELECT} WHERE state = 'halfway' AND {halfway}
            ORDER BY priority, number LIMIT :limit OFFSET :offset"""
        rows = self.store.rows(query, state=state, limit=limit, offset=offset, reviewer=reviewer)
        return [Entry(*row) for row in rows]

    def tally(self, reviewer: str | None = None) -> dict[str, int]:
        tally: dict[str, int] = dict(self.store.rows("SELECT state, cases FROM tally WHERE state != 'removed'"))
        own = f"SELECT count(*) FROM cases WHERE :reviewer IS NOT NULL AND state = 'halfway' AND {journal.DECIDED}"
        [(decided,)] = self.store.rows(own, reviewer=reviewer)
        tally["open"] += tally.pop("halfway") - decided
        tally["done"] += decided
        return tally

    def overall(self) -> Overall:
        tally: dict[str, int] = dict(self.store.rows("SELECT state, cases FROM tally WHERE state != 'removed'"))
        [(disputed, queued)] = self.store.rows(
            "SELECT count(*), total(queued AND state = 'done') FROM cases WHERE disputed"
        )
        unreadable = tally.pop("unreadable")
        return Overall(sum(tally.values()), tally["done"] - int(queued), tally["halfway"], disputed, unreadable)

    def set_aside(self, number: int, problem: str) -> None:
        with self.store.transaction() as database:
            database.execute("UPDATE cases SET problem = ? WHERE number = ?", (problem, number))

    def retry_unreadable(self) -> None:
        with self.store.transaction() as database:
            database.execute("UPDATE cases SET problem = NULL, priority = NULL WHERE state = 'unreadable'")

    def double_share(self) -> float:
        return float(self.store.rows("SELECT double_share FROM team")[0][0])

    def set_double_share(self, share: float, cancel_waiting: bool = False) -> None:
        """Send this share of the undecided cases, and of later ones, to two reviewers.

        A case that has one decision goes on waiting for its second, unless that is cancelled.
        """
        with self.store.transaction() as database:
            database.execute("UPDATE team SET double_share = ?", (share,))
            draw_doubles(database)
            if cancel_waiting:
                database.execute("UPDATE cases SET needed = 1 WHERE needed = 2 AND decisions = 1")


def draw_doubles(database: sqlite3.Connection, since: int = 0) -> None:
    """Choose the cases for two reviewers, from case number `since` on.

    Multiples of the golden ratio give nearly the exact share of any run of numbers.
    """
    drawn = "(number * 2654435769 % 4294967296) < 4294967296 * (SELECT double_share FROM team)"
    undecided = f"number >= ? AND NOT decisions AND needed != 1 + ({drawn})"
    database.execute(f"UPDATE cases SET needed = 1 + ({drawn}) WHERE {undecided}", (since,))
