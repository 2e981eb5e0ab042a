"""The hub's SQLite file and its schema."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from touchstone.core.errors import TouchstoneError
from touchstone.state.database import Database, migrate

_MEMBER = "member TEXT NOT NULL COLLATE NOCASE REFERENCES members ON DELETE CASCADE"
LISTED = "(SELECT value FROM json_each(?))"
"""The values of a parameter that is a JSON array."""
# Entry N takes a database from version N to N + 1. Released entries never change.
MIGRATIONS = (
    f"""
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE members (
        name TEXT PRIMARY KEY COLLATE NOCASE, awaited INTEGER NOT NULL, expected_by REAL NOT NULL, heard_at REAL,
        platform TEXT NOT NULL DEFAULT 'host', wake_seconds INTEGER, pull_requests INTEGER NOT NULL DEFAULT 0,
        calls_digest TEXT, is_paused INTEGER NOT NULL DEFAULT 0, wake_from REAL, woken_at REAL NOT NULL DEFAULT 0,
        listens INTEGER NOT NULL DEFAULT 0
    ) WITHOUT ROWID;
    CREATE INDEX awaited_members ON members (name) WHERE awaited;
    CREATE INDEX members_with_pull_requests ON members (pull_requests) WHERE pull_requests > 0;
    CREATE INDEX members_by_deadline ON members (expected_by);
    CREATE TABLE pauses (
        {_MEMBER}, loop TEXT NOT NULL, id TEXT NOT NULL, paused INTEGER NOT NULL, reason TEXT, UNIQUE (member, loop)
    );
    CREATE TABLE calls (
        member TEXT NOT NULL COLLATE NOCASE, id TEXT NOT NULL, month TEXT NOT NULL, usd REAL NOT NULL,
        tokens INTEGER NOT NULL, settled INTEGER NOT NULL, PRIMARY KEY (member, id)
    ) WITHOUT ROWID;
    CREATE TABLE former_members (name TEXT PRIMARY KEY COLLATE NOCASE);
    CREATE TABLE months (month TEXT PRIMARY KEY, usd REAL NOT NULL, tokens REAL NOT NULL);
    CREATE TRIGGER call_added AFTER INSERT ON calls BEGIN
        INSERT INTO months VALUES (new.month, new.usd, new.tokens)
        ON CONFLICT DO UPDATE SET usd = round(usd + new.usd, 6), tokens = tokens + new.tokens;
    END;
    CREATE TRIGGER call_settled AFTER UPDATE ON calls BEGIN
        UPDATE months SET usd = round(usd + new.usd - old.usd, 6), tokens = tokens + new.tokens - old.tokens
        WHERE month = old.month;
    END;
    CREATE TABLE turns (
        {_MEMBER} PRIMARY KEY, job TEXT NOT NULL, loop TEXT NOT NULL, opens INTEGER NOT NULL,
        calling INTEGER NOT NULL DEFAULT 0, since REAL NOT NULL, until REAL NOT NULL
    );
    CREATE TABLE waiting (
        {_MEMBER}, job TEXT NOT NULL, loop TEXT NOT NULL, opens INTEGER NOT NULL, metered INTEGER NOT NULL,
        since REAL NOT NULL, rank REAL NOT NULL, until REAL NOT NULL, misses INTEGER NOT NULL DEFAULT 0,
        lapsed INTEGER NOT NULL DEFAULT 0, offered INTEGER NOT NULL DEFAULT 0, announced INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (member, job)
    ) WITHOUT ROWID;
    CREATE INDEX waiting_in_order ON waiting (opens, rank, metered) WHERE NOT lapsed AND NOT offered;
    CREATE INDEX waiting_by_deadline ON waiting (until) WHERE NOT lapsed;
    CREATE INDEX offers ON waiting (rank) WHERE offered;
    CREATE TABLE reports ({_MEMBER} PRIMARY KEY, tallied_to TEXT, setbacks TEXT NOT NULL, report TEXT);
    CREATE TABLE runs ({_MEMBER}, position INTEGER NOT NULL, content TEXT NOT NULL, PRIMARY KEY (member, position));
    CREATE TABLE tallies (
        {_MEMBER}, of_brief INTEGER NOT NULL, loop TEXT NOT NULL, engine TEXT NOT NULL, phase TEXT NOT NULL,
        brief TEXT NOT NULL, day TEXT NOT NULL, tokens REAL NOT NULL, unpriced_tokens REAL NOT NULL,
        cost_usd REAL NOT NULL, opened REAL NOT NULL, merged REAL NOT NULL, declined REAL NOT NULL, calls REAL NOT NULL,
        first_used TEXT, last_used TEXT, PRIMARY KEY (member, of_brief, day, loop, engine, phase, brief)
    ) WITHOUT ROWID;
    CREATE TABLE changes ({_MEMBER}, id TEXT NOT NULL, digest TEXT, content TEXT, PRIMARY KEY (member, id));
    CREATE INDEX changes_by_id ON changes (id);
    CREATE TABLE repairs (
        member TEXT NOT NULL COLLATE NOCASE, reason TEXT NOT NULL, problem TEXT NOT NULL, next TEXT NOT NULL,
        finding TEXT NOT NULL, told_at REAL, PRIMARY KEY (member, reason, finding)
    );
    CREATE INDEX repairs_by_reason ON repairs (reason, told_at);
    CREATE TABLE outbox (
        id INTEGER PRIMARY KEY, address TEXT NOT NULL, title TEXT NOT NULL, body TEXT NOT NULL, made_at REAL NOT NULL,
        tries INTEGER NOT NULL DEFAULT 0, next_at REAL NOT NULL DEFAULT 0
    );
    """,
    f"""
    CREATE TABLE standings (
        {_MEMBER} PRIMARY KEY, owner TEXT, visibility TEXT NOT NULL, languages TEXT NOT NULL, receives INTEGER NOT NULL,
        added INTEGER NOT NULL DEFAULT 0, added_on INTEGER
    );
    CREATE TABLE offered_rules (
        {_MEMBER}, id TEXT NOT NULL, digest TEXT NOT NULL, language TEXT NOT NULL, rule TEXT NOT NULL,
        finding TEXT NOT NULL, url TEXT NOT NULL, since REAL NOT NULL, was_private INTEGER NOT NULL,
        UNIQUE (member, id)
    );
    CREATE INDEX offered_rules_by_id ON offered_rules (id);
    CREATE TABLE retired_rules (digest TEXT PRIMARY KEY, reason TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE campaigns (
        name TEXT NOT NULL UNIQUE, id TEXT NOT NULL UNIQUE, since INTEGER NOT NULL,
        is_closed INTEGER NOT NULL DEFAULT 0, assignment TEXT NOT NULL
    );
    CREATE TABLE assigned (
        id TEXT NOT NULL, {_MEMBER}, action TEXT NOT NULL, stage TEXT, matches INTEGER, runs INTEGER, most_usd REAL,
        open INTEGER, drafts INTEGER, merged INTEGER, declined INTEGER, closed INTEGER, refused INTEGER,
        is_told INTEGER NOT NULL DEFAULT 1, merging TEXT NOT NULL DEFAULT '[]', progress TEXT, UNIQUE (id, member)
    );
    CREATE INDEX assigned_by_member ON assigned (member);
    """,
    f"""
    ALTER TABLE tallies ADD COLUMN reverted REAL NOT NULL DEFAULT 0;
    CREATE TABLE levels (
        {_MEMBER}, loop TEXT NOT NULL, level TEXT NOT NULL, told TEXT NOT NULL, standing TEXT NOT NULL,
        PRIMARY KEY (member, loop)
    );
    """,
)


@contextmanager
def open_hub_database(file: Path) -> Iterator[Database]:
    """Each thread opens its own. With a write-ahead log, a long read does not hold up a reservation."""
    try:
        with closing(sqlite3.connect(file, timeout=30, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON")
            migrate(connection, file, MIGRATIONS)
            yield Database(connection)
    except sqlite3.DatabaseError as error:
        fix = "check its disk; if the file is damaged, delete it; the hub learns all but its campaigns again"
        raise TouchstoneError("hub-unusable", f"cannot use the database ({error}); {fix}", path=str(file)) from error
