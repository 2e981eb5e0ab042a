"""What must hold after the soak. Each check yields what is wrong."""

from collections import Counter
from datetime import datetime, timedelta

from tests.soak.fleet import START

_FORGE_STATES = {"awaiting_human": "open", "awaiting_checks": "open"}
_USES_A_SLOT = ("completed", "no_change")
# The ledger only grows, and a month of weekly runs does not reach the limit of 100 kept logs and changes.
WEEKLY_KIB = {
    "member database": 24,
    "member mirror": 96,
    "member other files": 32,
    "member memory": 128,
    "hub disk per member": 12,
    "hub memory": 1024,
}


def pull_requests(record, _days):
    """The agent names each defect in its title."""
    for title, count in Counter(pull.title for pull in record.pulls).items():
        if count > 1:
            yield f'{count} pull requests are titled "{title}"'
    for pull in record.pulls:
        if pull.state != (wanted := record.decisions.get(pull.number, "open")):
            yield f"#{pull.number} is {pull.state}, and the maintainer left it {wanted}"
        if "touchstone:code" not in pull.labels:
            yield f"#{pull.number} has no label"


def branches(record, _days):
    wanted = {"main", *(pull.branch for pull in record.pulls if pull.state == "open")}
    for name in sorted(record.branches - wanted):
        pulls = [(pull.number, pull.state, pull.branch) for pull in record.pulls]
        yield f"{name} is left over; the forge has {pulls}, and the ledger {record.findings}"
    yield from (f"{name} is missing" for name in sorted(wanted - record.branches))


def slots(record, days):
    """Each week has one run that ends it. Only a wait in the hub's queue may merge the first week into the second."""
    first = START.replace(hour=4) + timedelta(days=record.weekday)

    def week(moment):
        return (moment - first).days // 7

    # A loop skips its slot while its pull request is open.
    used = (run for run in record.runs if run["outcome"] in _USES_A_SLOT or run["reason"] == "open-pull-request")
    ends = Counter(week(datetime.fromisoformat(run["started_at"])) for run in used)
    weeks = range(week(START), week(START + timedelta(days=days)) + 1)
    for number in weeks:
        may_lack = number == weeks[0] or (number == weeks[-1] and record.hub["waits"])
        if ends[number] > 1 or not (ends[number] or may_lack):
            yield f"the week from {first + timedelta(weeks=number):%Y-%m-%d} has {ends[number]} finished runs"


def ledger(record, _days):
    forge = Counter((pull.number, pull.state, pull.branch) for pull in record.pulls)
    ours = Counter(
        (each["number"], _FORGE_STATES.get(each["state"], each["state"]), each["branch"]) for each in record.findings
    )
    yield from (f"only the forge has {pull}" for pull in forge - ours)
    yield from (f"only the ledger has {pull}" for pull in ours - forge)
    yield from (f"{row['task']} is unfinished" for row in record.unfinished)
    yield from (f"the run of {run['started_at']} has no end" for run in record.runs if not run["outcome"])


def hub(record, _days):
    states = Counter(_FORGE_STATES.get(each["state"], each["state"]) for each in record.findings if each["number"])
    wanted = {
        "open": states["open"],
        "opened": states.total(),
        "merged": states["merged"],
        "declined": states["closed"],
        "runs": len(record.runs),
        "has_turn": 0,
    }
    for name, count in wanted.items():
        if record.hub[name] != count:
            yield f"{name} is {record.hub[name]:g} at the hub and {count} at the member"


CHECKS = {
    "Pull requests": pull_requests,
    "Branches": branches,
    "Slots": slots,
    "Ledger against forge": ledger,
    "Hub against members": hub,
}


def growth(uses):
    """In the last week, memory stays level, and a disk gains no more than the records of that week's runs."""
    last = max(uses)
    first = max(day for day in uses if day <= last - 7)
    for name, most in WEEKLY_KIB.items():
        if (grown := (uses[last][name] - uses[first][name]) * 7 / (last - first)) > most:
            yield f"{name} grows by {grown:.0f} KiB a week, and may grow by {most}"
