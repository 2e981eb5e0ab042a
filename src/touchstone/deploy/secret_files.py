"""Files of NAME=value secrets: creates, edits and checks them for Compose, and loads them for `run-due --secrets`.

No message quotes a line of such a file.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from touchstone.config.registries import token_variables
from touchstone.config.schema import Settings
from touchstone.core.catalog import APP_KEY_VARIABLE, FORGES, ForgeSpec
from touchstone.core.errors import ConfigError, Problem
from touchstone.core.identity import SIGNING_KEY_VARIABLE
from touchstone.system import secrets

_ASSIGNMENT = re.compile(r"(?:export\s+)?(?P<name>[A-Za-z_][A-Za-z0-9_]*)\s*=(?P<value>.*)")
_VALUE = re.compile(r"""\s*+(?:(?P<quote>["'])(?P<quoted>.*?)(?P=quote)(?:\s+#.*)?|(?P<bare>(?!["']).*))""")
_NOT_A_COMMENT = '# The "#" in {} is part of its value.'


@dataclass
class Inspection:
    """The needed variables that are blank, and what else is wrong with a file. Neither ever quotes a secret."""

    blank: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def needed_variables(settings: Settings) -> list[str]:
    keys = {engine.key_variable for engine in settings.engines_in_use()}
    others = (*settings.git.key_variables, *settings.locks.key_variables, *token_variables(settings))
    return sorted(filter(None, {settings.forge.spec.token_variable, *keys, *others}))


def create(file: Path, slug: str, variables: Sequence[str]) -> bool:
    """Writes a file with blank values. Returns False, and changes nothing, if the file exists."""
    return not os.path.lexists(file) and create_private(file, blank_text(slug, variables))


def blank_text(slug: str, variables: Sequence[str]) -> str:
    advice = 'Put each value straight after its "=".' if variables else "It needs none yet."
    text = f"# The secrets of {slug}. {advice}\n" + "".join(f"{name}=\n" for name in variables)
    if forge := _forge_with_app(variables):
        text += f"# For a {forge.title} App in place of {forge.token_variable}, uncomment these two. "
        text += "Its key goes on one line:\n# base64 < FILE.pem | tr -d '\\n'\n"
        text += "".join(f"#{name}=\n" for name in forge.app_variables)
    return text


def with_values(text: str, values: Mapping[str, str]) -> str:
    """A Compose file's text with each value in place of its variable's lines, or at the end. Other lines stay."""
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = re.split(r"\r?\n", text)
    lines = lines if lines[-1] else lines[:-1]
    for name, value in values.items():
        lines = [line for line in lines if line.strip() != _NOT_A_COMMENT.format(name)]
        own = [index for index, line in enumerate(lines) if name in names_in(line)]
        place = next(
            iter(own or (index for index, line in enumerate(lines) if line.strip() == f"#{name}=")), len(lines)
        )
        lines = [line for index, line in enumerate(lines) if index not in own[1:]]
        lines[place : place + 1] = _lines_for(name, value)
    return newline.join([*lines, ""])


def _lines_for(name: str, value: str) -> list[str]:
    # Compose passes a value on as it is, but the runner takes one pair of quotes off it.
    written = f"'{value}'" if secrets.unquoted(value) != value else value
    return [*([_NOT_A_COMMENT.format(name)] if re.search(r"\s#", value) else []), f"{name}={written}"]


def text_to_edit(file: Path) -> str | None:
    """With its own line endings. None if there is no such file."""
    try:
        return file.read_bytes().decode("utf-8-sig")
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise _refusal(file, "this is not UTF-8; save it as UTF-8") from None


def names_in(text: str) -> set[str]:
    return {assignment["name"] for _, _, assignment in _parse(text) if assignment}


def inspect(file: Path, variables: Sequence[str]) -> Inspection:
    """Checks a member's file, reading it as Compose does under `format: raw`."""
    try:
        with file.open("rb", buffering=0) as stream:
            text, mode = stream.read().decode("utf-8-sig"), os.fstat(stream.fileno()).st_mode
    except OSError as error:
        return Inspection(faults=[f"{file}: cannot be read: {error.strerror}"])
    except UnicodeDecodeError:
        return Inspection(faults=[f"{file}: Compose cannot read this; save it as UTF-8"])
    values, faults = _values_for_compose(file, text)
    if (forge := _forge_with_app(variables)) and any(map(values.get, forge.app_variables)):
        variables = _with_app(variables, forge)
    if keys := [name for name in (APP_KEY_VARIABLE, SIGNING_KEY_VARIABLE) if values.get(name, "").count("-----") == 2]:
        # Each of the key's other lines would be a fault of its own.
        faults = [f"{file}: {keys[0]} must be on one line; use base64 < FILE.pem | tr -d '\\n'"]
    absent = [name for name in variables if name not in values]
    faults += [f'{file}: {name} is needed and absent; add a line "{name}=..."' for name in absent]
    if mode & 0o077:
        faults.append(f"{file}: its mode lets others read it; run chmod 600 on it")
    return Inspection([name for name in variables if values.get(name) == ""], faults)


def _values_for_compose(file: Path, text: str) -> tuple[dict[str, str], list[str]]:
    values, faults = {}, []
    for number, line, assignment in _parse(text):
        if secrets.MISTYPED.search(line):
            faults.append(f"{file}:{number}: {secrets.RETYPE}")
        elif not (assignment and line.startswith(f"{assignment['name']}=")):
            faults.append(f'{file}:{number}: write NAME=value, with no "export" and no space before the "="')
        # Compose refuses shell syntax, but it is clear which variable such a line was meant to set.
        if assignment:
            values[assignment["name"]] = assignment["value"].strip(" \t'\"")
            if re.search(r"\s#", assignment["value"]) and _NOT_A_COMMENT.format(assignment["name"]) not in text:
                faults.append(f"{file}:{number}: a comment here becomes part of the value; give it its own line")
    return values, faults


def create_private(file: Path, text: str) -> bool:
    try:
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        return False
    with os.fdopen(descriptor, "w", encoding="utf-8") as stream:
        stream.write(text)
    return True


def load(file: Path) -> None:
    """Puts the file's values in the environment, and registers them to be kept out of logs, patches and sandboxes."""
    for name, value in read(file).items():
        os.environ[name] = secrets.remember(value)
    secrets.remember_file(file)


def lacking(file: Path, needed: Sequence[str]) -> list[str]:
    """The variables of `needed` that have no value in the file."""
    values = read(file)
    for forge in FORGES.values():
        if any(name in values for name in forge.app_variables):
            needed = _with_app(needed, forge)
    return [name for name in needed if name not in values]


def read(file: Path) -> dict[str, str]:
    """Returns the values that are not blank. Quotes and `export` are allowed; an ambiguous line is an error."""
    values = {}
    for number, line, assignment in _parse(_text(file)):
        if line.count("-----") == 2:
            raise _refusal(file, "a key must be on one line; use base64 < FILE.pem | tr -d '\\n'", number)
        found = assignment and _VALUE.fullmatch(assignment["value"])
        if not assignment or not found or "\0" in line:
            raise _refusal(file, "write NAME=value on one line, and close any quote", number)
        if secrets.MISTYPED.search(line):
            raise _refusal(file, secrets.RETYPE, number)
        if found["bare"] and re.search(r"\s#", line):
            raise _refusal(file, "this # may be a comment or part of the value; move it, or quote the value", number)
        if value := (found["quoted"] or found["bare"] or "").strip():
            values[assignment["name"]] = value
    return values


def _text(file: Path) -> str:
    try:
        if file.stat().st_mode & 0o077:
            raise _refusal(file, "its mode lets others read or change it; run chmod 600 on it")
        return file.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise _refusal(file, "there is no such file; `touchstone install-scheduler` makes it") from None
    except OSError as error:
        raise _refusal(file, f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise _refusal(file, "this is not UTF-8; save it as UTF-8") from None


def _refusal(file: Path, message: str, line: int | None = None) -> ConfigError:
    return ConfigError([Problem("secrets-unusable", message, path=str(file), line=line)])


def _forge_with_app(variables: Sequence[str]) -> ForgeSpec | None:
    """The forge whose token is among `variables`, if an App can replace that token."""
    return next((spec for spec in FORGES.values() if spec.app_variables and spec.token_variable in variables), None)


def _with_app(variables: Sequence[str], forge: ForgeSpec) -> list[str]:
    """`variables`, with those of the forge's App in place of its token."""
    return [*(name for name in variables if name != forge.token_variable), *forge.app_variables]


def _parse(text: str) -> Iterator[tuple[int, str, re.Match[str] | None]]:
    """Each line that is not blank or a comment: its number, its text, and its name and raw value if it has them."""
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if line and not line.startswith("#"):
            yield number, line, _ASSIGNMENT.fullmatch(line)
