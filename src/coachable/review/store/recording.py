"""Adding to the journal. Each change is one transaction, which also keeps the case's state and its claim in step."""

import json
import sqlite3
from collections.abc import Sequence

from coachable.inputs.base import Inputs
from coachable.review.store import claims, journal
from coachable.review.store.database import Store
from coachable.review.store.files import keep_copy
from coachable.review.store.journal import Action
from coachable.review.store.names import StoredValue
from coachable.review.store.queue import Entry
from coachable.review.store.refusals import Conflict, NotFound
from coachable.review.store.reviews import reviewed
from coachable.schema import Concept


def is_repeat(stored: Sequence[Action], revision: int, actions: Sequence[Action]) -> bool:
    """Whether the actions are already stored at this revision. If others are, they are refused."""
    if stored[revision : revision + len(actions)] == actions:
        return True
    if revision != len(stored):
        raise Conflict(
            f"This review is at revision {len(stored)}, not {revision}: it was changed in another window. "
            "Look at it again."
        )
    if journal.decision(stored) is not None and actions[0].kind != "undo":
        raise Conflict("You have decided this case. Undo the decision to change it.")
    return False


class Recorder:
    def __init__(self, store: Store, kind: type[Inputs], fingerprint: str, target: Concept) -> None:
        self.store, self.kind, self.fingerprint, self.target = store, kind, fingerprint, target

    def append(
        self, entry: Entry, reviewer: str, revision: int, actions: list[Action], holds: bool, known: Sequence[Action]
    ) -> None:
        """All of the actions are stored, or none. With `holds`, the reviewer keeps the claim on an undecided case.

        `known` are earlier actions that the caller has read.
        """
        number = entry.number
        if not known:  # Otherwise an earlier action has made the copies.
            for file, digest in self.kind.stored_files(entry.input, entry.digest):
                keep_copy(self.store.folder, file, digest)
        with self.store.transaction() as database:
            if is_repeat(stored := journal.read(self.store, number, reviewer, known), revision, actions):
                return
            review = {"number": number, "reviewer": reviewer, "model": self.fingerprint}
            for count, action in enumerate(actions, revision + 1):
                journal.insert(database, "actions", review | {"revision": count} | action.as_row())
                if action.kind == "decision" and self.target.values and action.value not in self.target.values:
                    database.execute("INSERT OR IGNORE INTO classes VALUES (?, ?)", (action.value, reviewer))
            if change := (journal.decision(actions) is not None) - (journal.decision(stored) is not None):
                database.execute("UPDATE cases SET decisions = decisions + ? WHERE number = ?", (change, number))
                self._mark_dispute(database, number)
            if change > 0:
                claims.end(database, reviewer, number)
            elif holds:
                claims.claim(database, reviewer, number, claims.WORK_SECONDS)

    def settle(self, number: int, reviewer: str, revision: int, label: StoredValue) -> None:
        """Make the final decision on a case, or withdraw it with None. `revision` counts the earlier ones."""
        value = json.dumps(label, ensure_ascii=False)
        with self.store.transaction() as database:
            earlier = self.store.rows("SELECT reviewer, value FROM finals WHERE number = ? ORDER BY revision", number)
            if earlier[revision : revision + 1] == [(reviewer, value)]:
                return
            decided = "SELECT 1 FROM cases WHERE number = ? AND (decisions OR final IS NOT NULL) AND NOT discarded"
            if not self.store.rows(decided, number):
                raise NotFound(f"No reviewer has decided a case number {number}.")
            if revision != len(earlier):
                raise Conflict("The final decision on this case was changed in another window. Look at it again.")
            row = {"number": number, "revision": revision + 1, "reviewer": reviewer, "value": value}
            journal.insert(database, "finals", row | {"model": self.fingerprint})
            database.execute("UPDATE cases SET final = nullif(?, 'null') WHERE number = ?", (value, number))
            self._mark_dispute(database, number)

    def rename_class(self, old: str, new: str, reviewer: str) -> None:
        with self.store.transaction() as database:
            row: dict[str, object] = {"concept": self.target.name, "old": old, "new": new, "reviewer": reviewer}
            journal.insert(database, "renames", row)
            database.execute("INSERT OR IGNORE INTO classes VALUES (?, ?)", (new, reviewer))
        self.mark_disputes()

    def mark_disputes(self) -> None:
        """Whether labels agree depends on the model's scale and on the names of the classes."""
        with self.store.transaction() as database:
            for (number,) in self.store.rows("SELECT number FROM cases WHERE decisions > 1"):
                self._mark_dispute(database, number)

    def _mark_dispute(self, database: sqlite3.Connection, number: int) -> None:
        is_disputed = any(case.is_disputed(self.target) for case in reviewed(self.store, number=number))
        database.execute("UPDATE cases SET disputed = ? WHERE number = ?", (is_disputed, number))
