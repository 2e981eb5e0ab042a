"""What every page uses: safe text, links, times and long lists in parts."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Generic, TypeVar
from urllib.parse import urlencode

from touchstone.core import sanitize
from touchstone.core.hub.fleet import HUB
from touchstone.system.secrets import safe_to_show
from touchstone.system.templates import render

_TEXT_LIMIT = 500
Entry = TypeVar("Entry")


def render_html(template: str, now: datetime, **values: object) -> str:
    helpers = {"ago": partial(_ago, now=now), "text": _text, "whole": safe_to_show, "is_link": _is_link}
    return render(f"{template}.html.j2", now=now, hub=HUB, address=address, **helpers, **values)


def address(path: str = "./", **query: object) -> str:
    """A relative link, so that it works under any prefix that a proxy adds."""
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


@dataclass(frozen=True)
class Paged(Generic[Entry]):
    """One page of a list. `first` and `last` count from 1."""

    entries: Sequence[Entry]
    number: int
    first: int
    last: int
    total: int


def paged(entries: Sequence[Entry], number: int, size: int) -> Paged[Entry]:
    """A number past the end gives the last page, as a list may shrink between two requests."""
    number = max(1, min(number, math.ceil(len(entries) / size)))
    start = (number - 1) * size
    shown = entries[start : start + size]
    return Paged(shown, number, start + 1, start + len(shown), len(entries))


def _ago(moment: datetime, now: datetime) -> str:
    seconds = (now - moment).total_seconds()
    return "just now" if seconds < 60 else f"{span(seconds)} ago"


def span(seconds: float) -> str:
    if seconds < 3600:
        return f"{max(1, seconds // 60):.0f} min"
    return f"{seconds // 3600:.0f} h" if seconds < 2 * 86400 else f"{seconds // 86400:.0f} days"


def _text(words: str) -> str:
    return sanitize.shorten(safe_to_show(words), _TEXT_LIMIT)


def _is_link(url: str) -> bool:
    return bool(re.fullmatch(r"https?://\S+", url, re.IGNORECASE)) and safe_to_show(url) == url
