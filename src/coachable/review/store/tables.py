"""The tables of the answer database. The script also completes a database of format 1, which `migration` prepares."""

import sqlite3

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"Cchb")

TABLES = """
CREATE TABLE IF NOT EXISTS model (fingerprint TEXT NOT NULL, schema TEXT NOT NULL, layout TEXT NOT NULL);

CREATE TABLE cases (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    input TEXT NOT NULL,
    digest TEXT, -- Of the content. Once it is set, it never changes.
    version TEXT, -- The file's size and times when it had that content.
    cells TEXT NOT NULL DEFAULT '{}', -- The served table's other columns, as JSON.
    upload TEXT,
    discarded INTEGER NOT NULL DEFAULT 0, -- An upload that was removed.
    queued INTEGER NOT NULL DEFAULT 1,
    needed INTEGER NOT NULL DEFAULT 1, -- How many reviewers are to decide it.
    decisions INTEGER NOT NULL DEFAULT 0,
    final TEXT, -- The final decision in force, as JSON.
    priority REAL,
    label TEXT,
    probability REAL,
    problem TEXT,
    state TEXT AS (CASE WHEN NOT queued THEN 'removed' WHEN decisions >= needed OR final IS NOT NULL THEN 'done'
        WHEN problem IS NOT NULL THEN 'unreadable' WHEN priority IS NULL THEN 'unranked'
        WHEN decisions THEN 'halfway' ELSE 'open' END)
);
CREATE INDEX cases_in_order ON cases (state, priority);
CREATE INDEX cases_by_content ON cases (digest);

CREATE TABLE IF NOT EXISTS actions (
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

CREATE TABLE finals (
    number INTEGER NOT NULL REFERENCES cases,
    revision INTEGER NOT NULL,
    reviewer TEXT NOT NULL,
    value TEXT NOT NULL,
    time TEXT NOT NULL,
    model TEXT NOT NULL,
    PRIMARY KEY (number, revision)
) WITHOUT ROWID;

CREATE TABLE reviewers (key TEXT PRIMARY KEY, name TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE team (double_share REAL NOT NULL);
INSERT INTO team VALUES (0);

CREATE TABLE IF NOT EXISTS features (
    number INTEGER PRIMARY KEY REFERENCES cases, stamp TEXT NOT NULL, vector BLOB NOT NULL
);
CREATE TABLE claims (reviewer TEXT PRIMARY KEY, number INTEGER NOT NULL, until REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS passes (
    reviewer TEXT, number INTEGER, time REAL NOT NULL, PRIMARY KEY (reviewer, number)
) WITHOUT ROWID;

-- Progress is kept, not counted, so that it costs the same in a queue of any length.
CREATE TABLE tally (state TEXT PRIMARY KEY, cases INTEGER NOT NULL DEFAULT 0) WITHOUT ROWID;
INSERT INTO tally (state) VALUES ('unranked'), ('open'), ('halfway'), ('done'), ('unreadable'), ('removed');
CREATE TRIGGER case_added AFTER INSERT ON cases BEGIN
    UPDATE tally SET cases = cases + 1 WHERE state = new.state;
END;
CREATE TRIGGER case_moved AFTER UPDATE ON cases WHEN old.state != new.state BEGIN
    UPDATE tally SET cases = cases + 1 WHERE state = new.state;
    UPDATE tally SET cases = cases - 1 WHERE state = old.state;
END;
"""


def create(database: sqlite3.Connection) -> None:
    """Within the caller's transaction, which `executescript` would end."""
    statement = ""
    for line in TABLES.splitlines(keepends=True):
        if sqlite3.complete_statement(statement := statement + line):
            database.execute(statement)
            statement = ""
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
