"""`touchstone memory`"""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from touchstone.cli import output
from touchstone.cli.tables import say_table
from touchstone.core.errors import Blocked
from touchstone.core.inert import shorten
from touchstone.core.outcomes import OPEN_STATES
from touchstone.pipeline.desk import Desk, open_desk
from touchstone.pipeline.focus import reopen
from touchstone.pipeline.repository import open_repository
from touchstone.state.ledger import FindingRecord

_ACTIONS = {
    "list": "the declined and pinned findings",
    "show": "one finding, with the maintainer's reason",
    "pin": "keep a finding in every prompt, however old",
    "unpin": "let it age like the others",
    "forget": "leave it out of prompts, and allow the same change to be proposed again",
}


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    for name, summary in _ACTIONS.items():
        action = actions.add_parser(name, help=summary)
        if name != "list":
            action.add_argument("id", metavar="ID", help="a finding's id, or the start of one")
        action.add_argument("--json", action="store_true", help="print JSON")


def execute(args: Namespace) -> int:
    with open_desk(open_repository(args.config), create=False) as desk:
        if args.action == "list":
            _list([each for each in desk.ledger.findings() if _is_listed(each)], as_json=args.json)
            return 0
        finding = desk.ledger.finding_named(args.id)
        entry = _entry(finding if args.action == "show" else _changed(desk, finding, args.action))
    if args.json:
        output.say_json(entry)
    else:
        output.say("\n".join(f"{key}: {value}".replace("\n", "\n  | ") for key, value in entry.items() if value))
    return 0


def _changed(desk: Desk, finding: FindingRecord, action: str) -> FindingRecord:
    if action == "forget" and finding.state in OPEN_STATES:
        raise Blocked("still-open", f"{finding.url} is open; close it first, or use `touchstone resume ID reanalyze`")
    changed = replace(finding, memory="pinned" if action == "pin" else "forgotten" if action == "forget" else None)
    with desk.database.transaction():
        desk.ledger.save_finding(changed)
        if action == "forget":
            reopen(desk.database, finding.loop)
    return changed


def _is_listed(finding: FindingRecord) -> bool:
    return finding.memory == "pinned" or (finding.state in ("closed", "reaped") and finding.memory is None)


def _entry(finding: FindingRecord) -> dict[str, object]:
    return {key: getattr(finding, key) for key in ("id", "loop", "state", "title", "url", "rejection", "memory")}


def _list(findings: list[FindingRecord], *, as_json: bool) -> None:
    if as_json:
        output.say_json({"memories": list(map(_entry, findings))})
    elif findings:
        rows = (
            (f.id, f.memory or f.state, f.title, shorten(" ".join((f.rejection or "").split()), 80)) for f in findings
        )
        say_table(("Finding", "State", "Title", "Reason"), rows)
    else:
        output.say("Nothing has been declined or pinned.")
