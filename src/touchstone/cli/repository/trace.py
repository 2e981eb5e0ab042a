"""`touchstone trace`"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from touchstone.app.repository import open_repository
from touchstone.cli import options, output
from touchstone.cli.tables import say_table
from touchstone.state.store import open_store


def configure(parser: ArgumentParser) -> None:
    options.add_finding_argument(parser)
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    with open_store(open_repository(args.config), create=False) as store:
        finding = store.ledger.finding_named(args.id)
        events = store.ledger.events(finding.id)
    if args.json:
        return output.answer(args, {"finding": finding.stored(), "events": [asdict(event) for event in events]})
    output.say(f"{finding.id}: {finding.title}\nIt is {finding.state}, from the {finding.loop} loop.\n")
    say_table(("When (UTC)", "Step", "What"), ((e.at[:19].replace("T", " "), e.kind, _told(e.data)) for e in events))
    return 0


def _told(data: dict[str, object]) -> str:
    said = {key: ", ".join(value) if isinstance(value, list) else value for key, value in data.items() if value}
    return " ".join("; ".join(f"{key}: {value}" for key, value in said.items()).split())
