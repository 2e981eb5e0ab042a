"""Records every repository that a fleet has had, beside the project file, to tell which ones were removed."""

import re
from collections.abc import Iterable
from pathlib import Path

from touchstone.config.toml.document import decode
from touchstone.config.values import is_slug
from touchstone.fleet.names import secret_file, service_name
from touchstone.system import folders

_HEADER = """\
# Written by `touchstone fleet`: every repository that the fleet has had. Keep it with the project file.
# `fleet init --organization` adds none of these again; `fleet add` does.
"""
_COMMENTED_OUT = re.compile(r"""^[ \t]*#[# \t]*\[?member\.["']([^"'\n]+)["']""", re.MULTILINE)


def seen_file(project_file: Path) -> Path:
    return project_file.with_name(f"{project_file.stem}.seen")


def read_seen(project_file: Path) -> set[str]:
    """The slugs, in lower case. Members whose tables are commented out count too."""
    commented = _COMMENTED_OUT.findall(decode(project_file.read_bytes(), str(project_file)))
    return _recorded(project_file) | {slug.lower() for slug in commented if is_slug(slug)}


def has_left_a_secret_file(project_file: Path, slug: str) -> bool:
    """Removing a member keeps its secret file, which shows that it was a member even if that was not recorded."""
    return (project_file.parent / secret_file(service_name(slug))).exists()


def record_seen(project_file: Path, slugs: Iterable[str], *, afresh: bool = False) -> list[Path]:
    """Adds the slugs to the record. Returns its file if that has changed."""
    before = set() if afresh else _recorded(project_file)
    if (after := before | {slug.lower() for slug in slugs}) == before:
        return []
    folders.replace(seen_file(project_file), (_HEADER + "".join(f"{slug}\n" for slug in sorted(after))).encode())
    return [seen_file(project_file)]


def _recorded(project_file: Path) -> set[str]:
    file = seen_file(project_file)
    lines = decode(file.read_bytes(), str(file)).splitlines() if file.exists() else []
    return {line.strip().lower() for line in lines if is_slug(line.strip())}
