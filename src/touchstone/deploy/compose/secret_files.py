"""Each member's secret file: made once with blank values, and from then on only inspected."""

import os
import re
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.config.schema import Settings
from touchstone.core.catalog import APP_KEY_VARIABLE, FORGES, ForgeSpec
from touchstone.core.errors import Problem
from touchstone.core.lazy import LazyModule
from touchstone.deploy.generated import IGNORE_EVERYTHING, read_text
from touchstone.fleet.names import SECRETS_FOLDER
from touchstone.system.secrets import MISTYPED, RETYPE

if TYPE_CHECKING:
    import pathspec
else:
    pathspec = LazyModule("pathspec")

_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)")
# Compose refuses these, but what they were meant to set is clear.
_SHELL_STYLE = re.compile(r"(?:export\s+)?([A-Za-z_][A-Za-z0-9_]*)\s*=(.*)")


@dataclass
class Inspection:
    """Neither field ever holds a value, or a line that might be one."""

    blank: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def needed_variables(settings: Settings) -> list[str]:
    keys = {engine.key_variable for engine in settings.engines_in_use()}
    return sorted(filter(None, {settings.forge.spec.token_variable, *keys}))


def folder_refusals(folder: Path, services: Iterable[str]) -> list[Problem]:
    secrets = folder / SECRETS_FOLDER
    if os.path.lexists(secrets) and not secrets.is_dir():
        return [Problem("foreign-file", "the secret files need this as a folder; move it", path=str(secrets))]
    rules = read_text(secrets / ".gitignore")
    if rules is None or rules == IGNORE_EVERYTHING:
        return []
    ignored = pathspec.GitIgnoreSpec.from_lines(rules.splitlines())
    if all(ignored.match_file(f"{service}.env") for service in services):
        return []
    message = 'git would not ignore the secret files; add the line "*.env"'
    return [Problem("secrets-not-ignored", message, path=str(secrets / ".gitignore"))]


def prepare_folder(folder: Path) -> None:
    secrets = folder / SECRETS_FOLDER
    secrets.mkdir(mode=0o700, exist_ok=True)
    if stat.S_IMODE(secrets.stat().st_mode) != 0o700:
        secrets.chmod(0o700)
    _create(secrets / ".gitignore", IGNORE_EVERYTHING)


def create(file: Path, slug: str, variables: Sequence[str]) -> bool:
    """False when the file is there already, whatever it holds."""
    if os.path.lexists(file):
        return False
    advice = 'Put each value straight after its "=".' if variables else "It needs none yet."
    text = f"# The secrets of {slug}. {advice}\n" + "".join(f"{name}=\n" for name in variables)
    if forge := _forge_with_app(variables):
        text += f"# For a {forge.title} App in place of {forge.token_variable}, uncomment these two. "
        text += "Its key goes on one line:\n# base64 < FILE.pem | tr -d '\\n'\n"
        text += "".join(f"#{name}=\n" for name in forge.app_variables)
    return _create(file, text)


def _forge_with_app(variables: Sequence[str]) -> ForgeSpec | None:
    """The forge whose token is among `variables`, if an App can replace that token."""
    return next((spec for spec in FORGES.values() if spec.app_variables and spec.token_variable in variables), None)


def inspect(file: Path, variables: Sequence[str]) -> Inspection:
    """Read the file as Compose does under `format: raw`."""
    try:
        with file.open("rb", buffering=0) as stream:
            text, mode = stream.read().decode("utf-8-sig"), os.fstat(stream.fileno()).st_mode
    except OSError as error:
        return Inspection(faults=[f"{file}: cannot be read: {error.strerror}"])
    except UnicodeDecodeError:
        return Inspection(faults=[f"{file}: Compose cannot read this; save it as UTF-8"])
    values, faults = _parse(file, text)
    if (forge := _forge_with_app(variables)) and any(map(values.get, forge.app_variables)):
        variables = [*(name for name in variables if name != forge.token_variable), *forge.app_variables]
    if values.get(APP_KEY_VARIABLE, "").count("-----") == 2:
        # Each of the key's other lines would be a fault of its own.
        faults = [f"{file}: {APP_KEY_VARIABLE} must be on one line; use base64 < FILE.pem | tr -d '\\n'"]
    absent = [name for name in variables if name not in values]
    faults += [f'{file}: {name} is needed and absent; add a line "{name}=..."' for name in absent]
    if mode & 0o077:
        faults.append(f"{file}: its mode lets others read it; run chmod 600 on it")
    return Inspection([name for name in variables if values.get(name) == ""], faults)


def _parse(file: Path, text: str) -> tuple[dict[str, str], list[str]]:
    values, faults = {}, []
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if not line or line.startswith("#"):
            continue
        if MISTYPED.search(line):
            faults.append(f"{file}:{number}: {RETYPE}")
        elif not _ASSIGNMENT.fullmatch(line):
            faults.append(f'{file}:{number}: write NAME=value, with no "export" and no space before the "="')
        if meant := _SHELL_STYLE.fullmatch(line):
            values[meant[1]] = meant[2].strip(" \t'\"")
            if re.search(r"\s#", meant[2]):
                faults.append(f"{file}:{number}: a comment here becomes part of the value; give it its own line")
    return values, faults


def _create(file: Path, text: str) -> bool:
    try:
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        return False
    with os.fdopen(descriptor, "w", encoding="utf-8") as stream:
        stream.write(text)
    return True
