"""`touchstone fleet rules`"""

import textwrap
from argparse import ArgumentParser, Namespace

from touchstone.cli import options, output
from touchstone.cli.fleet.participants import cell, hub_of, members_as_json, say_members
from touchstone.cli.tables import say_table
from touchstone.core.errors import UsageError
from touchstone.core.hub.campaigns import SpreadQuery
from touchstone.core.reporting.spread import RuleSpread, Spread
from touchstone.fleet.operations.campaigns import read_spread, retire

_LONGEST_ID, _MESSAGE_CHARACTERS = 300, 80


def configure(parser: ArgumentParser) -> None:
    one = parser.add_mutually_exclusive_group()
    one.add_argument("id", nargs="?", metavar="ID", help="show this rule, and what each member made of it")
    one.add_argument("--retire", metavar="ID", help="withdraw this rule for good; its open pull requests stay open")
    options.add_project_option(parser)
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    named = args.id if args.retire is None else args.retire
    with hub_of(args) as hub:
        if named is None:
            return _answer_list(args, read_spread(hub, SpreadQuery()))
        rule_id = named[:_LONGEST_ID] or "-"
        found = read_spread(hub, SpreadQuery(id=rule_id)) if args.retire is None else retire(hub, rule_id)
    if not found.rules:
        listing = options.command_for(args, "fleet", "rules")
        raise UsageError("unknown-rule", f'there is no shared rule "{named}"; `{listing}` has their ids')
    return _answer_one(args, found.rules[0])


def _answer_list(args: Namespace, spread: Spread) -> int:
    if args.json:
        return output.answer(args, {"rules": list(map(_as_json, spread.rules)), "total": spread.rule_count})
    if not spread.rules:
        return output.answer(args, {}, "No rule is shared yet. One comes when a person merges a fix that has a rule.")
    say_table(("Rule", "Finds", "From", "For", "Members", "Pull requests"), map(_row, spread.rules))
    if spread.rule_count > len(spread.rules):
        output.say(f"These are the newest {len(spread.rules):,} of {spread.rule_count:,}.")
    return 0


def _row(each: RuleSpread) -> tuple[str, ...]:
    reach = "retired" if each.retired else cell(each.reach)
    finds = cell(each.rule.message, _MESSAGE_CHARACTERS)
    return each.id, finds, each.source, reach, each.counts.of_members, each.counts.of_pull_requests


def _answer_one(args: Namespace, found: RuleSpread) -> int:
    is_stopped = found.retired is not None
    if args.json:
        members = members_as_json(found.participants, is_stopped=is_stopped)
        return output.answer(args, {**_as_json(found), "members": members})
    output.say(f"{found.id} ({cell(found.rule.language)}): {cell(found.rule.message)}")
    output.say(f"From {found.source}, {cell(found.url or found.finding)}")
    output.say(f"It is retired: {found.retired}." if is_stopped else f"It is for {cell(found.reach)}.")
    output.say(f"\n{textwrap.indent(found.rule.rule.strip(), '  | ', lambda _: True)}")
    say_members(found.participants, found.counts, is_stopped=is_stopped)
    return 0


def _as_json(each: RuleSpread) -> dict[str, object]:
    return each.model_dump(mode="json", exclude={"participants", "rule"}) | each.rule.model_dump()
