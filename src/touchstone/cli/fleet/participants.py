"""What `fleet campaign` and `fleet rules` share: the connection to the hub, and each member's part as text or JSON."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from touchstone.cli import output
from touchstone.cli.tables import say_table
from touchstone.core.errors import TouchstoneError
from touchstone.core.reporting.spread import Counts, Participant
from touchstone.core.sanitize import gist
from touchstone.fleet.operations.hub_access import HubAccess
from touchstone.fleet.operations.views import connect
from touchstone.system.secrets import safe_to_show


@contextmanager
def hub_of(args: Namespace) -> Iterator[HubAccess]:
    with connect(args.project) as fleet:
        if fleet.hub is None:
            cause = (fleet.containers and fleet.containers.unavailable) or "Docker has no hub of this fleet"
            fix = "start the fleet with `docker compose up -d`, or give the hub's address as url under [hub]"
            raise TouchstoneError("hub-unavailable", f"this needs the fleet's hub ({cause}); {fix}")
        yield fleet.hub


def cell(text: str, limit: int = 500) -> str:
    """On one line, so that a member's text cannot look like another row."""
    return gist(safe_to_show(text), limit)


def say_members(members: Sequence[Participant], counts: Counts, *, is_stopped: bool) -> None:
    if members:
        output.say()
        headings = ("Member", "State", "Matches", "Still to open", "Most it can cost", "Where, or why")
        say_table(headings, (_row(each, is_stopped=is_stopped) for each in members))
    pulls = [
        (each.member, each.state_of(pull), cell(pull.url or pull.finding), cell(each.refusal_of(pull)))
        for each in members
        for pull in each.pull_requests
    ]
    if pulls:
        output.say()
        width = 4 if counts.refused else 3
        say_table(("Member", "Pull request", "Address", "Refused")[:width], (row[:width] for row in pulls))
    output.say()
    output.say(f"Members: {counts.of_members}. Pull requests: {counts.of_pull_requests}.")
    if counts.runs:
        output.say(f"Still to open: at most {counts.runs:,}. Their cost, with every retry: {counts.of_cost}.")


def members_as_json(members: Sequence[Participant], *, is_stopped: bool) -> list[dict[str, object]]:
    nothing: dict[str, object] = dict.fromkeys(("matches", "most_usd"))
    nothing |= {"runs": 0, "places": [], "detail": "", "pull_requests": []}
    return [
        {"member": each.member, "action": each.action, "state": each.state(is_stopped=is_stopped)}
        | (each.progress.model_dump(mode="json", exclude={"id", "stage"}) if each.progress else nothing)
        | {"merging": list(each.merging)}
        for each in members
    ]


def _row(each: Participant, *, is_stopped: bool) -> tuple[str, ...]:
    state = each.state(is_stopped=is_stopped)
    return each.member, state, *each.figures(is_stopped=is_stopped), cell(each.remark)
