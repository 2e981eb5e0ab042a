"""`touchstone actions setup`"""

import getpass
import sys
import threading
import webbrowser
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from functools import partial

from touchstone.backends.actions.setup import Setup
from touchstone.backends.actions.setup_browser import Operator, ask_for_code, receive_code
from touchstone.backends.actions.setup_checks import check_setup
from touchstone.cli import output
from touchstone.core.errors import Blocked, UsageError
from touchstone.forges.github_admin import Admin
from touchstone.pipeline.repository import open_repository


def configure(parser: ArgumentParser) -> None:
    mode, add = parser.add_mutually_exclusive_group().add_argument, parser.add_argument
    mode("--check", action="store_true", help="change nothing, and exit 3 if a secret is missing")
    mode("--manual-code", action="store_true", help="paste GitHub's one-time code, where the browser cannot reach us")
    mode("--app-id", type=_up_to(10**18), metavar="ID", help="use this App, with its private key on standard input")
    add("--organization", action="store_true", help="insist that an organization owns the repository and the App")
    add("--callback-port", type=_up_to(65535), default=8917, metavar="PORT", help="on 127.0.0.1; default: 8917")
    add("--callback-timeout", type=_up_to(3600), default=300, metavar="SECONDS", help="for each page; default: 300")


def execute(args: Namespace) -> int:
    repository = open_repository(args.config)
    output.report(repository.config.warnings)
    admin = Admin(repository.forge_settings)
    if args.organization and not admin.repository.in_organization:
        message = f"{admin.repository.full_name} does not belong to an organization; leave out --organization"
        raise UsageError("conflicting-keys", message)
    if not args.check:
        _set_up(args, admin, repository.settings.actions.approval_environment)
    results = list(check_setup(admin, repository.settings))
    for result in results:
        output.say(f"{result.level}  {result.summary}" + (f"; {result.repair}" if result.repair else ""))
    return Blocked.exit_code if any(result.level == "FAIL" for result in results) else 0


def _set_up(args: Namespace, admin: Admin, environment: str | None) -> None:
    operator = Operator(output.say, _show, _ask, _ask_hidden)
    setup = Setup(admin, operator, environment, args.callback_timeout)
    if args.app_id:
        if sys.stdin.isatty():
            raise UsageError("forge-app-incomplete", "--app-id reads the key from standard input; add `< KEY.pem`")
        setup.adopt(args.app_id, sys.stdin.buffer.read().decode("utf-8-sig", errors="replace"))
    elif args.manual_code:
        setup.run(partial(ask_for_code, admin, operator, args.callback_port))
    else:
        setup.run(partial(receive_code, admin, operator, args.callback_port, args.callback_timeout))


def _show(url: str) -> None:
    output.say(f"Open {url}")
    # Some browsers do not return until they are closed.
    threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


def _ask(prompt: str) -> str:
    output.say(prompt)
    return sys.stdin.readline()


def _ask_hidden(prompt: str) -> str:
    try:
        return getpass.getpass(prompt) if sys.stdin.isatty() else _ask(prompt)
    except EOFError:
        return ""


def _up_to(most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or not 1 <= int(text) <= most:
            raise ArgumentTypeError(f"give a whole number from 1 to {most}")
        return int(text)

    return number
