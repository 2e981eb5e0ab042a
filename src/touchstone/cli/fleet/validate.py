"""`touchstone fleet validate`"""

import shlex
import textwrap
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing

from touchstone.cli import options, output
from touchstone.cli.progress import working
from touchstone.core.errors import Blocked, Problem
from touchstone.core.sanitize import first_few
from touchstone.deploy.compose.advice import compose_command, fleet_command
from touchstone.fleet.operations.containers import STRAY
from touchstone.fleet.operations.one_off import ask_everywhere
from touchstone.fleet.operations.roster import chosen
from touchstone.fleet.operations.survey import containers_of
from touchstone.fleet.operations.validation import COMMAND, Validation, read_validation
from touchstone.fleet.project.outline import read_outline

_EXIT_CODES = {"unchecked": 1, "failed": Blocked.exit_code}
_SHOWN_LINES = 15
_NAMED = 10


def configure(parser: ArgumentParser) -> None:
    options.add_fleet_options(parser)
    options.add_compose_option(parser)
    options.add_jobs_option(parser)


def execute(args: Namespace) -> int:
    outline = read_outline(args.project)
    slugs = chosen(outline.slugs, args.member, args.project)
    with containers_of(outline) as containers:
        left_behind = containers.strays(slugs)
    output.report(Problem("stray-member", f"{slug}: {STRAY}", "warning") for slug in left_behind)
    results = sorted(_validate(slugs, args), key=lambda result: result.member)
    code = min((_EXIT_CODES[each.status] for each in results if each.status in _EXIT_CODES), default=0)
    members = [result.model_dump() for result in results]
    return output.answer(args, {"members": members}, "", *_summary(results, args), code=code)


def _validate(slugs: Sequence[str], args: Namespace) -> list[Validation]:
    results: list[Validation] = []
    trying: list[str] = []
    first_with: dict[str, str] = {}
    with working("looking for the containers", len(slugs), logged=True) as work:

        def announce(step: str) -> None:
            if step in slugs:
                trying.append(step)
            work.doing(f"trying {first_few(trying, _NAMED)}" if trying else step)

        with closing(ask_everywhere(slugs, COMMAND, args.compose, args.jobs, announce)) as replies:
            for result in map(read_validation, replies):
                results.append(result)
                trying.remove(result.member)
                announce("finishing")
                work.advance(f"{result.member}: {result.status}" if args.json else None)
                if not args.json:
                    _say(result, first_with)
    return results


def _say(result: Validation, first_with: dict[str, str]) -> None:
    """A fault that many members share, such as an image that does not build, is printed once."""
    details = "\n".join(_details(result))
    if result.status == "unchecked" and (first := first_with.setdefault(details, result.member)) != result.member:
        details = f"for the same reason as {first}"
    output.say(f"{result.member}: {result.status}\n{textwrap.indent(details, '  ')}".rstrip())


def _details(result: Validation) -> Iterator[str]:
    for gate in result.gates:
        yield f"{gate.target}: {gate.outcome}: {shlex.join(gate.argv)}"
        if gate.failed or gate.fix:
            yield from (f"  | {line}" for line in gate.output.splitlines()[-_SHOWN_LINES:])
        if gate.fix:
            yield textwrap.indent(f"Fix: {gate.fix}", "  ")
    for problem in result.problems:
        yield str(Problem(problem.code, problem.message, path=problem.path, line=problem.line))
        if problem.fix:
            yield f"  Fix: {problem.fix}"
    if result.untested:
        yield f"no gate runs tests in {first_few(result.untested, _NAMED)}"
    yield from (f"warning: {warning}" for warning in result.warnings)


def _summary(results: Sequence[Validation], args: Namespace) -> Iterator[str]:
    counts = Counter(result.status for result in results)
    yield ", ".join(f"{count} {status}" for status, count in counts.most_common()) + "."
    if red := [each.member for each in results if any(gate.fix and not gate.failed for gate in each.gates)]:
        yield f"A gate fails before any change in {first_few(red, _NAMED)}. Runs go on, and only new failures count."
    if broken := [result.member for result in results if result.status in _EXIT_CODES]:
        again = fleet_command(["validate", "--member", broken[0]], args.compose, args.project)
        yield f"To mend: {first_few(broken, _NAMED)}. Try one again with `{again}`."
    if len(broken) < len(results):
        yield f"`{compose_command(args.compose)} up -d` starts the members that are not running, and their audits."
        yield f"`{options.command_for(args, 'fleet', 'status')}` then shows what each is doing."
