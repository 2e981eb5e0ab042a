"""Prints `trace`, for one repository or for a fleet."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from touchstone.cli import output
from touchstone.cli.tables import say_table
from touchstone.state.ledger import Entry


def answer_trace(args: Namespace, finding: Mapping[str, object], events: Sequence[Entry]) -> int:
    if args.json:
        return output.answer(args, {"finding": finding, "events": [asdict(event) for event in events]})
    name, title, state, loop = map(finding.get, ("id", "title", "state", "loop"))
    output.say(f"{name}: {title}\nIt is {state}, from the {loop} loop.\n")
    say_table(
        ("When (UTC)", "Step", "What"), ((e.at[:19].replace("T", " "), e.kind, _describe_event(e.data)) for e in events)
    )
    return 0


def _describe_event(data: dict[str, object]) -> str:
    said = {key: ", ".join(map(str, each)) if isinstance(each, list) else each for key, each in data.items() if each}
    return " ".join("; ".join(f"{key}: {value}" for key, value in said.items()).split())
