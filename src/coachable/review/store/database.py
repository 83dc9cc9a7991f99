"""The review store: a folder with one SQLite database, and the images that reviewers uploaded."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from coachable.errors import InputError
from coachable.schema import Schema
from coachable.tables.options import Layout

FORMAT_VERSION = 1
DATABASE = "review.sqlite"
_APPLICATION_ID = int.from_bytes(b"Cchb")

_TABLES = """
CREATE TABLE model (fingerprint TEXT NOT NULL, schema TEXT NOT NULL, layout TEXT NOT NULL);

CREATE TABLE cases (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    input TEXT NOT NULL,
    upload TEXT,
    queued INTEGER NOT NULL DEFAULT 1,
    decisions INTEGER NOT NULL DEFAULT 0,
    priority REAL,
    label TEXT,
    probability REAL,
    problem TEXT,
    state TEXT AS (CASE WHEN NOT queued THEN 'removed' WHEN decisions THEN 'done'
        WHEN problem IS NOT NULL THEN 'unreadable' WHEN priority IS NULL THEN 'unranked' ELSE 'open' END)
);
CREATE INDEX cases_in_order ON cases (state, priority);

CREATE TABLE actions (
    number INTEGER NOT NULL REFERENCES cases,
    reviewer TEXT NOT NULL,
    revision INTEGER NOT NULL,
    kind TEXT NOT NULL,
    name TEXT,
    value TEXT NOT NULL,
    unsure INTEGER NOT NULL,
    override INTEGER NOT NULL,
    time TEXT NOT NULL,
    model TEXT NOT NULL,
    PRIMARY KEY (number, reviewer, revision)
) WITHOUT ROWID;

CREATE TABLE features (number INTEGER PRIMARY KEY REFERENCES cases, stamp TEXT NOT NULL, vector BLOB NOT NULL);
CREATE TABLE claims (reviewer TEXT PRIMARY KEY, number INTEGER NOT NULL, time REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE passes (reviewer TEXT, number INTEGER, time REAL NOT NULL, PRIMARY KEY (reviewer, number)) WITHOUT ROWID;

-- Progress is kept, not counted, so that it costs the same in a queue of any length.
CREATE TABLE tally (state TEXT PRIMARY KEY, cases INTEGER NOT NULL DEFAULT 0) WITHOUT ROWID;
INSERT INTO tally (state) VALUES ('unranked'), ('open'), ('done'), ('unreadable'), ('removed');
CREATE TRIGGER case_added AFTER INSERT ON cases BEGIN
    UPDATE tally SET cases = cases + 1 WHERE state = new.state;
END;
CREATE TRIGGER case_moved AFTER UPDATE ON cases WHEN old.state != new.state BEGIN
    UPDATE tally SET cases = cases + 1 WHERE state = new.state;
    UPDATE tally SET cases = cases - 1 WHERE state = old.state;
END;
"""


class StoreFailure(OSError):
    """The disk is full or faulty, the database is damaged, or another program holds it."""


def store_folder(model: Path, chosen: Path | None) -> Path:
    """The chosen folder, or one beside the model's."""
    model = model.resolve()
    if chosen and chosen.resolve().is_relative_to(model):
        raise InputError(f"{chosen} lies in the model's folder, which holds only the model. Choose another --store.")
    return chosen or model.with_name(f"{model.name}-review")


class Store:
    """One connection, which threads take in turn. A transaction is on disk when its block ends."""

    def __init__(self, folder: Path, create: bool = True) -> None:
        self.folder, self.path = folder.absolute(), folder.absolute() / DATABASE
        if sqlite3.sqlite_version_info < (3, 31):  # For generated columns.
            raise InputError(
                f"Reviews need SQLite 3.31 or newer, and this Python has {sqlite3.sqlite_version}. Use a newer build."
            )
        if not create and not self.path.is_file():
            raise InputError(f"{folder} holds no reviews. Give the folder that `coachable serve` used with --store.")
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = threading.RLock()
        try:
            with ExitStack() as on_failure:
                self._connection = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
                on_failure.callback(self.close)
                self._prepare()
                if create:  # An export writes nothing, so it may still read what is intact.
                    self._require_intact()
                on_failure.pop_all()
        except (sqlite3.Error, StoreFailure) as error:
            cause = error.__cause__ or error
            raise InputError(f"{self.path} cannot be opened: {cause}. Choose another folder with --store.") from error

    def _prepare(self) -> None:
        if self._is_empty():
            self._create()
        [(application,)], [(version,)] = self.rows("PRAGMA application_id"), self.rows("PRAGMA user_version")
        if application != _APPLICATION_ID:
            raise InputError(f"{self.path} is not a database of reviews. Choose another folder with --store.")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {version}, and this coachable reads up to {FORMAT_VERSION}. "
                "Upgrade coachable to open it."
            )
        self._connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")

    def _require_intact(self) -> None:
        try:
            [(finding,)] = self.rows("PRAGMA quick_check(1)")
        except StoreFailure as failure:
            finding = str(failure.__cause__)
        if finding != "ok":
            raise InputError(
                f"{self.path} is damaged: {finding.splitlines()[-1]}. Restore it from a backup, or save what can "
                "be read with `coachable export-answers` and choose another folder with --store."
            )

    @contextmanager
    def _failing_as(self, outcome: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise StoreFailure(f"{outcome}, because the store failed: {error} ({DATABASE}).") from error

    def _is_empty(self) -> bool:
        return not self.rows("SELECT 1 FROM sqlite_master")

    def _create(self) -> None:
        marks = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
        try:
            self._connection.executescript(f"PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {_TABLES} {marks} COMMIT;")
        except sqlite3.OperationalError:  # Another process may have come first.
            self._connection.rollback()
            if self._is_empty():
                raise

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def rows(self, query: str, *parameters: object) -> list[Any]:
        with self._failing_as("The reviews could not be read"), self._lock:
            return self._connection.execute(query, parameters).fetchall()

    def stream(self, query: str) -> Iterator[Sequence[Any]]:
        """The rows of a long query as of one moment, through a connection that keeps nobody waiting."""
        with self._failing_as("The reviews could not be read"), closing(sqlite3.connect(self.path)) as connection:
            yield from connection.execute(query)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._failing_as("Nothing was saved"), self._lock, self._connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def described(self) -> tuple[Schema, Layout]:
        """The schema and layout of the model that was served last."""
        found = self.rows("SELECT schema, layout FROM model")
        if not found:
            raise InputError(f"{self.folder} holds no reviews.")
        try:
            return Schema.model_validate_json(found[0][0]), Layout.model_validate_json(found[0][1])
        except ValidationError as error:
            raise StoreFailure(f"{self.path} is damaged: its description of the model cannot be read.") from error

    def adopt(self, fingerprint: str, schema: Schema, layout: Layout) -> None:
        """Go on with this model. If another was served before, the answers are kept and the queue is ranked again."""
        with self.transaction() as database:
            known = database.execute("SELECT fingerprint FROM model").fetchone()
            if known == (fingerprint,):
                return
            if known and (lost := _what_is_lacking(*self.described(), schema, layout)):
                raise InputError(
                    f"The reviews in {self.folder} were made with a model that has {lost}, and this one does not. "
                    "Choose another folder with --store."
                )
            described = (fingerprint, schema.model_dump_json(), layout.model_dump_json())
            database.execute("DELETE FROM model")
            database.execute("INSERT INTO model VALUES (?, ?, ?)", described)
            database.execute("UPDATE cases SET priority = NULL")


def _what_is_lacking(old: Schema, old_layout: Layout, new: Schema, layout: Layout) -> str | None:
    """Something that stored answers may mention and the new model would not understand."""
    if (old_layout.input_kind, old_layout.input) != (layout.input_kind, layout.input):
        return f"the {old_layout.input_kind} input {', '.join(old_layout.input)}"
    for role, before, after in (("target", [old.target], [new.target]), ("concept", old.concepts, new.concepts)):
        values = {(concept.name, concept.kind): set(concept.values) for concept in after}
        for concept in before:
            if (concept.name, concept.kind) not in values:
                return f"the {concept.kind} {role} {concept.name!r}"
            if gone := set(concept.values) - values[concept.name, concept.kind]:
                return f"the value {min(gone)!r} of {concept.name!r}"
    return None
