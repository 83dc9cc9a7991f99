"""Converts a review store of version 1 or 2. Every case keeps its number, and every action stays.

Version 1 knew a case by its id, and a reviewer by their exact spelling. Version 2 had no order of its actions across
reviews, and did not record what a reviewer had seen.
"""

import hashlib
import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable._utils.text import counted
from coachable.errors import listed
from coachable.inputs import contents
from coachable.inputs.kinds import kind_of
from coachable.tables.layout import Layout

_CLAIM_SECONDS = 15 * 60


def convert(
    database: sqlite3.Connection, folder: Path, create_tables: Callable[[sqlite3.Connection], None]
) -> list[tuple[str, str]]:
    """Within the caller's transaction. Returns the answered files that the store has no copy of yet, with digests."""
    [(version,)] = database.execute("PRAGMA user_version")
    old = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'features' AND name NOT LIKE 'sqlite%'"
    tables = [name for (name,) in database.execute(old)]
    for table in tables:
        database.execute(f"CREATE TEMP TABLE old_{table} AS SELECT * FROM {table}")
        database.execute(f"DROP TABLE {table}")
    create_tables(database)
    if version == 1:
        database.execute("ALTER TABLE old_claims RENAME time TO until")
        database.execute("UPDATE old_claims SET until = until + ?", (_CLAIM_SECONDS,))
    else:
        database.execute("UPDATE team SET double_share = (SELECT double_share FROM old_team)")
    _number_in_order(database, [table for table in ("actions", "finals") if table in tables])
    for table in tables:
        if table not in ("tally", "team"):
            _copy(database, table)
        database.execute(f"DROP TABLE old_{table}")
    _infer_acceptance(database)
    files = []
    for schema, layout in database.execute("SELECT schema, layout FROM model").fetchall():
        concepts = [(concept["name"], json.dumps(concept)) for concept in json.loads(schema)["concepts"]]
        database.executemany("INSERT INTO concepts (name, definition) VALUES (?, ?)", concepts)
        if version == 1:
            _join_spellings(database)
            files = _identify(database, folder, Layout.model_validate_json(layout))
    return files


def _copy(database: sqlite3.Connection, table: str) -> None:
    shared = "SELECT name FROM pragma_table_info(?) INTERSECT SELECT name FROM pragma_table_info(?)"
    columns = ", ".join(name for (name,) in database.execute(shared, (table, f"old_{table}")))
    database.execute(f"INSERT INTO {table} ({columns}) SELECT {columns} FROM old_{table}")


def _number_in_order(database: sqlite3.Connection, tables: list[str]) -> None:
    """By time. A review's rows keep their own order, also where the clock was put back."""
    rows = []
    for table in tables:
        database.execute(f"ALTER TABLE old_{table} ADD sequence")
        review = "number, reviewer" if table == "actions" else "number"
        query = f"SELECT max(time) OVER (PARTITION BY {review} ORDER BY revision), revision, rowid FROM old_{table}"
        rows += [(*row, table) for row in database.execute(query)]
    for sequence, (_, _, row, table) in enumerate(sorted(rows), 1):
        database.execute(f"UPDATE old_{table} SET sequence = ? WHERE rowid = ?", (sequence, row))
    database.execute("UPDATE team SET sequence = ?", (len(rows),))


def _infer_acceptance(database: sqlite3.Connection) -> None:
    """The first guess is known for decisions under the last model. Without answers, that is what was shown."""
    database.execute(
        """UPDATE actions SET first_guess = (SELECT coalesce(label, 'null') FROM cases WHERE number = actions.number)
        WHERE kind = 'decision' AND model IN (SELECT fingerprint FROM model)"""
    )
    database.execute("UPDATE actions SET accepted = value = first_guess WHERE first_guess != 'null' AND revision = 1")


def _identify(database: sqlite3.Connection, folder: Path, layout: Layout) -> list[tuple[str, str]]:
    if kind_of(layout).are_files:
        return _identify_files(database)
    if cases := database.execute("SELECT number, input FROM cases").fetchall():
        numbers, stored = zip(*cases, strict=True)
        digests = contents.as_hex(kind_of(layout).restored(stored, layout, folder).digests())
        database.executemany("UPDATE cases SET digest = ? WHERE number = ?", zip(digests, numbers, strict=True))
    return []


def _join_spellings(database: sqlite3.Connection) -> None:
    """Where one person reviewed a case under two spellings, the earlier review stays apart under a numbered name."""
    spellings = "SELECT reviewer FROM actions GROUP BY reviewer ORDER BY min(time)"
    names: dict[str, str] = {}
    for (name,) in database.execute(spellings).fetchall():
        names.setdefault(folded(name), name)
    reviews = defaultdict[tuple[int, str], list[str]](list)
    for number, name in database.execute("SELECT number, reviewer FROM actions GROUP BY 1, 2 ORDER BY max(time)"):
        reviews[number, folded(name)].append(name)
    rename = "UPDATE actions SET reviewer = ? WHERE number = ? AND reviewer = ?"
    for (number, key), (*earlier, latest) in reviews.items():
        for count, name in enumerate(earlier, 1):
            apart = f"{names[key]} (earlier review {count})"
            log.warning("%r reviewed case %d again as %r. The first review is kept as %r.", name, number, latest, apart)
            database.execute(rename, (apart, number, name))
        if latest != names[key]:
            database.execute(rename, (names[key], number, latest))
    for table in ("claims", "passes"):
        for (name,) in database.execute(f"SELECT DISTINCT reviewer FROM {table}").fetchall():
            known = names.setdefault(folded(name), name)
            database.execute(f"UPDATE OR REPLACE {table} SET reviewer = ? WHERE reviewer = ?", (known, name))
    database.executemany("INSERT INTO reviewers VALUES (?, ?)", names.items())


def _identify_files(database: sqlite3.Connection) -> list[tuple[str, str]]:
    """An answered file must be the one that was answered. The others are identified when they are next served."""
    for number, case_id in database.execute("SELECT number, id FROM cases WHERE upload IS NOT NULL").fetchall():
        digest = case_id.removeprefix("upload-")[:16]
        database.execute("UPDATE cases SET digest = ? WHERE number = ?", (digest, number))
    models = [model for (model,) in database.execute("SELECT fingerprint FROM model UNION SELECT model FROM actions")]
    answered = """SELECT number, id, input, min(time) FROM cases JOIN actions USING (number)
        WHERE upload IS NULL GROUP BY number"""
    found, lost = [], []
    for number, case_id, input, first_action in database.execute(answered).fetchall():
        file = Path(input)
        version, digest = contents.file_version(file), contents.file_digest(file)
        was_ranked = digest and _stamp(database, number) in _stamps_of(file, models)
        if was_ranked and file.stat().st_mtime <= datetime.fromisoformat(first_action).timestamp() + 0.001:
            database.execute("UPDATE cases SET digest = ?, version = ? WHERE number = ?", (digest, version, number))
            found.append((input, str(digest)))
            continue
        lost.append(case_id)
        if was_ranked:  # The features are then of the later file, and must not be used to recognise the case.
            database.execute("DELETE FROM features WHERE number = ?", (number,))
        again = "INSERT INTO cases (id, input) SELECT id, input FROM cases WHERE number = ? AND queued"
        database.execute(again, (number,))
        database.execute(
            "UPDATE cases SET queued = 0, id = id || ' (case ' || number || ')' WHERE number = ?", [number]
        )
    if lost:
        log.warning(
            "The file is gone or has changed for %s: %s. The answers are kept without an "
            "image. To join them again, serve the same pictures under the same names with the same model.",
            counted(len(lost), "answered case"),
            listed(lost, 5),
        )
    return found


def _stamp(database: sqlite3.Connection, number: int) -> str | None:
    with suppress(sqlite3.DatabaseError):  # An export goes on where only the features are damaged.
        for (stamp,) in database.execute("SELECT stamp FROM features WHERE number = ?", (number,)):
            return str(stamp)
    return None


def _stamps_of(file: Path, models: list[str]) -> set[str]:
    """What format 1 would have stored beside the features of this file."""
    status = file.stat()
    version = f"{file} {status.st_size} {status.st_mtime_ns}"
    return {hashlib.sha256(f"{model} {version}".encode()).hexdigest()[:16] for model in models}
