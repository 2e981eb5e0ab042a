"""Reads credentials, and remembers each so that it can be kept out of logs and patches."""

import os

from touchstone.core import credentials, inert

_known: set[str] = set()


def remember(secret: str) -> str:
    _known.update(credentials.spellings(secret))
    return secret


def known() -> frozenset[str]:
    return frozenset(_known)


def read_secret(variable: str) -> str | None:
    """The variable's value. Compose's raw env files pass on the quotes and spaces that people type."""
    value = os.environ.get(variable, "").strip()
    if len(value) >= 2 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1].strip()
    return remember(value) if value else None


def safe_to_show(text: str) -> str:
    """Text for a terminal, a log or the ledger."""
    return credentials.redact(inert.printable(text), known())
