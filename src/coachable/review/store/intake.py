"""How cases enter and leave the queue. A case is its content: a number never comes to stand for another input."""

import json
import sqlite3
import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from coachable._utils.console import log, progress
from coachable._utils.text import counted
from coachable.data.identity import CaseKey, case_key
from coachable.errors import InputError, listed
from coachable.inputs import contents, uploads
from coachable.inputs.base import Inputs
from coachable.review.store import journal
from coachable.review.store.queue import Entry, Queue, draw_doubles
from coachable.review.store.refusals import Conflict, NotFound


class NewCase(NamedTuple):
    id: str
    input: str
    cells: str = "{}"
    digest: str | None = None
    """None for a file that cannot be read."""
    version: str | None = None


@dataclass(frozen=True)
class Uploaded:
    number: int
    name: str
    duplicate: bool
    """Whether the store had this content already. The number and the name are then that case's."""
    split: str | None = None
    """The model's split that has this content, if any."""


class Intake:
    def __init__(self, queue: Queue, kind: type[Inputs], coarse: bool) -> None:
        self.queue, self.store, self.kind, self.coarse = queue, queue.store, kind, coarse
        self._refreshing = threading.Lock()

    def key(self, digest: str | None, case_id: str) -> CaseKey:
        return case_key(digest, case_id, self.coarse)

    def fill(self, ids: Sequence[str], inputs: Inputs, columns: Mapping[str, Sequence[str]]) -> None:
        """Make these cases the queue. All others but uploads leave it, and keep their answers."""
        with self.store.exclusive():
            cases = self._new_cases(ids, inputs, columns)
            with self.store.transaction() as database:
                leaving = [n for (n,) in database.execute("SELECT number FROM cases WHERE queued AND upload IS NULL")]
                self._place(database, cases, leaving)

    def add(self, case_id: str, inputs: Inputs, columns: Mapping[str, Sequence[str]]) -> int:
        """Queue one case, and leave those that are queued as they are."""
        (case,) = self._new_cases([case_id], inputs, columns)
        with self.store.transaction() as database:
            same = "SELECT number, id FROM cases WHERE queued AND digest = ?"
            for number, known_as in self.store.rows(same, case.digest):
                if self.key(case.digest, known_as) == self.key(case.digest, case_id):
                    return int(number)
            if self.store.rows("SELECT 1 FROM cases WHERE queued AND id = ?", case_id):
                case = case._replace(id=f"{case_id} ({case.digest})")
            return self._place(database, [case], ())[0]

    def enter(self, case_id: str, input: str, digest: str) -> int:
        """The number of a case that is to be rated. If it is new, it is stored without joining the queue."""
        with self.store.transaction() as database:
            same = f"SELECT number, id FROM cases WHERE digest = ? AND NOT discarded ORDER BY {journal.ANSWERED} DESC"
            for number, known_as in self.store.rows(same, digest):
                if self.key(digest, known_as) == self.key(digest, case_id):
                    return int(number)
            new = "INSERT INTO cases (id, input, digest, queued) VALUES (?, ?, ?, 0)"
            return int(database.execute(new, (case_id, input, digest)).lastrowid or 0)

    def add_upload(self, case_id: str, input: str, digest: str, name: str, uploader: str | None) -> Uploaded:
        version = contents.file_version(self.store.folder / input) if self.kind.are_files else None
        same = """SELECT number, coalesce(upload, id), input, queued, discarded FROM cases WHERE digest = ?
            ORDER BY queued DESC, discarded, decisions DESC, number LIMIT 1"""
        with self.store.transaction() as database:
            for number, known_as, known_input, is_queued, was_discarded in self.store.rows(same, digest):
                if is_queued:
                    if known_input != input:
                        self._delete_unused(input)
                    return Uploaded(number, known_as, duplicate=True)
                again = "UPDATE cases SET queued = 1, discarded = 0, problem = NULL, input = ?, version = ?, upload = ?"
                database.execute(f"{again}, uploader = ? WHERE number = ?", (input, version, name, uploader, number))
                return Uploaded(number, name if was_discarded else known_as, duplicate=not was_discarded)
            new = "INSERT INTO cases (id, input, digest, version, upload, uploader) VALUES (?, ?, ?, ?, ?, ?)"
            number = int(database.execute(new, (case_id, input, digest, version, name, uploader)).lastrowid or 0)
            draw_doubles(database, number)
            return Uploaded(number, name, duplicate=False)

    def remove_upload(self, number: int, reviewer: str) -> None:
        """Delete its file. Only the log keeps its answers. If it first came from a table or folder, only unqueue it."""
        with self.store.transaction() as database:
            if self.store.rows("SELECT 1 FROM cases WHERE number = ? AND discarded", number):
                return
            if (entry := self.queue[number]).upload is None:
                raise Conflict("Only an upload can be removed. This case comes from the served table or folder.")
            if entry.uploader not in (None, reviewer):
                raise Conflict(f"Only {entry.uploader}, who added this case, can remove it.")
            names = self.store.rows("SELECT DISTINCT reviewer FROM actions WHERE number = ?", number)
            others = [n for (n,) in names if n != reviewer and journal.not_undone(journal.read(self.store, number, n))]
            if not entry.id.startswith(uploads.ID_PREFIX):
                database.execute("UPDATE cases SET queued = 0, upload = NULL WHERE number = ?", (number,))
            elif others:
                raise Conflict(f"This upload has answers by {listed(others)}, which would be lost. They can undo them.")
            else:
                database.execute("UPDATE cases SET queued = 0, discarded = 1 WHERE number = ?", (number,))
        with self.store.transaction():
            self._delete_unused(entry.input)

    def _delete_unused(self, upload: str) -> None:
        for file, _ in self.kind.stored_files(upload, None):
            if not self.store.rows("SELECT 1 FROM cases WHERE instr(input, ?) AND NOT discarded", file):
                (self.store.folder / file).unlink(missing_ok=True)

    def is_unchanged(self, entry: Entry) -> bool:
        if not self.kind.are_files:
            return True
        return entry.version is not None and entry.version == contents.file_version(self.store.folder / entry.input)

    def verified(self, entry: Entry) -> Entry:
        """The entry, with an input that still has the case's content. Raises NotFound if that was overwritten."""
        if self.is_unchanged(entry):
            return entry
        file = self.store.folder / entry.input
        version, digest = contents.file_version(file), contents.file_digest(file)
        if digest is None and (copy := contents.own_copy(self.store.folder, entry.input, entry.digest)):
            return replace(entry, input=str(copy))
        if digest is None or (entry.upload and digest != entry.digest):
            raise InputError(f"{file} cannot be read: it is gone, damaged or not permitted.")
        if digest == entry.digest:
            with self.store.transaction() as database:
                touched = "UPDATE cases SET version = ? WHERE number = ? AND input = ?"
                database.execute(touched, (version, entry.number, entry.input))
            return replace(entry, version=version)
        self.refresh()
        try:
            return self.queue[entry.number]
        except NotFound:
            raise NotFound(f"{entry.id} has been overwritten. Its new content is a case of its own.") from None

    def refresh(self) -> None:
        """Queue what the served files hold now. A file that is gone keeps its case."""
        if not self.kind.are_files:
            return
        with self._refreshing:
            served = "SELECT number, id, input, cells, digest, version FROM cases WHERE queued AND upload IS NULL"
            before = {number: NewCase(*row) for number, *row in self.store.stream(f"{served} ORDER BY number")}
            now = self._with_digests(list(before.values()))
            now = [new if new.digest else old for old, new in zip(before.values(), now, strict=True)]
            if now != list(before.values()):
                with self.store.transaction() as database:
                    self._place(database, now, before)

    def _new_cases(self, ids: Sequence[str], inputs: Inputs, columns: Mapping[str, Sequence[str]]) -> list[NewCase]:
        cases, inputs_by_id = list[NewCase](), dict[str, str]()
        for row, (case_id, input) in enumerate(zip(ids, inputs.stored(self.store.folder), strict=True)):
            for text in (case_id, input):
                if text != text.encode(errors="replace").decode():
                    raise InputError(f"The name {text!r} is not valid UTF-8. Rename it.")
            if inputs_by_id.setdefault(case_id, input) != input:
                raise InputError(f"Two different inputs have the id {case_id!r}. Each case needs an id of its own.")
            cells = {name: column[row] for name, column in columns.items() if column[row]}
            cases.append(NewCase(case_id, input, json.dumps(cells) if cells else "{}"))
        if self.kind.are_files:
            return self._with_digests(cases)
        return [a._replace(digest=d) for a, d in zip(cases, contents.as_hex(inputs.digests()), strict=True)]

    def _with_digests(self, files: Sequence[NewCase]) -> list[NewCase]:
        """Only new and modified files are hashed."""
        hashed = "SELECT input, version, digest FROM cases WHERE version IS NOT NULL"
        known, found = {(input, version): digest for input, version, digest in self.store.stream(hashed)}, []
        with progress("Reading the files", len(files), shown=len(files) - len(known) > 1000) as update:
            for done, case in enumerate(files):
                version = contents.file_version(file := self.store.folder / case.input)
                digest = known.get((case.input, version)) or contents.file_digest(file)
                found.append(case._replace(digest=digest, version=digest and version))
                if not done % 256:
                    update(done, "")
        return found

    def _place(self, database: sqlite3.Connection, cases: Sequence[NewCase], leaving: Collection[int]) -> list[int]:
        """Queue each content under the number that it has or a new one, and take out the rest of `leaving`."""
        [(first_new,)] = database.execute("SELECT coalesce(max(number), 0) + 1 FROM cases")
        placed = self._numbered(cases, first_new)
        database.executemany("UPDATE cases SET queued = 0 WHERE number = ?", [[n] for n in leaving if n not in placed])
        database.executemany(
            """INSERT INTO cases (number, id, input, cells, digest, version) VALUES (?, ?, ?, ?, ?, ?)
            ON CONFLICT (number) DO UPDATE SET id = excluded.id, input = excluded.input, version = excluded.version,
                cells = CASE WHEN excluded.cells = '{}' THEN cells ELSE excluded.cells END, digest = excluded.digest,
                priority = CASE WHEN digest IS excluded.digest THEN priority END,
                queued = 1, discarded = 0, upload = NULL, problem = NULL
            WHERE (id, input, version, cells, queued, upload)
                IS NOT (excluded.id, excluded.input, excluded.version, excluded.cells, 1, NULL)""",
            [(number, *case) for number, case in sorted(placed.items())],
        )
        # Tables of answers find their cases by id, so an id that has passed to other content is made distinct.
        database.execute(
            """UPDATE cases SET id = id || ' (case ' || number || ')'
            WHERE state = 'removed' AND id IN (SELECT id FROM cases WHERE queued)"""
        )
        draw_doubles(database, first_new)
        return list(placed)

    def _numbered(self, cases: Sequence[NewCase], first_new: int) -> dict[int, NewCase]:
        """Each case's number: that of a stored case with its content, or else a new one. Duplicates are left out."""
        exact, by_content, unread = dict[object, int](), dict[object, int](), dict[str, int]()
        known = f"""SELECT number, id, digest, {journal.ANSWERED} AS answered, CASE WHEN digest IS NULL THEN input END
            FROM cases ORDER BY answered DESC, queued DESC, number"""
        for number, case_id, digest, is_answered, unread_file in self.store.rows(known):
            if digest:
                by_content.setdefault(self.key(digest, case_id), number)
            if digest and is_answered:  # A converted store may have answers under two names for one content. Both stay.
                exact[digest, case_id] = number
            if unread_file and not is_answered:
                unread.setdefault(unread_file, number)

        placed = {exact[a.digest, a.id]: a for a in cases if (a.digest, a.id) in exact}
        ids, copies = {case.id for case in placed.values()}, []
        for case in cases:
            if case.id in ids:
                continue
            ids.add(case.id)
            content = self.key(case.digest or case.input, case.id)
            number = by_content.get(content) or unread.pop(case.input, first_new)
            if number in placed:
                copies.append(case.id)
            else:
                placed[number], by_content[content] = case, number
                first_new += number == first_new
        if copies:
            log.warning(
                "Left out %s with the same input as another: %s.", counted(len(copies), "case"), listed(copies, 5)
            )
        return placed
