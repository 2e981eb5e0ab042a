"""`touchstone actions init`"""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pydantic import ValidationError

from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.config.locate import CONFIG_NAME
from touchstone.config.schema import ActionsSettings, Settings
from touchstone.config.toml.document import decode, encode
from touchstone.config.toml.edits import Set, edited_text
from touchstone.core.errors import Blocked, ConfigError, Problem, UsageError
from touchstone.deploy.actions.workflow import MARK, WORKFLOW_PATH, render_workflow
from touchstone.deploy.generated import read_text
from touchstone.state.repository import Repository
from touchstone.system import folders


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--check", action="store_true", help="write nothing; exit 3 if the workflow is not current")
    add("--action-repository", metavar="OWNER/NAME", help=f"where your copy of Touchstone is; saved in {CONFIG_NAME}")
    add("--action-sha", metavar="COMMIT", help=f"the commit of it to run; saved in {CONFIG_NAME}")
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=False)
    root, settings = _root(repository), repository.settings
    pins = _new_pins(args, settings)
    text = render_workflow(settings.model_copy(update={"actions": settings.actions.model_copy(update=pins)}))
    file = root / WORKFLOW_PATH
    found = read_text(file)
    if args.check and found != text:
        state = "is missing" if found is None else "is not what the configuration gives"
        raise Blocked("workflow-drifted", f"{state}; run `touchstone actions init` and commit it", path=WORKFLOW_PATH)
    changed, lines = [], []
    if not args.check:
        _refuse_foreign(file, found)
    if pins and not args.check:
        _save(root / CONFIG_NAME, pins)
        changed.append(CONFIG_NAME)
        lines.append(f"Saved {' and '.join(f'actions.{key}' for key in pins)} in {CONFIG_NAME}")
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


def _new_pins(args: Namespace, settings: Settings) -> dict[str, str]:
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


def _save(file: Path, pins: dict[str, str]) -> None:
    """`--check` and `doctor` must later render the same workflow without the flags."""
    edits = [Set(("actions", key), value) for key, value in pins.items()]
    content = file.read_bytes()
    folders.replace(file, encode(edited_text(decode(content, str(file)), edits), like=content))
