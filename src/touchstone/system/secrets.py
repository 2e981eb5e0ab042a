"""Reads credentials, and remembers each so that it can be kept out of logs and patches."""

import os
import re
from pathlib import Path

from touchstone.core import credentials, sanitize

MISTYPED = re.compile("[\u2018\u2019\u201c\u201d\u200b\ufeff]")
"""What a word processor or a web page adds to a pasted secret."""
RETYPE = "this has a curly quote or an invisible character; retype it"
_known: set[str] = set()
_files: set[Path] = set()


def remember(secret: str) -> str:
    _known.update(credentials.spellings(secret))
    return secret


def known() -> frozenset[str]:
    return frozenset(_known)


def folder() -> Path:
    """The folder with a file of secrets for each repository that has a timer."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "touchstone/secrets").absolute()


def remember_file(file: Path) -> None:
    _files.add(file.resolve())


def places() -> set[Path]:
    """The files and folders that hold secrets, which no sandbox may read."""
    return {folder().resolve(), *_files}


def read_secret(variable: str) -> str | None:
    """The variable's value, without the quotes and spaces that Compose's raw env files leave around it."""
    value = unquoted(os.environ.get(variable, "").strip())
    return remember(value) if value else None


def unquoted(value: str) -> str:
    return value[1:-1].strip() if len(value) >= 2 and value[0] == value[-1] and value[0] in "'\"" else value


def safe_to_show(text: str) -> str:
    """The text without control characters or credentials, for a terminal, a log or the ledger."""
    return credentials.redact(sanitize.printable(text), known())
