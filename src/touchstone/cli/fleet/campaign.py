"""`touchstone fleet campaign`"""

import shlex
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from touchstone.cli import options, output
from touchstone.cli.fleet import campaign_input
from touchstone.cli.fleet.participants import cell, hub_of, members_as_json, say_members
from touchstone.cli.progress import working
from touchstone.cli.tables import say_table
from touchstone.core.errors import Blocked, Problem, Transient
from touchstone.core.hub.campaigns import TRIED_FIRST, CampaignStep, NewCampaign, SpreadQuery
from touchstone.core.reporting.spread import CampaignProgress
from touchstone.core.sanitize import first_few
from touchstone.fleet.operations.campaigns import read_spread, take_step
from touchstone.fleet.operations.hub_access import HubAccess
from touchstone.fleet.operations.hub_views import NOT_ENROLLED
from touchstone.fleet.operations.roster import member_slugs

_WAIT_SECONDS, _FIRST_PAUSE, _LONGEST_PAUSE = 1800, 0.25, 5
_NAMED = 3


def configure(parser: ArgumentParser) -> None:
    commands = options.Subcommands(parser)

    def add(name: str, execute: options.Execute, summary: str, *, has_members: bool = True) -> ArgumentParser:
        step = commands.add(name, execute, summary)
        step.add_argument("name", type=campaign_input.name, metavar="NAME", help="the campaign's name")
        options.add_project_option(step)
        step.set_defaults(member=[])
        if has_members:
            options.add_member_option(step)
        step.add_argument("--wait", action="store_true", help="wait until the members have done what they were told")
        step.add_argument(
            "--timeout",
            type=options.whole_number(1, 7 * 24 * 3600),
            default=_WAIT_SECONDS,
            metavar="SECONDS",
            help="the longest that --wait waits (default: %(default)s)",
        )
        return step

    create = add("create", _create, "have members preview a brief, a command or a rule; spends nothing")
    work = create.add_mutually_exclusive_group(required=True)
    work.add_argument("--brief", type=Path, metavar="FILE", help="a task in words, which each member's agent does once")
    work.add_argument("--command", metavar="LINE", help="a command that makes the change; no shell reads it")
    work.add_argument("--rule", type=Path, metavar="FILE", help="an ast-grep rule, whose matches the agents fix")
    add("show", _show, "show each member's matches, most cost and pull requests", has_members=False)
    add("try", _try, "start a few of the members whose preview found work").add_argument(
        "--count",
        type=options.whole_number(1),
        metavar="N",
        help=f"how many in all, those with the least work first (default: {TRIED_FIRST}, or all of --member)",
    )
    add("roll-out", _roll_out, "start every member whose preview found work").add_argument(
        "--unanswered", action="store_true", help="also those that have not answered, whose cost is not yet known"
    )
    add("merge", _merge, "have members merge its open pull requests, where their forges allow it")
    add("close", _close, "end it, and have members close its open pull requests", has_members=False)
    options.add_project_option(commands.add("list", _list, "list the campaigns and their progress"))


def _create(args: Namespace) -> int:
    wanted = member_slugs(args.project, args.member)
    work = campaign_input.work(args.brief, args.command, args.rule)

    def tell(campaign: CampaignProgress, _: Sequence[str]) -> str:
        if absent := sorted(set(wanted) - {each.member for each in campaign.participants}):
            output.report([Problem("unknown-member", f"{first_few(absent, _NAMED)}: {NOT_ENROLLED}", "warning")])
        return ""

    return _do(args, NewCampaign(name=args.name, members=campaign_input.patterns(args.member), **work), tell)


def _show(args: Namespace) -> int:
    return _do(args, _step(args, step="show"), lambda *_: "")


def _try(args: Namespace) -> int:
    count = args.count or (len(member_slugs(args.project, args.member)) if args.member else TRIED_FIRST)
    return _do(args, _step(args, step="try", count=count), _started)


def _roll_out(args: Namespace) -> int:
    return _do(args, _step(args, step="roll-out", unseen=args.unanswered), _started)


def _started(_: CampaignProgress, members: Sequence[str]) -> str:
    if not members:
        return "No further member was started."
    return f"Started {first_few(members, _NAMED)}. Their runs wait for the fleet's queue and budget."


def _merge(args: Namespace) -> int:
    def tell(campaign: CampaignProgress, members: Sequence[str]) -> str:
        said = f"Told {first_few(members, _NAMED)} to merge." if members else "No pull request is ready to merge."
        left = any(each.state_of(pull) == "draft" for each in campaign.participants for pull in each.pull_requests)
        return f"{said} Drafts are left open; approve them, and merge again." if left else said

    return _do(args, _step(args, step="merge"), tell)


def _close(args: Namespace) -> int:
    return _do(args, _step(args, step="close"), lambda *_: "")


def _list(args: Namespace) -> int:
    with hub_of(args) as hub:
        campaigns = read_spread(hub, SpreadQuery()).campaigns
    if args.json:
        return output.answer(args, {"campaigns": list(map(_as_json, campaigns))})
    if not campaigns:
        return output.answer(args, {}, "There is no campaign. `touchstone fleet campaign create` previews one.")
    rows = ((c.name, c.kind, c.stage, c.counts.of_members, c.counts.of_pull_requests) for c in campaigns)
    say_table(("Campaign", "Of a", "Stage", "Members", "Pull requests"), rows)
    return 0


def _step(args: Namespace, **fields: object) -> CampaignStep:
    return CampaignStep.model_validate({"name": args.name, "members": campaign_input.patterns(args.member), **fields})


def _do(
    args: Namespace, request: NewCampaign | CampaignStep, tell: Callable[[CampaignProgress, Sequence[str]], str]
) -> int:
    """Takes the step, and shows the campaign. `tell` says what the step did."""
    step = request.step if isinstance(request, CampaignStep) else "create"
    with hub_of(args) as hub:
        campaign, changed = take_step(hub, request)
        if (said := tell(campaign, changed)) and not args.json:
            output.say(f"{said}\n")
        if args.wait:
            campaign = _wait(hub, campaign, step, args.timeout)
    late = campaign.awaited(step) if args.wait else []
    is_refused = args.wait and step in ("merge", "close") and campaign.counts.refused
    code = 1 if late else Blocked.exit_code if is_refused else 0
    if args.json:
        members = members_as_json(campaign.participants, is_stopped=campaign.stage == "closed")
        facts = {"members": members, "ordered": list(changed), "awaited": campaign.awaited(step)}
        return output.answer(args, _as_json(campaign) | facts, code=code)
    output.say(f"{campaign.name} ({campaign.stage}), a {campaign.kind}: {cell(campaign.text)}")
    say_members(campaign.participants, campaign.counts, is_stopped=campaign.stage == "closed")
    if late:
        cause = f"{first_few(late, _NAMED)} did not finish in {args.timeout:,} s, and the order still holds"
        output.report([Problem("still-waiting", f"{cause}; see `{options.command_for(args, 'fleet', 'status')}`")])
    for words, purpose in campaign.next_steps:
        output.say(f"Next: `{options.command_for(args, *shlex.split(words))}` {purpose}.")
    return code


def _wait(hub: HubAccess, campaign: CampaignProgress, step: str, seconds: int) -> CampaignProgress:
    """A hub that is away for a while does not end the wait."""
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
    with working("waiting for the members", logged=True) as work:
        while (awaited := campaign.awaited(step)) and (left := deadline - time.monotonic()) > 0:
            work.doing(f"waiting for {first_few(awaited, _NAMED)}")
            time.sleep(min(pause, left))
            pause = min(2 * pause, _LONGEST_PAUSE)
            try:
                campaign, _ = take_step(hub, CampaignStep(name=campaign.name, step="show"))
            except Transient:
                if time.monotonic() >= deadline:
                    raise
    return campaign


def _as_json(campaign: CampaignProgress) -> dict[str, object]:
    work = campaign.assignment.model_dump(mode="json", include={"id", "rule", "brief", "command"})
    return campaign.model_dump(mode="json", exclude={"participants", "assignment"}) | work
