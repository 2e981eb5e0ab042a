"""`touchstone merge-order`"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from touchstone.app.repository import connect_forge, open_repository
from touchstone.cli import options, output
from touchstone.cli.progress import working
from touchstone.cli.tables import say_table
from touchstone.core.sanitize import first_few, shorten
from touchstone.ports.forge import read_only
from touchstone.worker.merge_order.changes import read_changes, scratch_mirror
from touchstone.worker.merge_order.order import MOST_PAIRS, MergeOrder, Overlap, Step, merge_order

_PATHS_SHOWN = 3


def configure(parser: ArgumentParser) -> None:
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    repository = open_repository(args.config)
    forge = read_only(connect_forge(repository))
    with working("trying merges"), scratch_mirror(repository.state.mirror) as mirror:
        order = merge_order(mirror, read_changes(forge, mirror, forge.open_pull_requests()))
    if not args.json:
        _say(order)
    facts = {"order": list(map(_facts, order.steps)), "overlaps": list(map(asdict, order.overlaps))}
    return output.answer(args, {**facts, "has_all_overlaps": order.has_all_overlaps})


def _facts(step: Step) -> dict[str, object]:
    change, names = step.change, ("number", "url", "title", "author", "ours", "draft", "base")
    found = {"files": sorted(change.files), "conflicts": list(step.conflicts), "detail": change.fault}
    return {name: getattr(change.pull, name) for name in names} | {"merge": step.verdict, **found}


def _say(order: MergeOrder) -> None:
    if not order.steps:
        output.say("No pull request is open.")
        return
    say_table(("Order", "Number", "By", "Into", "Title", "Merge"), (_row(*each) for each in enumerate(order.steps, 1)))
    output.say()
    if order.overlaps:
        say_table(("Overlap", "Same files", "Conflicts"), map(_overlap_row, order.overlaps))
    if not order.has_all_overlaps:
        output.say(f"Only {MOST_PAIRS:,} pairs were compared, and there are more. The order allows for them all.")
    elif not order.overlaps:
        output.say("No two change the same file.")


def _row(place: int, step: Step) -> list[str]:
    pull, paths = step.change.pull, _few(list(step.conflicts))
    merge = {
        "clean": "clean",
        "conflicts-with-earlier": f"conflicts after those above: {paths}",
        "conflicts-with-base": f"conflicts with {pull.base} now: {paths}",
        "unknown": f"unknown, as {step.change.fault}",
    }[step.verdict]
    title = ("(draft) " if pull.draft else "") + shorten(" ".join(pull.title.split()), 60)
    return [str(place), f"#{pull.number}", "Touchstone" if pull.ours else pull.author, pull.base, title, merge]


def _overlap_row(overlap: Overlap) -> list[str]:
    conflicts = "not tried" if overlap.conflicts is None else _few(overlap.conflicts)
    return ["#{} and #{}".format(*overlap.numbers), _few(overlap.files), conflicts]


def _few(paths: list[str]) -> str:
    return " ".join(first_few(paths, _PATHS_SHOWN).split()) or "none"
