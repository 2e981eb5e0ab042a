"""Reads what the forge, the members and the hub each hold. Nothing here goes through Touchstone's own code."""

from dataclasses import dataclass
from statistics import mean

from tests.soak.fleet import HUB, each

_MEMBER = {
    "findings": "SELECT title, state, number, branch FROM findings",
    "runs": "SELECT started_at, outcome, reason FROM runs",
    "unfinished": "SELECT task FROM progress UNION SELECT task FROM requests",
}
_HUB = {
    "members": """
        SELECT name, pull_requests AS open, total(opened) AS opened, total(merged) AS merged,
            total(declined) AS declined, (SELECT count(*) FROM runs WHERE member = name) AS runs,
            name IN (SELECT member FROM turns) AS has_turn, name IN (SELECT member FROM waiting) AS waits
        FROM members LEFT JOIN tallies ON member = name AND NOT of_brief GROUP BY name
    """
}
# Docker's init, and its child that runs Python: the supervisor or the hub.
_MEMORY = "ps -o rss= -p 1,$(pgrep --oldest --parent 1)"
# With the lock, no wake is in the middle of its work. `du` counts nothing twice.
_MEMBER_USE = f"cd /state; flock runner.lock du -sk state.sqlite mirror.git . /tmp; {_MEMORY}"
_HUB_USE = f"du -sk --exclude='hub.sqlite*' /hub /tmp; {_MEMORY}"
# Pages move from the write-ahead log to the file at times of SQLite's choosing, so the files' sizes jump.
_DATABASE_KIB = "SELECT page_count * page_size / 1024 AS size FROM pragma_page_count, pragma_page_size"


@dataclass(frozen=True)
class Record:
    """One member, as each of the three sees it."""

    weekday: int
    decisions: dict
    pulls: list
    branches: set
    findings: list
    runs: list
    unfinished: list
    hub: dict


def records(fleet, decisions):
    def of_member(slug):
        repository = fleet.repositories[slug]
        decided = {number: state for (member, number), state in decisions.items() if member == slug}
        seen = {"pulls": repository.pull_requests(), "branches": set(repository.branches())}
        return slug, Record(fleet.weekdays[slug], decided, **seen, **fleet.query(slug, **_MEMBER), hub=hub[slug])

    hub = {row.pop("name"): row for row in fleet.query(HUB, **_HUB)["members"]}
    return dict(each(of_member, fleet.repositories))


def use(fleet):
    """Disk and resident memory in KiB: the members' mean, and the hub's."""

    def measure(name, script):
        return [int(line.split()[0]) for line in fleet.output(name, "sh", "-ec", script).splitlines()]

    members = each(lambda slug: measure(slug, _MEMBER_USE), fleet.repositories)
    database, mirror, state, temporary, *memory = map(mean, zip(*members, strict=True))
    hub_state, hub_temporary, *hub_memory = measure(HUB, _HUB_USE)
    hub_state += fleet.query(HUB, rows=_DATABASE_KIB)["rows"][0]["size"]
    return {
        "member database": database,
        "member mirror": mirror,
        "member other files": state + temporary,
        "member memory": sum(memory),
        "hub disk per member": (hub_state + hub_temporary) / len(members),
        "hub memory": sum(hub_memory),
    }
