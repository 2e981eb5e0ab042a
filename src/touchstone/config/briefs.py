"""Finds a loop's brief, which is its agent's instructions, and the brief for its reviewer."""

import posixpath

from touchstone.config.files import Files
from touchstone.system.resources import resource

BUILTIN = "builtin:"
AUDIT_BRIEFS = ("code-audit", "harness-review", "hardcode", "naming", "error-handling", "test-coverage")
BUILTIN_BRIEFS = (*AUDIT_BRIEFS, "issue", "plan", "implement")


def read_brief(files: Files, reference: str) -> bytes | None:
    if not reference.startswith(BUILTIN):
        return files.read(reference)
    name = reference.removeprefix(BUILTIN)
    return builtin_text(name).encode() if name in BUILTIN_BRIEFS else None


def review_brief_path(reference: str) -> str | None:
    """The path of the review.md beside a custom brief, which need not exist; None for a built-in brief."""
    return None if reference.startswith(BUILTIN) else posixpath.join(posixpath.dirname(reference), "review.md")


def builtin_text(name: str) -> str:
    return resource(f"briefs/{name}.md").read_text(encoding="utf-8")
