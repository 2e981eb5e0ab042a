"""The file that gives a scheduled run its credentials. No message here quotes a line of it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from touchstone.core.catalog import FORGES
from touchstone.core.errors import ConfigError, Problem
from touchstone.system import secrets

_LINE = re.compile(
    r"""(?:export\s+)?(?P<name>[A-Za-z_][A-Za-z0-9_]*)\s*=\s*
    (?: (?P<quote>["'])(?P<quoted>.*?)(?P=quote)(?:\s+\#.*)? | (?P<bare>(?!["']).*) )""",
    re.VERBOSE,
)


def load(file: Path) -> None:
    """Put the file's values in this process's environment, and out of the reach of logs, patches and sandboxes."""
    for name, value in read(file).items():
        os.environ[name] = secrets.remember(value)
    secrets.remember_file(file)


def lacking(file: Path, needed: Sequence[str]) -> list[str]:
    values = read(file)
    for forge in FORGES.values():
        if any(name in values for name in forge.app_variables):
            needed = [*(name for name in needed if name != forge.token_variable), *forge.app_variables]
    return [name for name in needed if name not in values]


def read(file: Path) -> dict[str, str]:
    """The values that are not blank."""
    values = {}
    for number, line in enumerate(map(str.strip, _text(file).split("\n")), start=1):
        if not line or line.startswith("#"):
            continue
        if line.count("-----") == 2:
            raise _refusal(file, "a key must be on one line; use base64 < FILE.pem | tr -d '\\n'", number)
        found = _LINE.fullmatch(line)
        if not found or "\0" in line:
            raise _refusal(file, "write NAME=value on one line, and close any quote", number)
        if secrets.MISTYPED.search(line):
            raise _refusal(file, secrets.RETYPE, number)
        if found["bare"] and re.search(r"\s#", line):
            raise _refusal(file, "this # may be a comment or part of the value; move it, or quote the value", number)
        if value := (found["quoted"] or found["bare"] or "").strip():
            values[found["name"]] = value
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
