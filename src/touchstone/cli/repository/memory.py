"""`touchstone memory`: shows and changes what agents are told of declined changes."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from touchstone.app.repository import open_repository
from touchstone.cli import options, output
from touchstone.cli.tables import say_table
from touchstone.core.errors import Blocked
from touchstone.core.outcomes import OPEN_STATES, FindingRecord
from touchstone.core.sanitize import shorten
from touchstone.state.store import Store, open_store

_ACTIONS = {
    "show": "print one finding, with the maintainer's reason",
    "pin": "keep a finding in every prompt, however old",
    "unpin": "let it age like the others",
    "forget": "leave it out of prompts, and allow the same change to be proposed again",
}


def configure(parser: ArgumentParser) -> None:
    commands = options.Subcommands(parser)
    commands.add("list", _list, "list the declined and pinned findings")
    commands.add("stats", _stats, "count what is remembered, for each loop")
    for name, summary in _ACTIONS.items():
        options.add_finding_argument(commands.add(name, partial(_act, name), summary))


def _act(action: str, args: Namespace) -> int:
    with open_store(open_repository(args.config), create=False) as store:
        finding = store.ledger.finding_named(args.id)
        entry = _entry(finding if action == "show" else _changed(store, finding, action))
    lines = (f"{key}: {value}".replace("\n", "\n  | ") for key, value in entry.items() if value)
    return output.answer(args, entry, *lines)


def _changed(store: Store, finding: FindingRecord, action: str) -> FindingRecord:
    if action == "forget" and finding.state in OPEN_STATES:
        raise Blocked("still-open", f"{finding.url} is open; close it first, or use `touchstone resume ID reanalyze`")
    changed = replace(finding, memory="pinned" if action == "pin" else "forgotten" if action == "forget" else None)
    with store.transaction():
        store.ledger.save_finding(changed)
        if action == "forget":
            store.coverage.reopen(finding.loop)
    return changed


def _is_listed(finding: FindingRecord) -> bool:
    return finding.memory == "pinned" or (finding.state in ("closed", "reaped") and finding.memory is None)


def _entry(finding: FindingRecord) -> dict[str, object]:
    return {key: getattr(finding, key) for key in ("id", "loop", "state", "title", "url", "rejection", "memory")}


def _list(args: Namespace) -> int:
    with open_store(open_repository(args.config), create=False) as store:
        findings = list(filter(_is_listed, store.ledger.findings()))
    if args.json or not findings:
        return output.answer(args, {"memories": list(map(_entry, findings))}, "Nothing has been declined or pinned.")
    rows = ((f.id, f.memory or f.state, f.title, shorten(" ".join((f.rejection or "").split()), 80)) for f in findings)
    say_table(("Finding", "State", "Title", "Reason"), rows)
    return 0


def _stats(args: Namespace) -> int:
    with open_store(open_repository(args.config), create=False) as store:
        findings = store.ledger.findings()
    loops = {name: _counts([f for f in findings if f.loop == name]) for name in sorted({f.loop for f in findings})}
    everything = _counts(findings)
    if args.json or not findings:
        by_loop = [{"loop": name, **counts} for name, counts in loops.items()]
        return output.answer(args, {"total": everything, "by_loop": by_loop}, "Nothing is remembered yet.")
    rows = [(name, *map(str, counts.values())) for name, counts in (*loops.items(), ("(all)", everything))]
    say_table(("Loop", *(name.replace("_", " ").capitalize() for name in everything)), rows)
    return 0


def _counts(findings: Sequence[FindingRecord]) -> dict[str, int]:
    declined = [each for each in findings if each.state in ("closed", "reaped") and each.memory != "forgotten"]
    return {
        "findings": len(findings),
        "merged": sum(each.state == "merged" for each in findings),
        "declined": len(declined),
        "with_reason": sum(bool(each.rejection) for each in declined),
        "pinned": sum(each.memory == "pinned" for each in findings),
        "forgotten": sum(each.memory == "forgotten" for each in findings),
    }
