"""Reads secrets from the environment, a hidden prompt or standard input. No message quotes one."""

import base64
import getpass
import os
import re
import sys
from collections.abc import Sequence

from touchstone.core.catalog import APP_KEY_VARIABLE
from touchstone.core.errors import UsageError
from touchstone.core.identity import SIGNING_KEY_VARIABLE
from touchstone.system import secrets

# Linux refuses to start a program with a variable of 128 KiB.
_MOST_BYTES = 64 * 1024

_KEY_FILES = (APP_KEY_VARIABLE, SIGNING_KEY_VARIABLE)


def read_values(names: Sequence[str], *, from_environment: bool) -> dict[str, str]:
    if from_environment:
        values, source = [os.environ.get(name, "") for name in names], "export it first"
    elif sys.stdin.isatty():
        values, source = [_ask(name) for name in names], "type or paste it at the prompt"
    else:
        values, source = _from_text(_standard_input(), names), "pipe it in, or add --from-env"
    return {name: secrets.remember(_checked(name, value, source)) for name, value in zip(names, values, strict=True)}


def _ask(name: str) -> str:
    try:
        return getpass.getpass(f"{name} (hidden): ")
    except EOFError:
        return ""


def _standard_input() -> str:
    content = sys.stdin.buffer.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise _refusal(f"standard input is over {_MOST_BYTES // 1024} KiB; pipe in the secrets alone")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise _refusal("standard input is not UTF-8; save it as UTF-8") from None


def _from_text(text: str, names: Sequence[str]) -> list[str]:
    """The values of `NAME=value` lines; without any, the whole text for one name, or else a line for each."""
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    assignment = re.compile(rf"(?:export\s+)?({'|'.join(map(re.escape, names))})\s*=\s*(.*)")
    if named := {found[1]: secrets.unquoted(found[2]) for found in map(assignment.fullmatch, lines) if found}:
        return [named.get(name, "") for name in names]
    if len(names) == 1 or not lines:
        return [text] * len(names)
    if len(lines) != len(names):
        found = f"standard input has {len(lines)} line{'' if len(lines) == 1 else 's'} for {len(names)} names"
        raise _refusal(f"{found}; give one value on each line, in order, or NAME=value lines")
    return lines


def _checked(name: str, value: str, source: str) -> str:
    value = value.strip()
    if name in _KEY_FILES and value.startswith("-----") and "\n" in value:
        return base64.b64encode(f"{value}\n".encode()).decode()
    if not value:
        raise _refusal(f"{name} has no value; {source}")
    if name in _KEY_FILES and value.count("-----") == 2:
        raise _refusal(f"{name} has only the key's first line; give the key's file as standard input")
    if secrets.MISTYPED.search(value):
        raise _refusal(f"{name}: {secrets.RETYPE}")
    if not value.replace("\t", "").isprintable():
        raise _refusal(f"{name} has a line break or a control character; give the secret alone, on one line")
    return value


def _refusal(message: str) -> UsageError:
    return UsageError("secret-refused", f"{message}. Nothing was written")
