"""Finds the ways in which a change can hide a result from a tool without fixing it."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from touchstone.core.leads import Location
from touchstone.core.paths import protects
from touchstone.core.repeats.edits import Block
from touchstone.pipeline.leads.edits import FileEdit, squeezed

_DIRECTIVE = re.compile(
    r"(?:\b(?:ruff|flake8) *: *)?\bnoqa\b|\bruff *: *(?:disable|ignore|file-ignore)|\bpylint *: *(?:disable|skip)[\w-]*"
    r"|\b(?:type|pyright|ty|pyrefly|mypy) *: *(?:ignore|disable)[\w-]*|\bisort *: *(?:skip\w*|off|split)"
    r"|\bno(?:sec|sem(?:grep)?|sonar|lint\w*|inspection)\b|\blint:(?:file-)?ignore|\b(?:lgtm|codeql) *\["
    r"|\b(?:eslint|oxlint|stylelint|markdownlint)-disable[\w-]*|/\* *(?:eslint(?:-env)?|globals?|exported)(?= |$)"
    r"|\b(?:ast-grep|biome|deno-lint|phpstan)-ignore[\w-]*|@ts-(?:ignore|nocheck|expect-error)|@generated\b"
    r"|\b(?:tslint|rubocop|swiftlint|phpcs|checkov|tfsec|trivy|gitleaks) *: *(?:disable|todo|ignore|skip|allow)[\w:-]*"
    r"|\b(?:shellcheck|hadolint) +(?:disable|ignore)|\bcppcheck-suppress|#pragma +warning +disable"
    r"|#!?\[(?:allow|expect)(?=\()|@Suppress(?:Warnings|FBWarnings|Lint)?(?=\()|\bSuppressMessage(?=\()",
    re.IGNORECASE,
)
_ENDS_A_REGION = re.compile(r"\b(?:\w*lint|ruff|rubocop|isort|phpcs)(?:-| *: *)(?:enable|on)\b|warning +restore")
_COMMENT = re.compile(r"#|//|/\*|<!--|--")
_HUSHING = re.compile(r"ignore|disable|suppress|skip|allow|silence|\bno-?(?:check|warn)|\boff\b", re.IGNORECASE)
_PROSE = re.compile(r"\.(?:md|rst|txt|adoc)$", re.IGNORECASE)
_SHORTEST_MOVED = 8
_LEAST_LIKENESS = 0.5
_SETTINGS = (
    *(".*ignore", ".*rc", ".*rc.*", ".editorconfig", ".flake8", ".bandit", ".semgrep*", ".golangci.*", ".rubocop*"),
    *(
        "ruff.toml",
        ".ruff.toml",
        "pyproject.toml",
        "setup.cfg",
        "tox.ini",
        "pylintrc",
        "mypy.ini",
        "pyrightconfig.json",
    ),
    *("eslint.config.*", "eslint-suppressions.json", "package.json", "[jt]sconfig*.json", "biome.json*"),
    *("sgconfig.y*ml", "semgrep.y*ml", "clippy.toml", "codeql-config.y*ml", "qlpack.yml", "*.ql", "*.qll", "*.sarif"),
)
_DATA = re.compile(r"\.(?:ya?ml|json[c5]?|toml|ini|cfg|conf|xml|properties|qls|txt)$", re.IGNORECASE)


class _Directive(NamedTuple):
    """`words` are what follows it, such as the rules that it names. With none, it covers every rule."""

    name: str
    words: frozenset[str]
    code: str
    line: str
    block: Block

    def is_on_line_of(self, other: "_Directive") -> bool:
        """Whether the other's line is this one, edited. A directive on a line of its own has only its place."""
        if not (self.code and other.code):
            return self.block == other.block and self.code == other.code
        return SequenceMatcher(None, self.code, other.code, autojunk=False).ratio() > _LEAST_LIKENESS

    def covers(self, other: "_Directive") -> bool:
        # Without its colon, `noqa E501` covers every rule.
        is_narrower = other.words - {":"} and other.words <= self.words and (":" in other.words) == (":" in self.words)
        return self.name == other.name and bool(not self.words or is_narrower)


def is_tools_file(path: str, named: Container[str]) -> bool:
    """Whether it may configure the tool. `named` are the paths in the tool's command."""
    return path in named or protects(_SETTINGS, path.rpartition("/")[2])


def may_hold_rules(path: str) -> bool:
    return bool(_DATA.search(path))


def new_directives(edit: FileEdit) -> Iterator[str]:
    """The lines that add or widen a directive which hides results, or remove the end of one."""
    if _PROSE.search(edit.new_path):
        return
    removed = [line for start, end, _, _ in edit.blocks for line in edit.old[start:end]]
    # A line of code that only moves, as when imports are sorted, takes its directive along.
    moved = Counter(map(squeezed, removed)) & Counter(squeezed(line) for line in edit.added if _has_code(line))
    old = [each for block in edit.blocks for each in _directives(edit.old[block[0] : block[1]], block, moved)]
    for new in (each for block in edit.blocks for each in _directives(edit.new[block[2] : block[3]], block, moved)):
        if earlier := next((each for each in old if each.covers(new) and each.is_on_line_of(new)), None):
            old.remove(earlier)
        else:
            yield new.line
    if not edit.is_deleted and any(map(_DIRECTIVE.search, edit.new)):
        ends = (line.strip() for line in removed if _ENDS_A_REGION.search(line))
        yield from (f"{line} (moved or removed)" for line in ends if _opens_a_region(edit, removed))


def evasions(edits: Sequence[FileEdit], locations: Sequence[Location]) -> Iterator[str]:
    """What a person must judge: the reported code is gone with its file, or still stands where a tool may not look."""
    for edit in edits:
        lines = [each.line for each in locations if each.path == edit.old_path and 0 < each.line <= len(edit.old)]
        if not lines:
            continue
        if edit.is_deleted or edit.new_path != edit.old_path:
            yield f"it deletes or renames {edit.old_path}, in which the problem was"
        reported = {code for line in lines if len(code := squeezed(edit.old[line - 1])) >= _SHORTEST_MOVED}
        for other in edits:
            can_hide = other is not edit or any(_DIRECTIVE.search(line) and not _has_code(line) for line in edit.new)
            if can_hide and not _PROSE.search(other.new_path) and reported & set(map(squeezed, other.added)):
                yield f"the reported code still stands in {other.new_path}, where the tool may not look"
        if any(_is_only_commented(edit, line) for line in lines):
            yield f"it adds a comment to {edit.new_path} that may silence the tool"


def _is_only_commented(edit: FileEdit, line: int) -> bool:
    """For a tool whose directives we do not know: the line's code stays, and a new comment speaks of ignoring."""
    code = squeezed(edit.old[line - 1])
    comments = (text[found.start() :] for text in edit.added if (found := _COMMENT.search(text)))
    stands = code and any(squeezed(text).startswith(code) for text in edit.new)
    return bool(stands) and any(_HUSHING.search(text) and not _DIRECTIVE.search(text) for text in comments)


def _opens_a_region(edit: FileEdit, removed: Sequence[str]) -> bool:
    """Whether the file keeps a directive on a line of its own, unless the change removes such a one as well."""
    kept, gone = (
        [each for each in lines if _DIRECTIVE.search(each) and not _has_code(each)] for lines in (edit.new, removed)
    )
    return bool(kept) and not gone


def _has_code(line: str) -> bool:
    return bool(line.strip()) and not _COMMENT.match(line.strip()) and not line.strip().startswith(("@", "[", "*"))


def _directives(lines: Iterable[str], block: Block, moved: Container[str]) -> Iterator[_Directive]:
    for line in (each for each in lines if squeezed(each) not in moved):
        for found in _DIRECTIVE.finditer(line):
            words = re.findall(r":|[^\s,:]+", line[found.end() :][:500].strip().removesuffix("*/"))
            code = squeezed(line[: found.start()])[:200] if _has_code(line) else ""
            yield _Directive(squeezed(found[0]).lower(), frozenset(words), code, line.strip(), block)
