"""The review store: a folder with one SQLite database, and the images that reviewers uploaded or answered."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import ValidationError

from coachable.errors import InputError
from coachable.review.store import migration, tables
from coachable.schema import Schema
from coachable.tables.options import Layout

DATABASE = "review.sqlite"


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
        """Without `create`, the store is only read. One of an older format is then migrated in a temporary copy."""
        self.folder, self.path = folder.absolute(), folder.absolute() / DATABASE
        if sqlite3.sqlite_version_info < (3, 31):  # For generated columns.
            raise InputError(
                f"Reviews need SQLite 3.31 or newer, and this Python has {sqlite3.sqlite_version}. Use a newer build."
            )
        if not create and not self.path.is_file():
            raise InputError(f"{folder} holds no reviews. Give the folder that `coachable serve` used with --store.")
        folder.mkdir(parents=True, exist_ok=True)
        self._lock, self._is_reserved = threading.RLock(), False
        try:
            with ExitStack() as self._resources:  # It is emptied on failure, or else by `close`.
                self._connect(self.path)
                self._prepare(create)
                self._resources = self._resources.pop_all()
        except (sqlite3.Error, StoreFailure) as error:
            cause = error.__cause__ or error
            raise InputError(f"{self.path} cannot be opened: {cause}. Choose another folder with --store.") from error

    def _connect(self, file: Path) -> None:
        self._file, self._connection = file, sqlite3.connect(file, isolation_level=None, check_same_thread=False)
        self._resources.callback(self._connection.close)

    def _prepare(self, writes: bool) -> None:
        if self._is_empty():
            self._create()
        [(application,)], [(version,)] = self.rows("PRAGMA application_id"), self.rows("PRAGMA user_version")
        if application != tables.APPLICATION_ID:
            raise InputError(f"{self.path} is not a database of reviews. Choose another folder with --store.")
        if version > tables.FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {version}, and this coachable reads up to {tables.FORMAT_VERSION}. "
                "Upgrade coachable to open it."
            )
        self._connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")
        if writes:  # An export may still read what is intact.
            self._require_intact()
        if version == 1:
            self._migrate(in_place=writes)

    def _migrate(self, in_place: bool) -> None:
        if not in_place:
            original = self._connection
            self._connect(Path(self._resources.enter_context(TemporaryDirectory()), DATABASE))
            original.backup(self._connection)
        with self.transaction() as database:
            if self.rows("PRAGMA user_version") == [(1,)]:  # Another process may have come first.
                layout = self.described()[1] if self.rows("SELECT 1 FROM model") else None
                migration.from_version_1(database, self.folder, layout, keep_files=in_place)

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
        self._connection.execute("PRAGMA journal_mode = WAL")
        with self.transaction() as database:
            if self._is_empty():  # Another process may have come first.
                tables.create(database)

    def close(self) -> None:
        with self._lock:
            self._resources.close()

    def reserve(self) -> None:
        """Until the store is closed, no other process may serve it, or change its model or its queue."""
        self._resources.enter_context(self.reserved())

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """The same for one block. The lock is SQLite's, which works on every system and ends with its process."""
        if self._is_reserved:
            yield
            return
        with closing(sqlite3.connect(self.folder / "serving.lock", timeout=0, check_same_thread=False)) as lock:
            try:
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                raise InputError(
                    f"Another `coachable serve` is using {self.folder}, and its reviewers depend on its model and "
                    "its cases. Use that server, stop it, or choose another folder with --store."
                ) from None
            self._is_reserved = True
            try:
                yield
            finally:
                self._is_reserved = False

    def rows(self, query: str, *parameters: object, **named: object) -> list[Any]:
        with self._failing_as("The reviews could not be read"), self._lock:
            return self._connection.execute(query, named or parameters).fetchall()

    def stream(self, query: str) -> Iterator[Any]:
        """The rows of a long query as of one moment, through a connection that keeps nobody waiting."""
        with self._failing_as("The reviews could not be read"), closing(sqlite3.connect(self._file)) as connection:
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
        if (known := self.rows("SELECT fingerprint FROM model")) == [(fingerprint,)]:
            return
        with self.reserved(), self.transaction() as database:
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
