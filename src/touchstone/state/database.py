"""The SQLite file: its schema, its versions and its transactions."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from touchstone.core.errors import TouchstoneError

# Entry N takes a database from version N to N + 1. Released entries never change.
MIGRATIONS = (
    """
    CREATE TABLE slots (
        loop TEXT PRIMARY KEY, schedule TEXT NOT NULL, due_at TEXT NOT NULL,
        done INTEGER NOT NULL, tries INTEGER NOT NULL, waits INTEGER NOT NULL, retry_at TEXT
    );
    CREATE TABLE progress (task TEXT PRIMARY KEY, publishing INTEGER NOT NULL, content TEXT NOT NULL);
    CREATE TABLE requests (task TEXT PRIMARY KEY, content TEXT NOT NULL);
    CREATE TABLE holds (subject TEXT PRIMARY KEY, reason TEXT NOT NULL, detail TEXT NOT NULL, until TEXT);
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, loop TEXT NOT NULL, dry_run INTEGER NOT NULL, started_at TEXT NOT NULL,
        finished_at TEXT, outcome TEXT, reason TEXT, detail TEXT, finding TEXT
    );
    CREATE INDEX runs_by_loop ON runs (loop, id);
    CREATE INDEX unfinished_runs ON runs (id) WHERE outcome IS NULL;
    CREATE TABLE usage (
        run INTEGER NOT NULL, at TEXT NOT NULL, loop TEXT NOT NULL, phase TEXT NOT NULL,
        engine TEXT NOT NULL, model TEXT, brief TEXT, input_tokens INTEGER NOT NULL, cached_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL, cost_usd REAL
    );
    CREATE INDEX usage_by_loop ON usage (loop, at);
    CREATE TABLE findings (
        id TEXT PRIMARY KEY, loop TEXT NOT NULL, state TEXT NOT NULL, title TEXT NOT NULL, risk TEXT NOT NULL,
        branch TEXT, draft INTEGER NOT NULL, url TEXT, number INTEGER, head TEXT, proof TEXT,
        fingerprint TEXT, follow_ups INTEGER NOT NULL, cleared TEXT, waiting_for TEXT, rejection TEXT, memory TEXT,
        found_at TEXT NOT NULL, updated_at TEXT NOT NULL
    );
    CREATE INDEX findings_by_state ON findings (state);
    CREATE TABLE coverage (
        loop TEXT NOT NULL, path TEXT NOT NULL, content TEXT NOT NULL, passes_left INTEGER NOT NULL, at TEXT NOT NULL,
        PRIMARY KEY (loop, path)
    ) WITHOUT ROWID;
    CREATE TABLE events (
        id INTEGER PRIMARY KEY, at TEXT NOT NULL, kind TEXT NOT NULL, loop TEXT, finding TEXT, data TEXT NOT NULL
    );
    CREATE INDEX events_by_finding ON events (finding) WHERE finding IS NOT NULL;
    CREATE TRIGGER events_never_change BEFORE UPDATE ON events
        BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
    CREATE TRIGGER events_never_go BEFORE DELETE ON events
        BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
    """,
    """
    ALTER TABLE usage ADD COLUMN booked_tokens INTEGER;
    ALTER TABLE usage ADD COLUMN booked_usd REAL;
    ALTER TABLE runs ADD COLUMN cause TEXT;
    ALTER TABLE findings ADD COLUMN trouble TEXT;
    ALTER TABLE findings ADD COLUMN ended_at TEXT;
    """,
    "ALTER TABLE findings ADD COLUMN faulty INTEGER NOT NULL DEFAULT 0;",
    """
    ALTER TABLE coverage ADD COLUMN next_line INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE coverage ADD COLUMN unread INTEGER NOT NULL DEFAULT 0;
    """,
    """
    CREATE TABLE changes (id TEXT NOT NULL, run INTEGER NOT NULL, revision INTEGER NOT NULL, content TEXT NOT NULL);
    CREATE INDEX changes_by_id ON changes (id);
    CREATE INDEX runs_by_finding ON runs (finding) WHERE finding IS NOT NULL;
    CREATE INDEX usage_by_run ON usage (run);
    """,
    "ALTER TABLE usage ADD COLUMN reservation TEXT;",
    """
    ALTER TABLE findings ADD COLUMN leads TEXT NOT NULL DEFAULT '';
    ALTER TABLE findings ADD COLUMN assignment TEXT;
    ALTER TABLE runs ADD COLUMN assignment TEXT;
    CREATE TABLE lead_findings (finding TEXT PRIMARY KEY, lead TEXT, rule TEXT);
    CREATE TABLE tried_leads (
        key TEXT NOT NULL, shadow INTEGER NOT NULL, title TEXT NOT NULL, reason TEXT NOT NULL, tries INTEGER NOT NULL,
        loop TEXT NOT NULL, PRIMARY KEY (key, shadow)
    );
    CREATE TABLE flaky_tests (file TEXT NOT NULL, name TEXT NOT NULL, at TEXT NOT NULL, PRIMARY KEY (file, name));
    CREATE TABLE assignments (id TEXT PRIMARY KEY, content TEXT NOT NULL);
    """,
)
_WAIT_SECONDS = 30


class _Damaged(sqlite3.DatabaseError):
    sqlite_errorname = "SQLITE_CORRUPT"


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def rows(self, statement: str, *values: object) -> list[dict[str, Any]]:
        return [dict(row) for row in self._connection.execute(statement, values)]

    def named_rows(self, statement: str, **values: object) -> list[dict[str, Any]]:
        return list(self.each_named_row(statement, **values))

    def each_named_row(self, statement: str, **values: object) -> Iterator[dict[str, Any]]:
        return map(dict, self._connection.execute(statement, values))

    def execute(self, statement: str, *values: object) -> None:
        self._connection.execute(statement, values)

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(statement, rows)

    def put(self, table: str, **columns: object) -> int:
        """Insert a row, in place of any with the same key."""
        statement = f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        return self._connection.execute(statement, tuple(columns.values())).lastrowid or 0

    def snapshot(self) -> bytes:
        """The whole database at one moment. A damaged one is refused, so that it cannot replace a good backup."""
        with closing(sqlite3.connect(":memory:")) as copy:
            self._connection.backup(copy)
            (verdict,) = copy.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise _Damaged(verdict)
            return copy.serialize()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._connection.in_transaction:
            yield
            return
        self._connection.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield


@contextmanager
def open_database(file: Path, *, create: bool = True, expected: bool = False) -> Iterator[Database]:
    """Without `create`, a missing file reads as an empty database and stays missing.

    An `expected` database has been written before, so one that is missing or empty is damaged, and not new.
    """
    try:
        if expected and not file.is_file():
            raise _Damaged("the file is gone")
        if create and not file.exists():
            file.touch(mode=0o600)
        location = file if file.exists() else ":memory:"
        with closing(sqlite3.connect(location, timeout=_WAIT_SECONDS, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            if location == file:
                _check_whole(connection, file, expected)
            migrate(connection, file, MIGRATIONS)
            yield Database(connection)
    except sqlite3.DatabaseError as error:
        raise _explain(error, file) from error


def _check_whole(connection: sqlite3.Connection, file: Path, expected: bool) -> None:
    """SQLite takes a file of under two bytes for a new one, and reads zeros for the rest of a page that is cut."""
    connection.execute("BEGIN")
    with connection:
        if _version(connection) == 0 and expected:
            raise _Damaged("the file is empty")
        if file.stat().st_size % connection.execute("PRAGMA page_size").fetchone()[0]:
            raise _Damaged("the file is cut short")


def _explain(error: sqlite3.DatabaseError, file: Path) -> TouchstoneError:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        fix = "put a backup back with `touchstone restore FILE`, or with none, run `touchstone restore --empty`"
        return TouchstoneError("state-damaged", f"the database is damaged ({error}); {fix}", path=str(file))
    fix = "check that its disk has room and that this user may write there; nothing recorded was lost"
    return TouchstoneError("state-unwritable", f"cannot use the database ({error}); {fix}", path=str(file))


def migrate(connection: sqlite3.Connection, file: Path, migrations: Sequence[str]) -> None:
    while (version := _version(connection)) < len(migrations):
        try:
            connection.executescript(
                f"BEGIN IMMEDIATE; {migrations[version]} PRAGMA user_version = {version + 1}; COMMIT"
            )
        except sqlite3.OperationalError:
            connection.rollback()
            if _version(connection) == version:  # Otherwise another process has just done it.
                raise
    if version > len(migrations):
        message = f"a newer Touchstone wrote this state (version {version}; this one reads up to {len(migrations)})"
        raise TouchstoneError("state-too-new", f"{message}; upgrade Touchstone", path=str(file))


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
