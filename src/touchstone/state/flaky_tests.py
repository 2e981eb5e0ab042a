"""The tests that this runner has seen both pass and fail on one tree."""

from datetime import timedelta

from touchstone.core.candidate import Verification
from touchstone.core.leads import Location
from touchstone.state.database import Database
from touchstone.system import clock

_KEPT_DAYS, _MOST_KEPT = 30, 100


def note_flaky(database: Database, verification: Verification) -> None:
    names = {*verification.proof.flaky, *(name for gate in verification.gates for name in gate.flaky)}
    if not names:
        return
    with database.transaction():
        for file, _, name in (each.partition("::") for each in sorted(names, reverse=True)):
            database.put("flaky_tests", file=file, name=name, at=clock.now().isoformat())
        newest = "SELECT rowid FROM flaky_tests ORDER BY rowid DESC LIMIT ?"
        database.execute(f"DELETE FROM flaky_tests WHERE rowid NOT IN ({newest})", _MOST_KEPT)


def seen_flaky(database: Database) -> tuple[Location, ...]:
    """Newest first. Old ones are left out, as each costs reruns on every new base."""
    since = (clock.now() - timedelta(days=_KEPT_DAYS)).isoformat()
    rows = database.rows("SELECT file, name FROM flaky_tests WHERE at >= ? ORDER BY rowid DESC", since)
    return tuple(Location(path=row["file"], name=row["name"]) for row in rows)
