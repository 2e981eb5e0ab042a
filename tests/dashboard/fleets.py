"""Made-up members, and a server for them."""

import contextlib
import random
import threading
from dataclasses import replace
from datetime import timedelta

from touchstone.core.hub.fleet import FleetLimits
from touchstone.core.reporting.change import ChangeDetail
from touchstone.core.reporting.overview import FleetUse, Overview, QueueEntry
from touchstone.core.reporting.report import FindingSummary, LoopSummary, MemberView, Repair, Report, RunSummary, Tally
from touchstone.core.reporting.spread import Spread
from touchstone.core.reporting.steps import ComposeMember, next_step
from touchstone.dashboard.access import Access
from touchstone.dashboard.server import Dashboard
from touchstone.dashboard.site import Site
from touchstone.system import clock

NAMES = ("api", "billing", "cli", "docs", "mobile", "search", "web", "worker")
TITLES = (
    "Close the connection when a retry gives up",
    "Round refunds in cents, not in floats",
    "Keep the last page of a paginated export",
    "Reject an empty cursor before querying",
)
DIFF = """diff --git a/retry.py b/retry.py
index 1111111..2222222 100644
--- a/retry.py
+++ b/retry.py
@@ -1,2 +1,3 @@
 def give_up(connection):
--- a comment
+    connection.close()
+    raise GaveUp
"""
ENDINGS = (("completed", "published", TITLES[0]), *[("no_change", "nothing-found", "Nothing worth changing")] * 2)


def finding(**changes):
    values = {"id": "3f9a1c07", "loop": "code", "state": "awaiting_checks", "title": TITLES[0], "risk": "low"}
    values |= {"draft": False, "url": "https://forge.example/pull/1", "proof": None}
    return FindingSummary(**values | {"found_at": clock.now() - timedelta(hours=5)} | changes)


def run(hours_ago, outcome, reason, detail, loop="code", finding=None):
    at = clock.now() - timedelta(hours=hours_ago)
    return RunSummary(
        loop=loop, started_at=at, finished_at=at, outcome=outcome, reason=reason, detail=detail, finding=finding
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


def refused_key(view, detail="the engine refused its key"):
    service = view.name.replace("/", "-")
    step = next_step("engine-auth", "code", None, ComposeMember(view.name, service, f"secrets/{service}.env"))
    repair = Repair(reason="engine-auth", problem=f"code: engine-auth: {detail}", next=step, loops=("code",))
    return view.model_copy(update={"health": "failing", "problems": (repair.problem,), "repairs": (repair,)})


def change(**fields):
    values = {"id": "3f9a1c07", "loop": "code", "title": TITLES[0], "state": "awaiting_human", "risk": "medium"}
    values |= {"summary": "The connection stayed open.", "rationale": "The pool ran dry.", "diff": DIFF}
    values |= {"draft_reasons": ["its risk is medium"], "tokens": 41_000, "cost_usd": 0.42}
    values |= {"proof": {"status": "proven", "reason": "One test fails without the fix.", "tests": ["test_closes"]}}
    values |= {"review": {"verdict": "approve", "reason": "Every path now closes it."}}
    return ChangeDetail(**values | fields)


def fleet_use(open_pull_requests=3):
    def entries(*names):
        since = clock.now() - timedelta(minutes=12)
        return [QueueEntry(member=f"example-org/{name}", loop="code", since=since) for name in names]

    return FleetUse(
        limits=FleetLimits(monthly_usd=200, max_open_pull_requests=10, max_parallel_runs=2),
        spent_usd=121.4,
        spent_tokens=30_000_000,
        open_pull_requests=open_pull_requests,
        running=entries("web", "mobile"),
        waiting=2,
        next_up=entries("worker", "cli"),
    )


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
        id=f"{chance.getrandbits(32):08x}",
        title=TITLES[number % 4],
        proof="proven",
        found_at=runs[2].started_at,
        **doubtful,
    )
    tallies = []
    for day in range(56):
        cost, fate = chance.uniform(0.05, 0.9), chance.random()
        pulls = {"opened": int(fate < 0.3), "merged": int(fate < 0.22), "declined": int(0.22 <= fate < 0.3)}
        tallies.append(tally(day, tokens=int(cost * 250_000), cost_usd=cost, **pulls))
    findings = [found] if number % 8 < 3 else []
    view = member(name, health, runs=runs, findings=findings, tallies=tallies, due_in=12 - latest % 12)
    return refused_key(view) if problems else view


class Source:
    """`members` is a list, or a function that gives one."""

    def __init__(self, members, changes=(), use=None):
        self.read, self.changes, self.use = members if callable(members) else lambda: members, changes, use

    def overview(self, member=None):
        return replace(Overview.of_whole_reports([m for m in self.read() if member in (None, m.name)]), use=self.use)

    def change(self, member, finding):
        return next((change for change in self.changes if change.id == finding), None)

    def assignment(self, id):
        return Spread()


@contextlib.contextmanager
def serving(members, *, changes=(), use=None, cache_seconds=5, **access):
    with serving_from(Source(members, changes, use), cache_seconds, **access) as link:
        yield link


@contextlib.contextmanager
def serving_from(source, cache_seconds=5, **access):
    site = Site(source, Access(**access), cache_seconds=cache_seconds)
    with Dashboard(site, "127.0.0.1", 0) as dashboard:
        thread = threading.Thread(target=dashboard.serve_forever, args=[0.01])
        thread.start()
        try:
            yield dashboard.link
        finally:
            dashboard.shutdown()
            thread.join()
