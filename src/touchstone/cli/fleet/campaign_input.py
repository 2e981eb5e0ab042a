"""Reads and checks what the operator gives a campaign, so that a mistake is found before any member is asked."""

import re
import shlex
from argparse import ArgumentTypeError
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from touchstone.core.answers import SearchRule
from touchstone.core.errors import UsageError
from touchstone.core.hub.campaigns import COMMAND_CHARACTERS, COMMAND_WORDS, NAME_PATTERN
from touchstone.core.leads import BRIEF_CHARACTERS
from touchstone.core.leads.search_rules import rule_from_file

_LARGEST_FILE = 200_000
_MOST_PATTERNS, _LONGEST_PATTERN = 1000, 300
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_SHELL_WORDS = {"|", "||", "&&", ";", "&", ">", ">>", "<", "2>&1"}


def name(text: str) -> str:
    if not re.fullmatch(NAME_PATTERN, text):
        raise ArgumentTypeError("give up to 40 small letters, digits and hyphens, such as drop-py38")
    return text


def patterns(given: Sequence[str]) -> tuple[str, ...]:
    if len(given) > _MOST_PATTERNS or not all(0 < len(each) <= _LONGEST_PATTERN for each in given):
        fix = f"give it at most {_MOST_PATTERNS:,} times, each with a slug or a pattern such as 'acme/*'"
        raise UsageError("bad-arguments", f"--member is empty, too long or too frequent; {fix}")
    return tuple(given)


def work(brief: Path | None, command: str | None, rule: Path | None) -> dict[str, Any]:
    """The one field of a `NewCampaign` that was given."""
    if brief:
        return {"brief": _brief(brief)}
    return {"rule": _rule(rule)} if rule else {"command": _command(command or "")}


def _brief(file: Path) -> str:
    text = _read(file).strip()
    if not text:
        raise UsageError("bad-brief", "the brief is empty; say in it what each member should change", path=str(file))
    if len(text) > BRIEF_CHARACTERS:
        raise UsageError("bad-brief", f"it is over {BRIEF_CHARACTERS:,} characters; shorten it", path=str(file))
    return text


def _rule(file: Path) -> SearchRule:
    try:
        return rule_from_file(_read(file))
    except ValueError as error:
        raise UsageError("bad-rule", f"this is no ast-grep rule that can be used: {error}", path=str(file)) from None


def _command(line: str) -> tuple[str, ...]:
    try:
        line.encode()
        words = shlex.split(line)
    except ValueError as error:
        raise UsageError("bad-arguments", f"--command cannot be read ({error}); check its quotes") from None
    if not words or len(words) > COMMAND_WORDS or len(line) > COMMAND_CHARACTERS:
        limits = f"1 to {COMMAND_WORDS} words and at most {COMMAND_CHARACTERS:,} characters"
        raise UsageError("bad-arguments", f"--command must have {limits}, such as 'ruff format .'")
    if found := next((word for word in _QUOTED.sub("_", line).split() if word in _SHELL_WORDS or "*" in word), None):
        example = shlex.quote(shlex.join(["sh", "-c", line]))
        raise UsageError(
            "bad-arguments", f'no shell reads --command, so "{found}" would not work; quote it, or give {example}'
        )
    return tuple(words)


def _read(file: Path) -> str:
    with file.open("rb") as opened:
        content = opened.read(_LARGEST_FILE + 1)
    if len(content) > _LARGEST_FILE:
        raise UsageError("bad-arguments", f"it is over {_LARGEST_FILE:,} bytes; name another file", path=str(file))
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise UsageError("bad-arguments", "it is not UTF-8 text; save it as that", path=str(file))
    return text.replace("\r\n", "\n")
