"""Works at sizes that show whether a cost grows faster than the work. The peer is not run on these."""

import sqlite3
from contextlib import closing
from pathlib import Path

from benchmarks import works
from benchmarks.subject import Measure, Subject

_COPY_EVENTS = """
    WITH RECURSIVE copies(number) AS (SELECT 1 UNION ALL SELECT number + 1 FROM copies WHERE number < ?)
    INSERT INTO events (at, kind, loop, finding, data)
    SELECT at, kind, loop, finding, data FROM copies, (SELECT * FROM events ORDER BY id DESC LIMIT 1)
"""


def status(subject: Subject, events: int) -> Measure:
    checkout = _with_ledger(subject, f"reported-{events}", events)
    return lambda: subject.time(checkout, "status", "--json", worked=lambda output: "no_change" in output)


def full_wake(subject: Subject, events: int) -> Measure:
    checkout = _with_ledger(subject, f"woken-{events}", events)
    database = _database(checkout)

    def worked(output: str) -> bool:
        database.touch()  # Keeps the next wake off the quick path.
        return not output

    return lambda: subject.time(checkout, "run-due", worked=worked)


def _with_ledger(subject: Subject, name: str, events: int) -> Path:
    """The ledger is filled with copies of a real run's last event."""
    checkout = works.idle_member(subject, name)
    with closing(sqlite3.connect(_database(checkout))) as connection, connection:
        connection.execute(_COPY_EVENTS, (events,))
        if connection.execute("SELECT count(*) FROM events").fetchone()[0] < events:
            raise SystemExit("the first run left no event to copy")
    return checkout


def _database(checkout: Path) -> Path:
    return Path(f"{checkout}-state", "state.sqlite")
