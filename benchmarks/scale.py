"""Works at sizes that show whether a cost grows faster than the work. The peer is not run on these."""

import sqlite3
from contextlib import closing
from pathlib import Path

from benchmarks import works
from benchmarks.subject import Measure, Subject

# Four events and two calls to a run, a run every 20 minutes up to now, and a pull request from one in ten.
_HISTORY = """
    CREATE TEMP TABLE past AS
        WITH RECURSIVE ages(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM ages WHERE n < {events} / 4)
        SELECT {events} - n AS run, strftime('%Y-%m-%dT%H:%M:%S+00:00', 'now', (-20 * n) || ' minutes') AS at,
            iif(n % 10, NULL, printf('%012x', n)) AS finding
        FROM ages ORDER BY n DESC;
    INSERT INTO runs (id, loop, dry_run, started_at, finished_at, outcome, reason, detail, finding)
        SELECT run, 'code', 0, at, at, 'no_change', 'nothing-found', 'All is well.', finding FROM past;
    INSERT INTO usage (run, at, loop, phase, engine, model, brief, input_tokens, cached_tokens, output_tokens, cost_usd)
        SELECT run, at, 'code', column1, 'codex', 'stub', 'a-brief', 90000, 400000, 8000, 0.5
        FROM past, (VALUES ('audit'), ('review'));
    INSERT INTO findings (id, loop, state, title, risk, draft, url, number, follow_ups, found_at, updated_at)
        SELECT finding, 'code', 'merged', 'Make add() add', 'low', 0, 'https://forge.invalid/' || run, run, 0, at, at
        FROM past WHERE finding IS NOT NULL;
    INSERT INTO events (at, kind, loop, finding, data) SELECT at, column1, 'code', finding, '{{}}'
        FROM past, (VALUES ('audit'), ('review'), ('verify'), ('run'));
"""


def status(subject: Subject, events: int) -> Measure:
    checkout = _with_ledger(subject, f"reported-{events}", events)
    return lambda: subject.time(checkout, "status", "--json", worked=lambda output: "no_change" in output)


def full_wake(subject: Subject, events: int, *, tallying: bool = False) -> Measure:
    """With `tallying`, each adds up the year again, as a wake does after a run and once a day."""
    checkout = _with_ledger(subject, f"woken-{events}-{tallying}", events)
    database = _database(checkout)

    def worked(output: str) -> bool:
        database.touch()  # Keeps the next wake off the quick path.
        if tallying:
            database.with_name("report.json").write_text("{}")
        return not output

    return lambda: subject.time(checkout, "run-due", worked=worked)


def _with_ledger(subject: Subject, name: str, events: int) -> Path:
    checkout = works.idle_member(subject, name)
    with closing(sqlite3.connect(_database(checkout))) as connection:
        connection.executescript(_HISTORY.format(events=events))
    return checkout


def _database(checkout: Path) -> Path:
    return Path(f"{checkout}-state", "state.sqlite")
