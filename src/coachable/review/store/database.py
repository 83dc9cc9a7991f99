"""The review store: a folder with one SQLite database, and the images that reviewers uploaded or answered."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from coachable.errors import InputError
from coachable.migrations.store import convert
from coachable.review.store import tables
from coachable.review.store.files import keep_copy

DATABASE = "review.sqlite"
_ANY_TABLE = "SELECT 1 FROM sqlite_master"


class StoreFailure(OSError):
    """The disk is full or faulty, the database is damaged, or another program holds it."""


def store_folder(model: Path, chosen: Path | None) -> Path:
    """The chosen folder, or one beside the model's."""
    model = model.resolve()
    if chosen and chosen.resolve().is_relative_to(model):
        raise InputError(f"{chosen} lies in the model's folder, which holds only the model. Choose another --store.")
    return chosen or model.with_name(f"{model.name}-review")


class Store:
    """One connection, which threads use in turn."""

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
        self._lock = threading.RLock()
        self._serving = FileLock(self.folder / "serving.lock", timeout=0, thread_local=False)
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
        if not self.rows(_ANY_TABLE):
            self._connection.execute("PRAGMA journal_mode = WAL")
            with self.transaction() as database:
                if not self.rows(_ANY_TABLE):  # Another process may have come first.
                    tables.create(database)
        [(application,)], [(version,)] = self.rows("PRAGMA application_id"), self.rows("PRAGMA user_version")
        if application != tables.APPLICATION_ID:
            raise InputError(f"{self.path} is not a database of reviews. Choose another folder with --store.")
        if version > tables.FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {version}, and this coachable reads up to {tables.FORMAT_VERSION}. "
                "Upgrade coachable to open it."
            )
        self._connection.execute("PRAGMA fullfsync = ON")
        if writes:  # An export may still read what is intact.
            self._require_intact()
        if version < tables.FORMAT_VERSION:
            self._migrate(in_place=writes)

    def _migrate(self, in_place: bool) -> None:
        if not in_place:
            original = self._connection
            self._connect(Path(self._resources.enter_context(TemporaryDirectory()), DATABASE))
            original.backup(self._connection)
        with self.transaction() as database:
            if self.rows("PRAGMA user_version") != [(tables.FORMAT_VERSION,)]:  # Another process may have come first.
                files = convert(database, self.folder, tables.create)
                for file, digest in files if in_place else ():
                    keep_copy(self.folder, file, digest)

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

    def close(self) -> None:
        with self._lock:
            self._resources.close()

    def reserve(self) -> None:
        """Hold `exclusive` until the store is closed."""
        self._resources.enter_context(self.exclusive())

    def exclusive(self) -> AbstractContextManager[object]:
        """Within the block, no other process may serve the store, or change its model or its queue."""
        try:
            return self._serving.acquire()
        except Timeout:
            raise InputError(
                f"Another `coachable serve` is using {self.folder}, and its reviewers depend on its model and "
                "its cases. Use that server, stop it, or choose another folder with --store."
            ) from None

    def rows(self, query: str, *parameters: object, **named: object) -> list[Any]:
        with self._failing_as("The reviews could not be read"), self._lock:
            return self._connection.execute(query, named or parameters).fetchall()

    def stream(self, query: str) -> Iterator[Any]:
        """The rows of a long query. It reads a snapshot on its own connection, so it blocks no other thread."""
        with self._failing_as("The reviews could not be read"), closing(sqlite3.connect(self._file)) as connection:
            yield from connection.execute(query)

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[sqlite3.Connection]:
        """A `durable` one is on disk when its block ends. Any other is quicker, and a power cut may undo it."""
        with self._failing_as("Nothing was saved"), self._lock, self._connection as connection:
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            connection.execute("BEGIN IMMEDIATE")
            yield connection
