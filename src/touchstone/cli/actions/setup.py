"""`touchstone actions setup`"""

import getpass
import sys
import threading
import webbrowser
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

from touchstone.cli import output
from touchstone.cli.checks import any_failed, say_check
from touchstone.cli.opening import open_and_warn
from touchstone.cli.options import add_json_option, whole_number
from touchstone.config.schema import Settings
from touchstone.core.errors import Blocked, UsageError
from touchstone.deploy.actions.checks import check_setup
from touchstone.deploy.actions.setup import Setup
from touchstone.deploy.actions.setup_browser import Operator, ask_for_code, receive_code
from touchstone.doctor.checks.forge import labels_of
from touchstone.forges.github.admin import Admin

_Say = Callable[[str], None]


def configure(parser: ArgumentParser) -> None:
    mode, add = parser.add_mutually_exclusive_group().add_argument, parser.add_argument
    mode("--check", action="store_true", help="change nothing, and exit 3 if a secret is missing")
    mode("--manual-code", action="store_true", help="paste GitHub's one-time code, where the browser cannot reach us")
    mode("--app-id", type=whole_number(1), metavar="ID", help="use this App, with its private key on standard input")
    add("--organization", action="store_true", help="insist that an organization owns the repository and the App")
    port, seconds = whole_number(1, 65535), whole_number(1, 3600)
    add("--callback-port", type=port, default=8917, metavar="PORT", help="on 127.0.0.1 (default: %(default)s)")
    add("--callback-timeout", type=seconds, default=300, metavar="SECONDS", help="for each page (default: %(default)s)")
    add_json_option(parser)


def execute(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=False)
    admin = Admin(repository.forge_settings)
    if args.organization and not admin.repository.in_organization:
        message = f"{admin.repository.full_name} does not belong to an organization; leave out --organization"
        raise UsageError("conflicting-keys", message)
    if not args.check:
        _set_up(args, admin, repository.settings)
    checks = list(check_setup(admin, repository.settings))
    for check in () if args.json else checks:
        say_check(check)
    code = Blocked.exit_code if any_failed(checks) else 0
    return output.answer(args, {"checks": list(map(asdict, checks))}, code=code)


def _set_up(args: Namespace, admin: Admin, settings: Settings) -> None:
    say = output.note if args.json else output.say
    operator = Operator(say, partial(_show, say), partial(_ask, say), partial(_ask_hidden, say))
    setup = Setup(admin, operator, settings.actions.approval_environment, args.callback_timeout)
    if args.app_id:
        if sys.stdin.isatty():
            raise UsageError("forge-app-incomplete", "--app-id reads the key from standard input; add `< KEY.pem`")
        setup.adopt(args.app_id, sys.stdin.buffer.read().decode("utf-8-sig", errors="replace"))
    elif args.manual_code:
        setup.run(partial(ask_for_code, admin, operator, args.callback_port))
    else:
        setup.run(partial(receive_code, admin, operator, args.callback_port, args.callback_timeout))
    # The App may apply labels, but not make them.
    if made := admin.create_labels(labels_of(settings)):
        say(f"Made the labels {', '.join(made)}")


def _show(say: _Say, url: str) -> None:
    say(f"Open {url}")
    # Some browsers do not return until they are closed.
    threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


def _ask(say: _Say, prompt: str) -> str:
    say(prompt)
    return sys.stdin.readline()


def _ask_hidden(say: _Say, prompt: str) -> str:
    try:
        return getpass.getpass(prompt) if sys.stdin.isatty() else _ask(say, prompt)
    except EOFError:
        return ""
