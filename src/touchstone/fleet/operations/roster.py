"""Lists members' names without loading the project, so a missing checkout or a broken setting does not matter."""

from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from touchstone.core.errors import UsageError
from touchstone.fleet.project.outline import read_outline


def member_slugs(project_file: Path, patterns: Sequence[str] = ()) -> list[str]:
    return chosen(read_outline(project_file).slugs, patterns, project_file)


def chosen(slugs: Sequence[str], patterns: Sequence[str], project_file: Path) -> list[str]:
    """The slugs that match any of `patterns`, sorted. With no patterns, all of them."""
    return sorted({slug for pattern in patterns for slug in _matching(pattern, slugs, project_file)} or slugs)


def _matching(pattern: str, slugs: Sequence[str], project_file: Path) -> list[str]:
    found = [slug for slug in slugs if fnmatchcase(slug.lower(), pattern.strip().lower())]
    if not found:
        close = get_close_matches(pattern, slugs, n=1)
        hint = f'did you mean "{close[0]}"?' if close else 'give a slug, or a pattern such as "acme/*"'
        raise UsageError("unknown-member", f'no member matches "{pattern}"; {hint}', path=str(project_file))
    return found
