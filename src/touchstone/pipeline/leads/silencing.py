"""Finds the signs that a change hides a result from a tool, other than by a directive that we know."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence

from touchstone.core.leads import Location
from touchstone.core.paths import protects
from touchstone.pipeline.leads.directives import COMMENT, PROSE, stands_alone
from touchstone.pipeline.leads.edits import FileEdit, squeezed

_SHORTEST_MOVED = 8
_SETTINGS = (
    *(".*ignore", ".*rc", ".*rc.*", ".editorconfig", ".flake8", ".bandit", ".semgrep*", ".golangci.*", ".rubocop*"),
    *("ruff.toml", ".ruff.toml", "pyproject.toml", "setup.cfg", "tox.ini", "pylintrc"),
    *("mypy.ini", "pyrightconfig.json"),
    *("eslint.config.*", "eslint-suppressions.json", "package.json", "[jt]sconfig*.json", "biome.json*"),
    *("sgconfig.y*ml", "semgrep.y*ml", "clippy.toml", "codeql-config.y*ml", "qlpack.yml", "*.ql", "*.qll", "*.sarif"),
)
_DATA = re.compile(r"\.(?:ya?ml|json[c5]?|toml|ini|cfg|conf|xml|properties|qls|txt)$", re.IGNORECASE)


def is_tools_file(path: str, named: Container[str]) -> bool:
    """Whether it may configure the tool. `named` are the paths in the tool's command."""
    return path in named or protects(_SETTINGS, path.rpartition("/")[2])


def may_hold_rules(path: str) -> bool:
    return bool(_DATA.search(path))


def evasions(edits: Sequence[FileEdit], locations: Sequence[Location]) -> Iterator[str]:
    """What a person must judge: the reported code is gone with its file, or still stands where a tool may not look."""
    for edit in edits:
        lines = [each.line for each in locations if each.path == edit.old_path and 0 < each.line <= len(edit.old)]
        if not lines:
            continue
        if edit.is_deleted or edit.new_path != edit.old_path:
            yield f"it deletes or renames {edit.old_path}, in which the problem was"
        elif 2 * _length(edit.new) < _length(edit.old) - len(lines):
            yield f"it removes most of {edit.old_path}, in which the problem was"
        reported = {code for line in lines if len(code := squeezed(edit.old[line - 1])) >= _SHORTEST_MOVED}
        for other in edits:
            can_hide = other is not edit or any(map(stands_alone, edit.new))
            if can_hide and not PROSE.search(other.new_path) and reported & set(map(squeezed, other.added)):
                yield f"the reported code still stands in {other.new_path}, where the tool may not look"
        if _only_adds_comments(edit) or any(_is_only_commented(edit, line) for line in lines):
            yield f"it adds a comment to {edit.new_path} that may silence the tool"


def _length(lines: Iterable[str]) -> int:
    return sum(1 for line in lines if line.strip())


def _only_adds_comments(edit: FileEdit) -> bool:
    """This and `_is_only_commented` catch the directives of tools that we do not know."""
    return not any(start < end for start, end, _, _ in edit.blocks) and _are_comments(edit.added)


def _is_only_commented(edit: FileEdit, line: int) -> bool:
    """Whether the line's code stays, with a new comment after it or just above it."""
    code = squeezed(edit.old[line - 1])
    for start, end, new_start, new_end in edit.blocks if code else ():
        new = edit.new[new_start:new_end]
        if end == line - 1 and _are_comments(new[-1:]):
            return True
        for place, text in enumerate(map(squeezed, new) if start < line <= end else ()):
            if text.startswith(code) and _are_comments([text[len(code) :]] if text != code else new[place - 1 : place]):
                return True
    return False


def _are_comments(lines: Sequence[str]) -> bool:
    """Whether they hold comments and nothing else. Documentation, which many rules ask for, does not count."""
    texts = [line.strip() for line in lines if line.strip()]
    return bool(texts) and all(
        COMMENT.match(text) and not text.startswith(("/**", "///", "#include")) for text in texts
    )
