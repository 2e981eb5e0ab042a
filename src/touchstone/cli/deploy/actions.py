"""`touchstone actions init` and `actions setup`"""

import getpass
import os
import sys
import threading
import webbrowser
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.config.locate import CONFIG_NAME
from touchstone.config.schema import ActionsSettings, Settings
from touchstone.config.toml.document import decode, encode
from touchstone.config.toml.edits import Set, edited_text
from touchstone.core.errors import Blocked, ConfigError, Problem, UsageError
from touchstone.deploy.actions.checks import check_setup
from touchstone.deploy.actions.setup import Setup
from touchstone.deploy.actions.setup_browser import Operator, ask_for_code, receive_code
from touchstone.deploy.actions.workflow import MARK, WORKFLOW_PATH, render_workflow
from touchstone.deploy.generated import read_text
from touchstone.doctor.checks.forge import labels_of
from touchstone.forges.github.admin import Admin
from touchstone.state.repository import Repository
from touchstone.system import folders

_Say = Callable[[str], None]


def configure_init(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--check", action="store_true", help="write nothing; exit 3 if the workflow is not current")
    add("--action-repository", metavar="OWNER/NAME", help=f"where your copy of Touchstone is; saved in {CONFIG_NAME}")
    add("--action-sha", metavar="COMMIT", help=f"the commit of it to run; saved in {CONFIG_NAME}")
    options.add_json_option(parser)


def execute_init(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=False)
    root, settings = _root(repository), repository.settings
    updates = _changed_settings(args, settings)
    text = render_workflow(settings.model_copy(update={"actions": settings.actions.model_copy(update=updates)}))
    file = root / WORKFLOW_PATH
    found = read_text(file)
    if args.check and found != text:
        state = "is missing" if found is None else "is not what the configuration gives"
        raise Blocked("workflow-drifted", f"{state}; run `touchstone actions init` and commit it", path=WORKFLOW_PATH)
    changed, lines = [], []
    if not args.check:
        _refuse_foreign(file, found)
    if updates and not args.check:
        _save(root / CONFIG_NAME, updates)
        changed.append(CONFIG_NAME)
        lines.append(f"Saved {' and '.join(f'actions.{key}' for key in updates)} in {CONFIG_NAME}")
    if found != text:
        file.parent.mkdir(parents=True, exist_ok=True)
        folders.replace(file, text.encode())
        changed.append(WORKFLOW_PATH)
    lines.append(f"{WORKFLOW_PATH} is current" if found == text else f"Wrote {WORKFLOW_PATH}")
    if found is None:
        lines.append("Run `touchstone actions setup` for its secrets, then commit it to the default branch.")
    return output.answer(args, {"changed": changed}, *lines)


def _root(repository: Repository) -> Path:
    if repository.checkout is None or repository.config_path != CONFIG_NAME:
        message = f"the workflow reads {CONFIG_NAME} in the repository's root; move the configuration there"
        raise ConfigError([Problem("config-missing", message)])
    if repository.config.written_version == 1:
        message = f"GitHub Actions needs version 2; run `touchstone config migrate-v2 {CONFIG_NAME} --write`"
        raise ConfigError([Problem("invalid-value", message, path=CONFIG_NAME)])
    return repository.checkout


def _changed_settings(args: Namespace, settings: Settings) -> dict[str, str]:
    keys = ("action_repository", "action_sha")
    given = {key: getattr(args, key).strip() for key in keys if getattr(args, key) is not None}
    try:
        ActionsSettings.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        flag = str(fault["loc"][0]).replace("_", "-")
        raise UsageError("invalid-value", f"--{flag}: {fault['ctx']['error']}") from None
    return {key: value for key, value in given.items() if value != getattr(settings.actions, key)}


def _refuse_foreign(file: Path, found: str | None) -> None:
    if file.resolve() != file:
        message = "a link leads here, and GitHub follows none; remove the link"
    elif os.path.lexists(file) and not (found or "").startswith(MARK):
        message = "this command did not write the file and will not replace it; move it or delete it"
    else:
        return
    raise ConfigError([Problem("foreign-file", message, path=WORKFLOW_PATH)])


def _save(file: Path, updates: dict[str, str]) -> None:
    """Saves the flags' values, so that `--check` and `doctor` later render the same workflow without them."""
    edits = [Set(("actions", key), value) for key, value in updates.items()]
    content = file.read_bytes()
    folders.replace(file, encode(edited_text(decode(content, str(file)), edits), like=content))


def configure_setup(parser: ArgumentParser) -> None:
    mode, add = parser.add_mutually_exclusive_group().add_argument, parser.add_argument
    mode("--check", action="store_true", help="change nothing, and exit 3 if a secret is missing")
    mode("--manual-code", action="store_true", help="paste GitHub's one-time code, where the browser cannot reach us")
    mode(
        "--app-id",
        type=options.whole_number(1),
        metavar="ID",
        help="use this App, with its private key on standard input",
    )
    add("--organization", action="store_true", help="insist that an organization owns the repository and the App")
    port, seconds = options.whole_number(1, 65535), options.whole_number(1, 3600)
    add("--callback-port", type=port, default=8917, metavar="PORT", help="on 127.0.0.1 (default: %(default)s)")
    add("--callback-timeout", type=seconds, default=300, metavar="SECONDS", help="for each page (default: %(default)s)")
    options.add_json_option(parser)


def execute_setup(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=False)
    admin = Admin(repository.forge_settings)
    if args.organization and not admin.repository.in_organization:
        message = f"{admin.repository.full_name} does not belong to an organization; leave out --organization"
        raise UsageError("conflicting-keys", message)
    if not args.check:
        _set_up(args, admin, repository.settings)
    checks = list(check_setup(admin, repository.settings))
    for check in () if args.json else checks:
        output.say_check(check)
    code = Blocked.exit_code if output.any_failed(checks) else 0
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
