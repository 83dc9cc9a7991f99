"""Which cases wait, in what order, and who is looking at which."""

import sqlite3
import time
from collections.abc import Iterable
from dataclasses import dataclass

from coachable.errors import InputError
from coachable.inputs.kinds import kind_of
from coachable.review.store.database import Store
from coachable.review.store.refusals import NotFound

CLAIM_SECONDS = 15 * 60
"""For this long after a reviewer's last action, their case is not handed to anybody else."""


@dataclass(frozen=True)
class Entry:
    number: int
    id: str
    input: str
    """As `Inputs.stored` gives it."""
    upload: str | None
    """The name under which a reviewer added the case."""
    label: str | None
    """As JSON. With `probability`, the prediction before any answer."""
    probability: float | None
    problem: str | None


_SELECT = "SELECT number, id, input, upload, label, probability, problem FROM cases"


class Queue:
    def __init__(self, store: Store) -> None:
        self.store = store

    def __getitem__(self, number: int) -> Entry:
        for row in self.store.rows(f"{_SELECT} WHERE number = ? AND queued", number):
            return Entry(*row)
        raise NotFound(f"The queue has no case number {number}.")

    def is_ranked(self, number: int) -> bool:
        return bool(self.store.rows("SELECT 1 FROM cases WHERE number = ? AND priority IS NOT NULL", number))

    def page(self, state: str, offset: int, limit: int) -> list[Entry]:
        query = f"{_SELECT} WHERE state = ? ORDER BY priority, number LIMIT ? OFFSET ?"
        return [Entry(*row) for row in self.store.rows(query, state, limit, offset)]

    def tally(self) -> dict[str, int]:
        return dict(self.store.rows("SELECT state, cases FROM tally WHERE state != 'removed'"))

    def fill(self, cases: Iterable[tuple[str, str]], replace: bool = True) -> None:
        """Queue these (id, input) pairs. With `replace`, all others but uploads leave, and keep their answers."""
        with self.store.transaction() as database:
            database.execute("CREATE TEMP TABLE given (id TEXT NOT NULL, input TEXT NOT NULL)")
            try:
                database.executemany("INSERT INTO given VALUES (?, ?)", cases)
            except UnicodeEncodeError as error:
                raise InputError(f"The name {error.object!r} is not valid UTF-8. Rename it.") from None
            database.execute("CREATE INDEX given_ids ON given (id)")
            self._require_one_input_per_id(database)
            if replace:
                database.execute(
                    "UPDATE cases SET queued = 0 WHERE queued AND upload IS NULL AND id NOT IN (SELECT id FROM given)"
                )
            database.execute(
                """INSERT INTO cases (id, input) SELECT id, input FROM given WHERE true ORDER BY rowid
                ON CONFLICT (id) DO UPDATE SET queued = 1, input = excluded.input, priority = NULL
                WHERE NOT queued OR input != excluded.input"""
            )
            database.execute("DROP TABLE given")

    def add_upload(self, case_id: str, input: str, name: str) -> int:
        with self.store.transaction() as database:
            database.execute("INSERT OR IGNORE INTO cases (id, input, upload) VALUES (?, ?, ?)", (case_id, input, name))
        return self.number_of(case_id)

    def number_of(self, case_id: str) -> int:
        return int(self.store.rows("SELECT number FROM cases WHERE id = ?", case_id)[0][0])

    def retry_unreadable(self) -> None:
        with self.store.transaction() as database:
            database.execute("UPDATE cases SET problem = NULL, priority = NULL WHERE state = 'unreadable'")

    def hand_out(self, reviewer: str, passing: int | None = None) -> int | None:
        """The reviewer's unfinished case, else the least certain one that nobody else has.

        A case that they pass comes back only when no other is left.
        """
        with self.store.transaction() as database:
            if passing is not None:
                database.execute("INSERT OR REPLACE INTO passes VALUES (?, ?, ?)", (reviewer, passing, time.time()))
            number = _first_free(database, reviewer)
            if number is not None:
                claim(database, reviewer, number)
            return number

    def _require_one_input_per_id(self, database: sqlite3.Connection) -> None:
        for (case_id,) in database.execute("SELECT id FROM given GROUP BY id HAVING min(input) != max(input)"):
            raise InputError(f"Two different inputs have the id {case_id!r}. Each case needs an id of its own.")
        changed = """SELECT id, cases.input, given.input FROM given JOIN cases USING (id)
            WHERE cases.input != given.input AND number IN (SELECT number FROM actions)"""
        kind = kind_of(self.store.described()[1])
        for case_id, old, new in database.execute(changed).fetchall():
            if not kind.has_only_moved(old, new, self.store.folder):
                raise InputError(
                    f"{self.store.folder} holds answers about another input with the id {case_id!r}. "
                    "Keep these cases apart: choose another folder with --store."
                )


def claim(database: sqlite3.Connection, reviewer: str, number: int) -> None:
    database.execute("INSERT OR REPLACE INTO claims VALUES (?, ?, ?)", (reviewer, number, time.time()))


def _first_free(database: sqlite3.Connection, reviewer: str) -> int | None:
    free = "number NOT IN (SELECT number FROM claims WHERE reviewer != :reviewer AND time > :since)"
    fresh = f"{free} AND number NOT IN (SELECT number FROM passes WHERE reviewer = :reviewer)"
    waiting = "state IN ('open', 'unranked') AND reviewer = :reviewer"
    for source in (
        f"claims CROSS JOIN cases USING (number) WHERE {waiting} AND {fresh}",
        f"cases WHERE state = 'open' AND {fresh} ORDER BY priority, number",
        f"cases WHERE state = 'unranked' AND {fresh} ORDER BY priority, number",
        f"passes CROSS JOIN cases USING (number) WHERE {waiting} AND {free} ORDER BY time",
    ):
        parameters = {"reviewer": reviewer, "since": time.time() - CLAIM_SECONDS}
        if found := database.execute(f"SELECT number FROM {source} LIMIT 1", parameters).fetchone():
            return int(found[0])
    return None
