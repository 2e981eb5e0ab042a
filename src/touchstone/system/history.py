"""What a checkout's history says about which repository it is."""

import re
from pathlib import Path

from touchstone.system.git import Git

_SLUG_LINE = re.compile(r"""^[-+].*?\bslug["']?\s*=\s*["']([^"'\n]+)["']""", re.MULTILINE)


def first_commit(checkout: Path) -> str | None:
    """It stays the same when a repository is renamed, moved or cloned. None if nothing is committed."""
    return Git(checkout).optional("rev-list", "--max-parents=0", "--first-parent", "HEAD", "--")


def committed_slugs(checkout: Path) -> set[str]:
    """Every `slug` that its configuration has had, in lower case."""
    options = ("--format=", "--patch", "--unified=0", "--no-textconv", "--no-ext-diff", "--no-show-signature")
    changes = Git(checkout).optional("log", *options, "--", "touchstone.toml", ".touchstone/*.toml")
    return set(_SLUG_LINE.findall((changes or "").lower()))
