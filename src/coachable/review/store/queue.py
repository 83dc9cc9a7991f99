"""Which cases wait, in what order, and for how many opinions."""

import sqlite3
from dataclasses import dataclass, fields

from coachable.review.store import claims, journal
from coachable.review.store.database import Store
from coachable.review.store.refusals import NotFound


@dataclass(frozen=True)
class Entry:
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


@dataclass(frozen=True)
class Overall:
    """The whole team's progress. Of the readable `cases`, those are `done` that need nothing more from anybody."""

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

    def hand_out(self, reviewer: str, passing: int | None = None) -> int | None:
        """The reviewer's unfinished case, else a second opinion, else the least certain case that nobody else has.

        A case that they pass comes back only when no other is left.
        """
        return claims.hand_out(self.store, journal.person(self.store, reviewer), passing)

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
    """From this case number on. Multiples of the golden ratio give nearly the exact share of any run of numbers."""
    drawn = "(number * 2654435769 % 4294967296) < 4294967296 * (SELECT double_share FROM team)"
    undecided = f"number >= ? AND NOT decisions AND needed != 1 + ({drawn})"
    database.execute(f"UPDATE cases SET needed = 1 + ({drawn}) WHERE {undecided}", (since,))
