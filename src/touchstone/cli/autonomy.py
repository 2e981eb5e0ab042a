"""`touchstone autonomy`, `accept` and `decline`, for one repository."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from touchstone.app.repository import open_repository
from touchstone.app.worker import tell_hub
from touchstone.cli import options, output
from touchstone.cli.views import answer_autonomy
from touchstone.core.outcomes import FindingRecord
from touchstone.state.store import Store, open_store
from touchstone.worker import autonomy
from touchstone.worker.reporting import local_view
from touchstone.worker.worker import locked_store

configure_autonomy = options.add_json_option


def execute_autonomy(args: Namespace) -> int:
    return answer_autonomy(args, [local_view(open_repository(args.config))])


def configure_accept(parser: ArgumentParser) -> None:
    options.add_finding_argument(parser)
    options.add_json_option(parser)


def execute_accept(args: Namespace) -> int:
    return _judge(args, "accepted", lambda store: autonomy.accept(store, args.id))


def configure_decline(parser: ArgumentParser) -> None:
    configure_accept(parser)
    parser.add_argument("--reason", metavar="TEXT", help="why; later agents are told this")


def execute_decline(args: Namespace) -> int:
    return _judge(args, "declined", lambda store: autonomy.decline(store, args.id, args.reason))


def _judge(args: Namespace, verdict: str, record: Callable[[Store], FindingRecord]) -> int:
    repository = open_repository(args.config)
    with locked_store(repository) as store:
        finding = record(store)
        now = store.standing(finding.loop)
        counts = not now or store.autonomy.is_by_present_author(repository.loop(finding.loop), finding.id)
    with open_store(repository) as store:
        tell_hub(store)
    lines = [f"{finding.loop}: {finding.id} is {verdict}."]
    if not counts:
        lines.append("It does not count, as it was made before the loop had its present model, brief and setting.")
    if now:
        lines.append(f"The loop is at {now.level} ({now.evidence}); {now.next_step}.")
    facts = {"id": finding.id, "loop": finding.loop, "verdict": verdict, "autonomy": now and now.model_dump()}
    return output.answer(args, facts, *lines)
