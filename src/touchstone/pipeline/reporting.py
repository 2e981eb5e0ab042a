"""A repository's report: made from its state, and kept in a file for the fleet's views."""

from touchstone.core.report import Health, LoopSummary, MemberView, Report
from touchstone.pipeline.desk import Desk, open_desk
from touchstone.pipeline.repository import Repository
from touchstone.pipeline.timetable import standings
from touchstone.state import summaries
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
    return Report(
        repository=desk.repository.name,
        written_at=now,
        loops=tuple(loops),
        runs=summaries.latest_runs(database),
        findings=summaries.current_findings(database, now),
        tallies=summaries.tallies(database, now),
        briefs=summaries.brief_tallies(database, now),
    )


def write_report(desk: Desk) -> None:
    folders.write_privately(desk.repository.state.report, make_report(desk).model_dump_json().encode())


def local_view(repository: Repository) -> MemberView:
    with open_desk(repository, create=False) as desk:
        report = make_report(desk)
    problems = tuple(f'the loop "{loop.name}" keeps failing' for loop in report.loops if loop.failing)
    paused = bool(report.loops) and all(loop.paused for loop in report.loops)
    health: Health = "failing" if problems else "paused" if paused else "healthy"
    return MemberView(name=repository.name, health=health, problems=problems, report=report)
