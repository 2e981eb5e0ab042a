"""`touchstone harness`"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from touchstone.app.repository import open_repository, remotes_beside
from touchstone.cli import options, output
from touchstone.cli.tables import say_table
from touchstone.config import harnesses
from touchstone.config.files import expand_home
from touchstone.config.values import is_slug
from touchstone.context.harness.external import is_address_of, remotes_of
from touchstone.context.harness.resolve import inspect_harness
from touchstone.core.container import in_container
from touchstone.core.errors import Blocked, UsageError


def configure(parser: ArgumentParser) -> None:
    add = options.Subcommands(parser).add
    register = add("register", _register, "name this machine's clone of an external harness")
    unregister = add("unregister", _unregister, "forget that clone")
    add("list", _list, "print the registered clones")
    add("resolve", _resolve, "fetch and print the harness that a run would use")
    for command in (register, unregister):
        command.add_argument("source", type=_slug, metavar="OWNER/NAME", help="the harness's repository")
    register.add_argument("--path", required=True, metavar="FOLDER", help="the clone")


def _register(args: Namespace) -> int:
    if in_container():
        raise UsageError("harness-no-registry", "a container needs no registry; it fetches the harness from its forge")
    checkout = Path(expand_home(args.path)).resolve()
    if not any(is_address_of(url, args.source) for url in remotes_of(checkout).values()):
        raise Blocked("harness-identity-mismatch", f"no remote of {checkout} is {args.source}; name a clone of it")
    harnesses.register(args.source, checkout)
    facts = {"source": args.source, "path": str(checkout)}
    return output.answer(args, facts, f"{args.source} is registered at {checkout}")


def _unregister(args: Namespace) -> int:
    removed = harnesses.unregister(args.source)
    said = f"{args.source} {'is no longer' if removed else 'was not'} registered"
    return output.answer(args, {"source": args.source, "removed": removed}, said)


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
    harness = inspect_harness(repository, remotes_beside(repository), repository.checkout or repository.state.path)
    found = harness.model_dump() if harness else dict.fromkeys(("entrypoint", "folder", "revision", "source"))
    facts = {"mode": repository.settings.harness.mode, **found}
    text = "\n".join(f"{name}: {fact}" for name, fact in facts.items() if fact)
    return output.answer(args, facts, text or "No harness is configured.")


def _slug(text: str) -> str:
    if not is_slug(text):
        raise ArgumentTypeError('write the repository as "owner/name"')
    return text
