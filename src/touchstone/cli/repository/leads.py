"""`touchstone leads`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence

from touchstone.app.leads import leads_of
from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.cli.progress import working
from touchstone.core import sanitize
from touchstone.core.errors import UsageError
from touchstone.core.leads import Found
from touchstone.state.leads import TriedLead
from touchstone.worker.worker import locked_store

_SHOWN = 20


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("loop", metavar="LOOP", help="a loop that has a source")
    parser.add_argument("--retry", action="store_true", help="let runs take the leads that were given up again")
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=True)
    repository.check_loop_exists(args.loop)
    settings = repository.settings.loop[args.loop]
    if settings.source is None:
        fix = f'give it one, such as source.kind = "ruff" under [loop.{args.loop}]'
        raise UsageError("bad-arguments", f"the {args.loop} loop has no source of leads; {fix}")
    with working(f"{args.loop}: looking for leads"), locked_store(repository) as store:
        tried = store.leads
        if args.retry:
            tried.forget_tries(args.loop)
        found = leads_of(store, args.loop)
        given_up = list(dict.fromkeys(tried.given_up(shadow=store.is_shadow(args.loop), loop=args.loop).values()))
    facts = {**found.model_dump(mode="json"), "given_up": [each._asdict() for each in given_up]}
    return output.answer(args, facts, *_lines(args.loop, found, given_up))


def _lines(loop: str, found: Found, given_up: Sequence[TriedLead]) -> Iterator[str]:
    for lead in found.leads:
        yield sanitize.gist(lead.title, 200)
        for place in lead.locations[:5]:
            yield f"  {sanitize.gist(place.name or f'line {place.line}: {place.message}'.removesuffix(': '), 160)}"
    listed = f", of which these are the first {len(found.leads)}" if found.waiting > len(found.leads) else ""
    yield f"Leads that await work: {found.waiting:,}{listed}."
    if found.taken:
        yield f"Left alone as open, declined or given up: {found.taken:,}."
    if found.detail:
        yield f"Note: {found.detail}"
    if given_up:
        yield f"Given up, until `touchstone leads {loop} --retry`:"
        yield from (f"  {sanitize.gist(each.title, 160)} ({each.reason})" for each in given_up[-_SHOWN:])
