"""From format 1, which knew a case by its id and a reviewer by their exact spelling."""

import hashlib
import sqlite3
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable._utils.text import counted
from coachable.errors import listed
from coachable.inputs import contents
from coachable.inputs.kinds import kind_of
from coachable.review.store import tables
from coachable.review.store.keeping import keep
from coachable.tables.options import Layout

_COLUMNS = "number, id, input, upload, queued, decisions, priority, label, probability, problem"
_CLAIM_SECONDS = 15 * 60


def from_version_1(database: sqlite3.Connection, folder: Path, layout: Layout | None, keep_files: bool) -> None:
    """Within one transaction. Every case keeps its number, and every action stays."""
    for table in ("cases", "claims"):
        database.execute(f"CREATE TEMP TABLE old_{table} AS SELECT * FROM {table}")
    for table in ("cases", "claims", "tally"):
        database.execute(f"DROP TABLE {table}")
    tables.create(database)
    database.execute(f"INSERT INTO cases ({_COLUMNS}) SELECT {_COLUMNS} FROM old_cases")
    database.execute("INSERT INTO claims SELECT reviewer, number, time + ? FROM old_claims", (_CLAIM_SECONDS,))
    for table in ("cases", "claims"):
        database.execute(f"DROP TABLE old_{table}")
    _join_spellings(database)
    if layout and kind_of(layout).are_files:
        _identify_files(database, folder, keep_files)
    elif layout and (cases := database.execute("SELECT number, input FROM cases").fetchall()):
        numbers, stored = zip(*cases, strict=True)
        digests = contents.as_hex(kind_of(layout).restored(stored, layout, folder).digests())
        database.executemany("UPDATE cases SET digest = ? WHERE number = ?", zip(digests, numbers, strict=True))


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


def _identify_files(database: sqlite3.Connection, folder: Path, keep_files: bool) -> None:
    """An answered file must be the one that was answered. The others are identified when they are next served."""
    for number, case_id in database.execute("SELECT number, id FROM cases WHERE upload IS NOT NULL").fetchall():
        digest = case_id.removeprefix("upload-")[:16]
        database.execute("UPDATE cases SET digest = ? WHERE number = ?", (digest, number))
    models = [model for (model,) in database.execute("SELECT fingerprint FROM model UNION SELECT model FROM actions")]
    answered = """SELECT number, id, input, min(time) FROM cases JOIN actions USING (number)
        WHERE upload IS NULL GROUP BY number"""
    lost = []
    for number, case_id, input, first_action in database.execute(answered).fetchall():
        file = Path(input)
        version, digest = contents.file_version(file), contents.file_digest(file)
        was_ranked = digest and _stamp(database, number) in _stamps_of(file, models)
        if was_ranked and file.stat().st_mtime <= datetime.fromisoformat(first_action).timestamp() + 0.001:
            database.execute("UPDATE cases SET digest = ?, version = ? WHERE number = ?", (digest, version, number))
            if keep_files:
                keep(folder, input, digest)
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
