"""A repository's report: made from its state, and kept in a file for the fleet's views."""

from pydantic import ValidationError

from touchstone.core.report import Health, LoopSummary, MemberView, Report
from touchstone.pipeline.desk import Desk, open_desk
from touchstone.pipeline.repository import Repository
from touchstone.pipeline.timetable import standings
from touchstone.state import summaries
from touchstone.state.folder import StateFolder
from touchstone.system import clock, folders


def make_report(desk: Desk) -> Report:
    now, database = clock.now(), desk.database
    loops = (
        LoopSummary(
            name=loop.name,
            next_due=loop.next_due,
            paused=loop.pause is not None,
            failing=desk.is_failing(loop.name),
            last_run=next(iter(summaries.latest_runs(database, loop.name, 1)), None),
        )
        for loop in standings(desk, now)
    )
    tallied_to = summaries.position(database, now)
    earlier = _earlier(desk.repository.state, tallied_to)
    return Report(
        repository=desk.repository.name,
        written_at=now,
        loops=tuple(loops),
        runs=summaries.latest_runs(database),
        findings=summaries.current_findings(database, now),
        tallied_to=tallied_to,
        tallies=earlier.tallies if earlier else summaries.tallies(database, now),
        briefs=earlier.briefs if earlier else summaries.brief_tallies(database, now),
    )


def _earlier(state: StateFolder, tallied_to: str) -> Report | None:
    """The last report, if its tallies still hold. Most wakes then need not add up a year again."""
    try:
        report = Report.model_validate_json(state.report.read_bytes())
    except (OSError, ValidationError):
        return None
    return report if report.tallied_to == tallied_to else None


def write_report(desk: Desk) -> None:
    folders.write_privately(desk.repository.state.report, make_report(desk).model_dump_json().encode())


def local_view(repository: Repository) -> MemberView:
    with open_desk(repository, create=False) as desk:
        report = make_report(desk)
    problems = tuple(f'the loop "{loop.name}" keeps failing' for loop in report.loops if loop.failing)
    paused = bool(report.loops) and all(loop.paused for loop in report.loops)
    health: Health = "failing" if problems else "paused" if paused else "healthy"
    return MemberView(name=repository.name, health=health, problems=problems, report=report)
