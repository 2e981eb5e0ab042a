"""A real hub under simulated members: its memory, the time of a reservation, and the time of the fleet's views."""

import argparse
import http.client
import itertools
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from touchstone.core.hub import KEY_VARIABLE, NOTIFY_VARIABLE, URL_VARIABLE, WAKE_PATH, tokens
from touchstone.core.hub.messages import Amount, Call, CheckIn, Holdings, Reply, Reservation, Run, Status
from touchstone.core.reporting.report import FindingSummary, LoopSummary, Report, RunSummary, Tally

TOUCHSTONE = Path(sys.executable).with_name("touchstone")
KEY = tokens.new_key()
LOOPS = ("code", "naming")
RUNNERS, WAKE_SECONDS, HISTORY_DAYS, CALLS = 4, 900, 60, 30
NOW = datetime.now(UTC).replace(microsecond=0)
_SPENT = tuple(Call(id=f"call-{n}", month=f"{NOW:%Y-%m}", usd=0.5, tokens=400_000, settled=True) for n in range(CALLS))


@dataclass(frozen=True)
class Hub:
    folder: Path
    port: int
    pid: int
    members: Sequence[str]

    def send(self, path: str, member: str | None, message: BaseModel | None = None) -> bytes:
        """On a new connection, as a member does."""
        token = tokens.member_token(KEY, member) if member else tokens.operator_token(KEY)
        body = message.model_dump_json() if message else None
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("POST" if body else "GET", path, body, {"Authorization": f"Bearer {token}"})
            answer = connection.getresponse()
            content = answer.read()
        if answer.status >= 300:
            raise SystemExit(f"{path} answered {answer.status}: {content[:300]!r}")
        return content

    def check_in(self, member: str, run: Run | None = None, calls: tuple[Call, ...] = _SPENT) -> Reply:
        request = CheckIn(holdings=_holdings(run, calls), ended=None if run else "by hand")
        return Reply.model_validate_json(self.send("/member/check-in", member, request))

    def view(self, *arguments: str) -> None:
        env = {KEY_VARIABLE: KEY, URL_VARIABLE: f"http://127.0.0.1:{self.port}"}
        done = subprocess.run([TOUCHSTONE, "fleet", *arguments], cwd=self.folder, env=env, capture_output=True)
        if done.returncode or not done.stdout:
            raise SystemExit(f"fleet {arguments[0]} failed: {done.stderr.decode()}")

    @property
    def peak_mib(self) -> float:
        return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) / 1024


def _holdings(run: Run | None, calls: tuple[Call, ...]) -> Holdings:
    return Holdings(calls=calls, pull_requests=1, run=run, platform="kubernetes", wake_seconds=WAKE_SECONDS)


def _report(member: str) -> Report:
    """Two loops that have each run every day, and one open pull request."""
    days = [(NOW - timedelta(days=day), loop) for day in range(HISTORY_DAYS) for loop in LOOPS]
    ending = {"outcome": "no_change", "reason": "nothing-found", "detail": "The audit found nothing to fix. " * 4}
    runs = tuple(RunSummary(loop=loop, started_at=at, finished_at=at, finding=None, **ending) for at, loop in days)
    due, url = NOW + timedelta(days=1), f"https://forge.invalid/{member}/pulls/1"
    change = {"id": "0123456789ab", "state": "awaiting_checks", "title": "Make add() add", "risk": "low", "url": url}
    return Report(
        repository=member,
        written_at=NOW,
        loops=tuple(LoopSummary(name=r.loop, next_due=due, paused=False, failing=False, last_run=r) for r in runs[:2]),
        runs=runs,
        findings=(FindingSummary(loop="code", draft=False, proof="proven", found_at=NOW, **change),),
        tallies=tuple(Tally(day=at.date(), loop=loop, engine="claude", tokens=10**6, cost_usd=1) for at, loop in days),
    )


@contextmanager
def running_hub(size: int) -> Iterator[Hub]:
    members = [f"acme/repository-{number}" for number in range(size)]
    limits = f"monthly_usd = 1e9\nmax_open_pull_requests = {size}\nmax_parallel_runs = {RUNNERS}\n"
    tables = "".join(f'[member."{slug}"]\nurl = "https://forge.invalid/{slug}.git"\n' for slug in members)
    with tempfile.TemporaryDirectory(prefix="touchstone-benchmark-") as scratch:
        Path(scratch, "touchstone-project.toml").write_text(f'version = 1\nname = "acme"\n[budget]\n{limits}{tables}')
        # Apprise is loaded as it would be. Its messages go to the hub itself, which refuses them.
        port = _free_port()
        env = {KEY_VARIABLE: KEY, NOTIFY_VARIABLE: f"json://127.0.0.1:{port}/nobody"}
        argv = [str(TOUCHSTONE), "hub", f"--port={port}", "--state=state"]
        with subprocess.Popen(argv, cwd=scratch, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            try:
                if not (process.stdout and process.stdout.readline()):
                    raise SystemExit("the hub did not start")
                yield Hub(Path(scratch), port, process.pid, members)
            finally:
                process.terminate()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def fill(hub: Hub) -> None:
    """Every member reports, and joins the queue, which is full."""
    report = _report("acme/repository")

    def join(member: str) -> None:
        hub.check_in(member, Run(job="code", loop="code"))
        own = report.model_copy(update={"repository": member})
        hub.send("/member/status", member, Status(report=own, has_history=True))

    for member in hub.members:
        hub.check_in(member)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(join, hub.members))


def wake_in_turn(hub: Hub, stop: threading.Event) -> None:
    """The rest of the fleet's traffic: each member's two check-ins and its status, every 15 minutes."""
    summary, due = _report("acme/repository").model_copy(update={"runs": (), "tallies": ()}), time.monotonic()
    for member in itertools.cycle(hub.members[RUNNERS:]):
        due += WAKE_SECONDS / len(hub.members)
        if stop.wait(max(0, due - time.monotonic())):
            return
        hub.check_in(member), hub.check_in(member), hub.send(WAKE_PATH, member)
        hub.send("/member/status", member, Status(report=summary.model_copy(update={"repository": member})))


def reservations(hub: Hub, count: int) -> list[float]:
    """The seconds of each. As many members as may run at once take a turn, reserve, settle and end, over and over."""

    def run_again(member: str) -> list[float]:
        run, chance, times = Run(job="by hand", loop="code", opens=False, urgent=True), random.Random(member), []
        for number in range(count // RUNNERS):
            hub.check_in(member, run)
            request = Reservation(holdings=_holdings(run, _SPENT), id=f"new-{number}", wanted=Amount(usd=20, tokens=1))
            started = time.perf_counter()
            reply = Reply.model_validate_json(hub.send("/member/reservation", member, request))
            times.append(time.perf_counter() - started)
            if reply.granted.usd != 20:
                raise SystemExit(f"a reservation was refused: {reply.refusal}")
            hub.check_in(member, calls=(*_SPENT, Call(id=request.id, month=f"{NOW:%Y-%m}", usd=1, settled=True)))
            time.sleep(chance.uniform(0, 0.2))
        return times

    stop = threading.Event()
    with ThreadPoolExecutor(RUNNERS + 1) as pool:
        others = pool.submit(wake_in_turn, hub, stop)
        try:
            return [each for times in pool.map(run_again, hub.members[:RUNNERS]) for each in times]
        finally:
            stop.set()
            others.result()


def _median_ms(work: Callable[[], object], rounds: int, pause: float = 0) -> str:
    times = []
    for _ in range(rounds):
        time.sleep(pause)
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return f"{1000 * statistics.median(times):,.0f} ms"


def measure(size: int, count: int, rounds: int) -> Iterator[tuple[str, str]]:
    with running_hub(size) as hub:
        fill(hub)
        cuts = statistics.quantiles(reservations(hub, count), n=100)
        yield "A reservation, median", f"{1000 * cuts[49]:.1f} ms"
        yield "A reservation, 99th percentile", f"{1000 * cuts[98]:.1f} ms"
        for view in ("status", "inbox", "usage"):
            yield f"`fleet {view}`", _median_ms(partial(hub.view, view), rounds)
        # The pause outlasts the page's cache.
        yield "The dashboard's first page", _median_ms(lambda: hub.send("/", None), rounds, pause=5.1)
        yield "`/metrics`", _median_ms(lambda: hub.send("/metrics", None), rounds, pause=5.1)
        yield "The hub's peak resident memory", f"{hub.peak_mib:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hub", description=__doc__)
    parser.add_argument("--members", type=int, nargs="+", default=[1000, 10_000], metavar="N")
    parser.add_argument("--reservations", type=int, default=1000, metavar="N")
    parser.add_argument("--rounds", type=int, default=3, help="samples of each view (default: %(default)s)")
    args = parser.parse_args()
    for size in args.members:
        print(f"\n| With {size:,} members | |\n|---|---|")
        for title, figure in measure(size, args.reservations, args.rounds):
            print(f"| {title} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
