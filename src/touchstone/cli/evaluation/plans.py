"""`touchstone eval validate`, `freeze` and `run`."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from urllib.parse import urlsplit

from touchstone.cli import progress
from touchstone.cli.evaluation.arguments import dollars, existing_file, existing_folder
from touchstone.cli.evaluation.envelope import answer, enveloped
from touchstone.cli.options import add_json_option, whole_number
from touchstone.core.errors import UsageError
from touchstone.core.sanitize import counted
from touchstone.evaluation.plans.check import validate_plan
from touchstone.evaluation.plans.freeze import CALENDARS, freeze_plan
from touchstone.evaluation.plans.lock import LOCK, RECEIPT
from touchstone.evaluation.runs.built_in import Options
from touchstone.evaluation.runs.run import run_plan
from touchstone.evaluation.runs.settings import OUTPUT_MB, TIMEOUT_SECONDS, Containment


def configure_validate(parser: ArgumentParser) -> None:
    _add_plan(parser)
    where = "the folder with <pack id>/manifest.yaml (default: packs, here or above the plan)"
    parser.add_argument("-m", "--manifests", type=existing_folder, metavar="FOLDER", help=where)
    add_json_option(parser)


@enveloped("plan")
def execute_validate(args: Namespace) -> int:
    checked = validate_plan(args.plan, args.manifests)
    packs = len(checked.plan.packs)
    result = {"path": str(args.plan), "packs": packs, "manifests": checked.manifests and str(checked.manifests)}
    is_valid = all(problem.severity != "error" for problem in checked.problems)
    lines = [f"{args.plan} is valid, with {counted(packs, 'pack')}."] if is_valid else []
    return answer(args, result, *lines, problems=checked.problems)


def configure_freeze(parser: ArgumentParser) -> None:
    _add_plan(parser)
    where = "where the lock and its hash go (default: here)"
    parser.add_argument("-o", "--out", type=Path, default=Path(), metavar="FOLDER", help=where)
    parser.add_argument("--anchor", action="store_true", help="have OpenTimestamps calendars timestamp the hash")
    instead = "with --anchor, ask this calendar and not the public ones; may be repeated"
    parser.add_argument("--calendar", type=_url, action="append", metavar="URL", help=instead)
    add_json_option(parser)


@enveloped("plan")
def execute_freeze(args: Namespace) -> int:
    if args.calendar and not args.anchor:
        raise UsageError("usage", "--calendar needs --anchor")
    with progress.working("freezing the plan", logged=not args.json):
        frozen = freeze_plan(args.plan, args.out, (args.calendar or CALENDARS) if args.anchor else ())
    packs, receipt = len(frozen.lock.packs), str(args.out / RECEIPT) if args.anchor else None
    lines = [f"Froze {counted(packs, 'pack')} into {args.out / LOCK}.", f"sha256 {frozen.sha256}"]
    if receipt:
        lines.append(f"Anchored. In some hours, fetch the proof with `ots upgrade {receipt}`.")
    result = {"path": str(args.out / LOCK), "packs": packs, "sha256": frozen.sha256, "anchor": receipt}
    return answer(args, result, *lines, problems=frozen.problems)


def configure_run(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("lock_dir", type=existing_folder, metavar="LOCK_DIR", help="the folder that `eval freeze` wrote")
    add("-o", "--out", type=Path, required=True, metavar="FOLDER", help="where the run goes; it may be LOCK_DIR")
    add("--budget", type=dollars, metavar="USD", help="the most that the built-in pack may spend")
    add("--finish", action="store_true", help="finish a run of the built-in pack with the attempts that it has made")
    late = f"kill a pack's container after this long (default: {TIMEOUT_SECONDS})"
    add("--timeout", type=whole_number(1), default=TIMEOUT_SECONDS, metavar="SECONDS", help=late)
    large = f"stop a pack's container that writes more than this (default: {OUTPUT_MB})"
    add("--output-limit", type=whole_number(1, 1 << 30), default=OUTPUT_MB, metavar="MIB", help=large)
    passed = "give this variable of yours to the packs' containers; may be repeated"
    add("--env", type=_variable, action="append", default=[], metavar="NAME", help=passed)
    egress = parser.add_mutually_exclusive_group().add_argument
    routed = "send a declared host to one address and port, such as a model on this machine; may be repeated"
    egress("--route", type=_route, action="append", default=[], metavar="HOST=ADDRESS:PORT", help=routed)
    unenforced = "give the whole network to packs that declare hosts; the run records that it did"
    egress("--allow-unenforced-egress", action="store_true", help=unenforced)
    add_json_option(parser)


@enveloped("out")
def execute_run(args: Namespace) -> int:
    variables = {name: os.environ[name] for name in args.env}
    containment = Containment(
        args.allow_unenforced_egress, args.timeout, args.output_limit, dict(args.route), variables
    )
    with progress.working("running the plan", logged=not args.json) as work:

        def show(text: str) -> None:
            work.doing(text)
            work.advance(text)

        done = run_plan(args.lock_dir, args.out, Options(args.budget, show, args.finish), containment)
    failures = f"; {len(done.failed)} failed" if done.failed else ""
    line = f"Ran {counted(done.units, 'unit')} into {args.out}, with {counted(done.items, 'row')}{failures}."
    result = {"path": str(args.out), "units": done.units, "items": done.items, "failed": done.failed}
    return answer(args, result, line, problems=done.problems)


def _add_plan(parser: ArgumentParser) -> None:
    parser.add_argument("plan", type=existing_file, metavar="PLAN", help="the plan, a YAML file")


def _url(text: str) -> str:
    if not text.startswith(("https://", "http://")):
        raise ArgumentTypeError("give an address that starts with https:// or http://")
    return text


def _variable(name: str) -> str:
    if "=" in name:
        raise ArgumentTypeError("give only the variable's name, and export its value")
    if name not in os.environ:
        raise ArgumentTypeError(f"{name} is not set")
    return name


def _route(text: str) -> tuple[str, tuple[str, int]]:
    host, _, target = text.partition("=")
    try:
        parts = urlsplit(f"//{target}")
        if host and parts.hostname and parts.port and not parts.path:
            return host.lower(), (parts.hostname, parts.port)
    except ValueError:
        pass
    raise ArgumentTypeError("write it like model.example.com=127.0.0.1:8000")
