"""The tables of the answer database."""

import sqlite3

FORMAT_VERSION = 3
APPLICATION_ID = int.from_bytes(b"Cchb")

TABLES = """
CREATE TABLE model (fingerprint TEXT NOT NULL, schema TEXT NOT NULL, layout TEXT NOT NULL);

CREATE TABLE cases (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    input TEXT NOT NULL,
    digest TEXT, -- Of the content. Once it is set, it never changes.
    version TEXT, -- The file's size and times when it had that content.
    cells TEXT NOT NULL DEFAULT '{}', -- The served table's other columns, as JSON.
    upload TEXT,
    uploader TEXT,
    discarded INTEGER NOT NULL DEFAULT 0, -- An upload that was removed.
    queued INTEGER NOT NULL DEFAULT 1,
    needed INTEGER NOT NULL DEFAULT 1, -- How many reviewers are to decide it.
    decisions INTEGER NOT NULL DEFAULT 0,
    disputed INTEGER NOT NULL DEFAULT 0, -- The decisions differ, and none is final.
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
CREATE INDEX disputed_cases ON cases (queued) WHERE disputed;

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
    sequence INTEGER NOT NULL, -- Orders the rows of actions, finals and renames.
    learnt INTEGER NOT NULL DEFAULT 0, -- The model that the reviewer saw had learnt from the rows up to this one.
    joined INTEGER NOT NULL DEFAULT 0,
    saw_guess INTEGER,
    saw_labels INTEGER NOT NULL DEFAULT 0,
    accepted INTEGER,
    first_guess TEXT NOT NULL DEFAULT 'null',
    PRIMARY KEY (number, reviewer, revision)
) WITHOUT ROWID;
CREATE INDEX decisions_in_order ON actions (sequence) WHERE kind != 'answer';

CREATE TABLE finals (
    number INTEGER NOT NULL REFERENCES cases,
    revision INTEGER NOT NULL,
    reviewer TEXT NOT NULL,
    value TEXT NOT NULL,
    time TEXT NOT NULL,
    model TEXT NOT NULL,
    sequence INTEGER NOT NULL,
    PRIMARY KEY (number, revision)
) WITHOUT ROWID;

-- A new name for a concept, or, with `concept`, for one of its values or a class.
CREATE TABLE renames (
    sequence INTEGER PRIMARY KEY, concept TEXT, old TEXT NOT NULL, new TEXT NOT NULL, reviewer TEXT, time TEXT NOT NULL
);
CREATE TABLE classes (name TEXT PRIMARY KEY, named_by TEXT NOT NULL);

-- Every concept of a model that was served, and those that people named. `rate_first` lists digests, as JSON.
CREATE TABLE concepts (name TEXT PRIMARY KEY, definition TEXT NOT NULL, named_by TEXT, rate_first TEXT);

CREATE TABLE reviewers (key TEXT PRIMARY KEY, name TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE team (double_share REAL NOT NULL, sequence INTEGER NOT NULL);
INSERT INTO team VALUES (0, 0);

CREATE TABLE IF NOT EXISTS features (
    number INTEGER PRIMARY KEY REFERENCES cases, stamp TEXT NOT NULL, vector BLOB NOT NULL
);
CREATE TABLE claims (reviewer TEXT PRIMARY KEY, number INTEGER NOT NULL, until REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE passes (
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
