"""Made-up members, and a server for them."""

import contextlib
import random
import threading
from datetime import timedelta

from touchstone.core.reporting.report import FindingSummary, LoopSummary, MemberView, Report, RunSummary, Tally
from touchstone.dashboard.access import Access
from touchstone.dashboard.server import Dashboard
from touchstone.system import clock

NAMES = ("api", "billing", "cli", "docs", "mobile", "search", "web", "worker")
TITLES = (
    "Close the connection when a retry gives up",
    "Round refunds in cents, not in floats",
    "Keep the last page of a paginated export",
    "Reject an empty cursor before querying",
)
ENDINGS = (("completed", "published", TITLES[0]), *[("no_change", "nothing-found", "Nothing worth changing")] * 2)


def finding(**changes):
    values = {"id": "3f9a1c07", "loop": "code", "state": "awaiting_checks", "title": TITLES[0], "risk": "low"}
    values |= {"draft": False, "url": "https://forge.example/pull/1", "proof": None}
    return FindingSummary(**values | {"found_at": clock.now() - timedelta(hours=5)} | changes)


def run(hours_ago, outcome, reason, detail, loop="code"):
    at = clock.now() - timedelta(hours=hours_ago)
    return RunSummary(
        loop=loop, started_at=at, finished_at=at, outcome=outcome, reason=reason, detail=detail, finding=None
    )


def tally(days_ago=0, **counts):
    return Tally(day=clock.now().date() - timedelta(days_ago), loop="code", engine="claude", **counts)


def member(name="example-org/api", health="healthy", problems=(), *, runs=(), findings=(), tallies=(), due_in=3.5):
    loop = LoopSummary(
        name="code",
        next_due=clock.now() + timedelta(hours=due_in),
        paused=health == "paused",
        failing=health == "failing",
        last_run=runs[0] if runs else None,
    )
    report = Report(
        repository=name, written_at=clock.now(), loops=[loop], runs=runs, findings=findings, tallies=tallies
    )
    return MemberView(name=name, health=health, problems=problems, report=report)


def fleet(size):
    return [_busy_member(number) for number in range(size)]


def _busy_member(number):
    chance = random.Random(number)
    name = f"example-org/{NAMES[number % 8]}" + (f"-{number // 8}" if number >= 8 else "")
    if number % 40 == 20:
        return MemberView(name=name, health="down", problems=["its container has exited"])
    health, problems = {3: ("paused", []), 5: ("failing", ["the engine refused its key"])}.get(number, ("healthy", []))
    latest = chance.uniform(1, 11) + (60 if health == "paused" else 0)
    runs = [run(latest + 12 * n, *chance.choice(ENDINGS)) for n in range(14)]
    if problems:
        runs[:3] = [run(latest + 12 * n, "failed", "engine-auth", problems[0]) for n in range(3)]
    doubtful = {"state": "awaiting_human", "risk": "medium"} if number % 4 == 2 else {}
    found = finding(
        id=f"{chance.getrandbits(32):08x}", title=TITLES[number % 4], found_at=runs[2].started_at, **doubtful
    )
    tallies = []
    for day in range(56):
        cost, fate = chance.uniform(0.05, 0.9), chance.random()
        pulls = {"opened": int(fate < 0.3), "merged": int(fate < 0.22), "declined": int(0.22 <= fate < 0.3)}
        tallies.append(tally(day, tokens=int(cost * 250_000), cost_usd=cost, **pulls))
    findings = [found] if number % 8 < 3 else []
    return member(name, health, problems, runs=runs, findings=findings, tallies=tallies, due_in=12 - latest % 12)


@contextlib.contextmanager
def serving(members, host="127.0.0.1", **access):
    with Dashboard(members if callable(members) else lambda: members, Access(**access), host, 0) as dashboard:
        thread = threading.Thread(target=dashboard.serve_forever, args=[0.01])
        thread.start()
        try:
            yield dashboard.link
        finally:
            dashboard.shutdown()
            thread.join()
