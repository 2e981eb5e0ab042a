"""`touchstone storage`"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from touchstone.app.repository import open_for_upkeep
from touchstone.cli import options, output
from touchstone.cli.progress import working
from touchstone.cli.tables import say_table
from touchstone.deploy.housekeeping import storage
from touchstone.deploy.housekeeping.storage import Entry


def configure(parser: ArgumentParser) -> None:
    options.add_prune_option(parser)
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    repository = open_for_upkeep(args.config)
    with working("measuring"):
        entries = (storage.prune if args.prune else storage.survey)(repository)
    total, prunable = sum(each.bytes for each in entries), sum(each.bytes for each in entries if each.prunable)
    if not args.json:
        for folder in dict.fromkeys(each.path.parent for each in entries):
            inside = sorted((each for each in entries if each.path.parent == folder), key=lambda each: -each.bytes)
            output.say(str(folder))
            rows = ((each.path.name, _amount(each.bytes), each.holds, _what_pruning_does(each)) for each in inside)
            say_table(("Entry", "Size", "Holds", "Pruning"), rows)
            output.say()
    facts = {
        "state_dir": str(repository.state.path),
        "entries": [asdict(each) | {"path": str(each.path)} for each in entries],
        "bytes": total,
        "prunable_bytes": prunable,
        "pruned": args.prune,
    }
    freed = "Pruning freed" if args.prune else "`touchstone storage --prune` would free"
    return output.answer(args, facts, f"{freed} {_amount(prunable)} of {_amount(total)}.")


def _what_pruning_does(entry: Entry) -> str:
    kept = f"keeps it, as {entry.note}" if entry.note else "keeps it"
    return "deleted it" if entry.pruned else "deletes it" if entry.prunable else kept


def _amount(size: int) -> str:
    unit, name = next(
        each for each in ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")) if max(size, 1024) >= each[0]
    )
    return f"{size / unit:.1f} {name}"
