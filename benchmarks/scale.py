"""Works at sizes that show whether a cost grows faster than the work. The peer is not run on these."""

import re
import shutil
import sqlite3
import sysconfig
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

from benchmarks import works
from benchmarks.subject import Measure, Sample, Subject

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


def map_scan(subject: Subject, *, cached: bool = False) -> Measure:
    """On real code: the Python files of the packages installed here, repeated with a changed comment if too few."""
    folder, installed = subject.folder / f"mapped-{cached}", Path(sysconfig.get_path("purelib"))
    sources = sorted(file for file in installed.rglob("*.py") if "vendor" not in str(file.relative_to(installed)))
    for number, source in enumerate(islice(cycle(sources), 5_000)):
        file = folder / str(number // len(sources)) / source.relative_to(installed)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(source.read_bytes() + b"\n# %d\n" % number)
    if cached:
        subject.call(folder, "understand", "scan")

    def measure() -> Sample:
        if cached:
            file.write_bytes(file.read_bytes() + b"changed = True\n")
        else:
            shutil.rmtree(subject.folder / "home/.cache/touchstone/maps", ignore_errors=True)
        said = "Read 1 new" if cached else r"Read [45],\d{3} new"
        return subject.time(folder, "understand", "scan", worked=lambda output: bool(re.search(said, output)))

    return measure


def _with_ledger(subject: Subject, name: str, events: int) -> Path:
    checkout = works.idle_member(subject, name)
    with closing(sqlite3.connect(_database(checkout))) as connection:
        connection.executescript(_HISTORY.format(events=events))
    return checkout


def _database(checkout: Path) -> Path:
    return Path(f"{checkout}-state", "state.sqlite")
