"""Who is working on which case. A reviewer claims one at a time, and it is not handed to anybody else.

Claims expire within minutes, so their transactions do not wait for the disk.
"""

import sqlite3
import time
from collections import defaultdict

from coachable.review.store import journal
from coachable.review.store.database import Store

LOOK_SECONDS = 2 * 60
"""How long opening a case holds it. The page renews this while the reviewer is active."""
WORK_SECONDS = 15 * 60
"""How long an answer holds it."""


def claim(database: sqlite3.Connection, reviewer: str, number: int, seconds: float) -> None:
    """It never shortens a claim on the same case."""
    database.execute(
        """INSERT INTO claims VALUES (?, ?, ?) ON CONFLICT (reviewer) DO UPDATE SET number = excluded.number,
        until = CASE WHEN number = excluded.number THEN max(until, excluded.until) ELSE excluded.until END""",
        (reviewer, number, time.time() + seconds),
    )


def end(database: sqlite3.Connection, reviewer: str, number: int) -> None:
    """The row stays, so that the reviewer gets the case back if nobody else has taken it."""
    database.execute("UPDATE claims SET until = 0 WHERE reviewer = ? AND number = ?", (reviewer, number))


def look(store: Store, reviewer: str, number: int, seconds: float = LOOK_SECONDS) -> None:
    """Claim a case, unless this reviewer has decided it."""
    with store.transaction(durable=False) as database:
        if journal.decision(journal.read(store, number, reviewer)) is None:
            claim(database, reviewer, number, seconds)


def release(store: Store, reviewer: str, number: int) -> None:
    """End the claim, unless the reviewer has answered: they may only be reloading the page."""
    with store.transaction(durable=False) as database:
        if not journal.not_undone(journal.read(store, number, reviewer)):
            end(database, reviewer, number)


def holders(store: Store) -> defaultdict[int, list[str]]:
    """By case number."""
    found = defaultdict[int, list[str]](list)
    for reviewer, number in store.rows("SELECT reviewer, number FROM claims WHERE until > ?", time.time()):
        found[number].append(reviewer)
    return found


def held(store: Store) -> dict[str, str]:
    """By reviewer, the name of the case that they have."""
    query = "SELECT reviewer, coalesce(upload, id) FROM claims JOIN cases USING (number) WHERE queued AND until > ?"
    return dict(store.rows(query, time.time()))


def claim_next(store: Store, reviewer: str, passing: int | None) -> int | None:
    """Claim the reviewer's unfinished case, else a second opinion, else the least certain case that nobody else has.

    A case that they are `passing` over comes back only when no other is left.
    """
    others = "SELECT number FROM claims WHERE reviewer != :reviewer AND until > :now"
    free = f"NOT {journal.DECIDED} AND number NOT IN ({others})"
    not_passed = "number NOT IN (SELECT number FROM passes WHERE reviewer = :reviewer)"
    own = "state IN ('halfway', 'open', 'unranked') AND reviewer = :reviewer"
    in_order = f"{free} AND {not_passed} ORDER BY priority, number"
    sources = (
        f"claims CROSS JOIN cases USING (number) WHERE {own} AND {not_passed} AND {free}",
        *(f"cases WHERE state = '{state}' AND {in_order}" for state in ("halfway", "open", "unranked")),
        f"passes CROSS JOIN cases USING (number) WHERE {own} AND {free} ORDER BY time",
    )
    with store.transaction(durable=False) as database:
        if passing is not None:
            database.execute("INSERT OR REPLACE INTO passes VALUES (?, ?, ?)", (reviewer, passing, time.time()))
        for source in sources:
            for (number,) in store.rows(f"SELECT number FROM {source} LIMIT 1", reviewer=reviewer, now=time.time()):
                claim(database, reviewer, number, LOOK_SECONDS)
                return int(number)
    return None
