"""`touchstone init`"""

import os
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path
from typing import get_args

from touchstone.cli import options, output
from touchstone.config.files import expand_home
from touchstone.config.locate import CONFIG_NAME
from touchstone.config.schema import ActionsSettings
from touchstone.core.catalog import AGENTS, ARGV_ENGINES, FORGES
from touchstone.core.errors import ConfigError, Problem
from touchstone.core.schedule import FORMS
from touchstone.onboarding import summary
from touchstone.onboarding.choices import DEFAULT_SCHEDULE, Flags, StackFlags
from touchstone.onboarding.plan import Request, plan, save
from touchstone.onboarding.questions import Questions
from touchstone.system.git import work_tree_root

_WAKE_MINUTES = get_args(get_args(ActionsSettings.model_fields["wake_minutes"].annotation)[0])


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--path", default=".", metavar="FOLDER", help="a folder in the repository (default: this one)")
    parser.add_argument("--output", metavar="FILE", help=f"a file in the repository's root (default: {CONFIG_NAME})")
    parser.add_argument("--non-interactive", action="store_true", help="ask nothing, even at a terminal")
    parser.add_argument("--force", action="store_true", help="replace files that exist, keeping a backup")
    options.add_json_option(parser)
    add = parser.add_argument_group("the work").add_argument
    add("--engine", choices=(*AGENTS, *ARGV_ENGINES), help="what makes the changes")
    add("--model", metavar="NAME", help="default: the engine's own")
    add("--command", metavar="LINE", help="for --engine command: the program and its arguments")
    add("--review-command", metavar="LINE", help="for --engine command: the program that reviews a change")
    add("--schedule", metavar="WHEN", help=f"{FORMS} (default: {DEFAULT_SCHEDULE})")
    add("--timezone", metavar="ZONE", help="the schedule's, such as Europe/Berlin (default: UTC)")
    add = parser.add_argument_group("the forge, where the origin does not tell").add_argument
    add("--provider", choices=tuple(FORGES), help="the kind of server")
    add("--forge-url", metavar="URL", help="the server's web address")
    add("--slug", metavar="OWNER/NAME", help="the repository there")
    add("--workflow", action="append", metavar="NAME", help="must pass before a change is proposed; may be repeated")
    add = parser.add_argument_group("the stack, where the files do not tell; each may be repeated").add_argument
    add("--profile", action="append", default=[], metavar="NAME", help="confirm a stack, such as react")
    add("--no-profile", action="append", default=[], metavar="NAME", help="leave out an unconfirmed one")
    add("--package-manager", action="append", default=[], metavar="NAME", help="choose between lockfiles")
    add = parser.add_argument_group("where it runs").add_argument
    add("--backend", choices=("local", "actions"), help="default: local")
    add("--visibility", choices=("public", "private"), help="for actions: the repository's (default: public)")
    add("--wake-minutes", type=int, choices=_WAKE_MINUTES, help="for actions (default: 15 if public, else 60)")


def execute(args: Namespace) -> int:
    request = _request(args)
    interactive = not (args.non_interactive or args.json) and os.isatty(0) and sys.stdout.isatty()
    planned = plan(request, Questions(interactive=interactive))
    output.report(summary.warnings(request, planned))
    backups = []
    for path, backup in save(request.checkout, planned.files, back_up=request.force):
        if backup:
            backups.append(str(backup.relative_to(request.checkout)))
        if not args.json:
            output.say(f"Wrote {path}" + (f"; the old one is {backups[-1]}" if backup else ""))
    lines = [*([] if planned.files else ["The files are up to date."]), *summary.describe(request, planned)]
    return output.answer(args, {"changed": list(planned.files), "backups": backups}, *lines)


def _request(args: Namespace) -> Request:
    folder = Path(expand_home(args.path)).resolve()
    checkout = work_tree_root(folder)
    if checkout is None:
        message = "this is not a folder in a git checkout; go to one, name one with --path, or run `git init`"
        raise ConfigError([Problem("checkout-missing", message, path=str(folder))])
    file = Path(expand_home(str(args.output or args.config or CONFIG_NAME)))
    if not file.name or (len(file.parts) > 1 and file.parent.resolve() != checkout):
        message = f"the configuration must be in the repository's root, {checkout}; correct --output"
        raise ConfigError([Problem("invalid-value", message, path=str(file))])
    flags = Flags(**{field.name: getattr(args, field.name) for field in fields(Flags)})
    stack = StackFlags(args.profile, args.no_profile, args.package_manager)
    return Request(checkout, file.name, flags, stack, args.force)
