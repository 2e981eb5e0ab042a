"""`touchstone harness`"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from touchstone.cli import output
from touchstone.cli.tables import say_table
from touchstone.config import harnesses
from touchstone.config.files import expand_home
from touchstone.config.values import is_slug
from touchstone.core.errors import Blocked, UsageError
from touchstone.pipeline.harness import inspect_harness
from touchstone.pipeline.harness_source import is_address_of, remotes_of
from touchstone.pipeline.repository import in_container, open_repository


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    register = actions.add_parser("register", help="name this machine's clone of an external harness")
    unregister = actions.add_parser("unregister", help="forget that clone")
    listing = actions.add_parser("list", help="print the registered clones")
    resolve = actions.add_parser("resolve", help="fetch and print the harness that a run would use")
    for subparser, action in {register: _register, unregister: _unregister, listing: _list, resolve: _resolve}.items():
        subparser.set_defaults(action=action)
    for subparser in (register, unregister):
        subparser.add_argument("source", type=_slug, metavar="SOURCE", help="its repository, as owner/name")
    for subparser in (listing, resolve):
        subparser.add_argument("--json", action="store_true", help="print JSON")
    register.add_argument("--path", required=True, metavar="FOLDER", help="the clone")


def execute(args: Namespace) -> int:
    return int(args.action(args))


def _register(args: Namespace) -> int:
    if in_container():
        raise UsageError("harness-no-registry", "a container needs no registry; it fetches the harness from its forge")
    checkout = Path(expand_home(args.path)).resolve()
    if not any(is_address_of(url, args.source) for url in remotes_of(checkout).values()):
        raise Blocked("harness-identity-mismatch", f"no remote of {checkout} is {args.source}; name a clone of it")
    harnesses.register(args.source, checkout)
    output.say(f"{args.source} is registered at {checkout}")
    return 0


def _unregister(args: Namespace) -> int:
    output.say(f"{args.source} {'is no longer' if harnesses.unregister(args.source) else 'was not'} registered")
    return 0


def _list(args: Namespace) -> int:
    paths = {source: str(path) for source, path in sorted(harnesses.registered().items())}
    if args.json:
        output.say_json(paths)
    elif paths:
        say_table(("Source", "Clone"), paths.items())
    else:
        output.say("No harness is registered.")
    return 0


def _resolve(args: Namespace) -> int:
    repository = open_repository(args.config)
    harness = inspect_harness(repository, repository.checkout or repository.state.path)
    found = harness.model_dump() if harness else dict.fromkeys(("entrypoint", "folder", "revision", "source"))
    facts = {"mode": repository.settings.harness.mode, **found}
    if args.json:
        output.say_json(facts)
    else:
        output.say("\n".join(f"{name}: {fact}" for name, fact in facts.items() if fact) or "No harness is configured.")
    return 0


def _slug(text: str) -> str:
    if not is_slug(text):
        raise ArgumentTypeError('write the repository as "owner/name"')
    return text
