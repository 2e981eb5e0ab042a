"""`touchstone status`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from dataclasses import asdict
from datetime import datetime

from touchstone.app.repository import open_repository
from touchstone.cli import options, output
from touchstone.cli.tables import say_table
from touchstone.core.outcomes import OPEN_STATES, FindingRecord
from touchstone.core.reporting.report import MemberView
from touchstone.deploy.timers.timer import timer_summary
from touchstone.state.ledger import RunRecord
from touchstone.state.store import open_store
from touchstone.system import clock
from touchstone.worker.reporting import local_view
from touchstone.worker.schedule import LoopTiming, loop_timings

_FINDINGS_SHOWN = 20


def configure(parser: ArgumentParser) -> None:
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    repository = open_repository(args.config)
    now = clock.now()
    with open_store(repository, create=False) as store:
        loops = loop_timings(store, now)
        runs = [run for loop in loops for run in store.ledger.last_runs(loop.name, 1)]
        findings = store.ledger.findings()
        coverage = {loop.name: store.coverage.figures(loop.name) for loop in loops}
    view = local_view(repository)
    if not args.json:
        _say_loops(loops, {run.loop: run for run in runs}, coverage, now)
        _say_health(view)
        _say_findings(findings)
        return 0
    facts = {
        **view.model_dump(mode="json", include={"health", "problems", "repairs"}),
        "findings": [{k: v for k, v in each.stored().items() if k != "fingerprint"} for each in findings],
        "last_runs": [asdict(run) for run in runs],
        "scheduler": timer_summary(repository),
        "loops": [_as_json(loop) | {"coverage": coverage[loop.name]} for loop in loops],
    }
    return output.answer(args, facts)


def _as_json(loop: LoopTiming) -> dict[str, object]:
    return {"name": loop.name, "next_due": loop.next_due and loop.next_due.isoformat(), "paused": bool(loop.pause)}


def _say_loops(
    loops: list[LoopTiming], runs: dict[str, RunRecord], coverage: Mapping[str, Mapping[str, str] | None], now: datetime
) -> None:
    rows = []
    for loop in loops:
        run = runs.get(loop.name)
        last = (f"{run.outcome} ({run.reason})", run.detail.partition("\n")[0]) if run else ("never", "")
        audited = "{audited} of {files} files".format(**seen) if (seen := coverage[loop.name]) else "-"
        rows.append((loop.name, _next(loop, now), audited, *last))
    say_table(("Loop", "Next run", "Audited", "Last run", "Detail"), rows)


def _say_health(view: MemberView) -> None:
    output.say(f"\nHealth: {view.health}")
    for repair in view.repairs:
        output.say(f"Repair: {repair.problem}\n  Next: {repair.next}")


def _next(loop: LoopTiming, now: datetime) -> str:
    if loop.pause:
        return "paused"
    if loop.next_due is None:
        return "by hand"
    return "due now" if loop.next_due <= now else f"{loop.next_due:%Y-%m-%d %H:%M %Z}"


def _say_findings(findings: list[FindingRecord]) -> None:
    output.say()
    if not findings:
        output.say("No findings yet.")
        return
    waiting_first = sorted(findings, key=lambda finding: finding.state not in OPEN_STATES)
    rows = [(f.id, f.state, f.risk, f.proof or "", f.title, f.url or "") for f in waiting_first[:_FINDINGS_SHOWN]]
    say_table(("Finding", "State", "Risk", "Proof", "Title", "Pull request"), rows)
    for finding in findings:
        if finding.trouble and finding.state in OPEN_STATES:
            output.say(f"{finding.id} cannot be merged as it stands: {finding.trouble}")
        if finding.waiting_for and finding.state in OPEN_STATES:
            output.say(f"{finding.id} is not merged for you: {'; '.join(finding.waiting_for.splitlines())}")
    if len(findings) > _FINDINGS_SHOWN:
        output.say(f"...and {len(findings) - _FINDINGS_SHOWN} older; --json lists them all.")
