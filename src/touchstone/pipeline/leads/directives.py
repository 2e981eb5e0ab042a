"""Finds the comments and annotations with which a change suppresses a tool's results."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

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
_BLOCK_DIRECTIVE = re.compile(r"/\*\s*(?:eslint|globals?\s|exported\s).*?(?:\*/|\Z)", re.DOTALL)
_ENDS_A_REGION = re.compile(r"\b(?:\w*lint|ruff|rubocop|isort|phpcs)(?:-| *: *)(?:enable|on)\b|warning +restore")
COMMENT = re.compile(r"#|//|/\*|<!--|--")
PROSE = re.compile(r"\.(?:md|rst|txt|adoc)$", re.IGNORECASE)
_LEAST_LIKENESS = 0.5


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
        shorter, longer = sorted((each.code.rstrip("#/*") for each in (self, other)), key=len)
        if self.block == other.block and shorter in longer:
            return True  # The line was wrapped, or joined.
        return SequenceMatcher(None, self.code, other.code, autojunk=False).ratio() > _LEAST_LIKENESS

    def covers(self, other: "_Directive") -> bool:
        # Without its colon, `noqa E501` covers every rule.
        is_narrower = other.words - {":"} and other.words <= self.words and (":" in other.words) == (":" in self.words)
        return self.name == other.name and bool(not self.words or is_narrower)


def new_directives(edit: FileEdit) -> Iterator[str]:
    """The lines that add or widen a directive which hides results, or remove the end of one."""
    if PROSE.search(edit.new_path):
        return
    edit = replace(edit, old=_unwrapped(edit.old), new=_unwrapped(edit.new))
    removed = [line for start, end, _, _ in edit.blocks for line in edit.old[start:end]]
    # A line of code that only moves, as when imports are sorted, takes its directive along.
    moved = Counter(map(squeezed, removed)) & Counter(squeezed(line) for line in edit.added if _has_code(line))
    old = [each for block in edit.blocks for each in _directives(edit.old[block[0] : block[1]], block, moved)]
    for new in (each for block in edit.blocks for each in _directives(edit.new[block[2] : block[3]], block, moved)):
        if earlier := next((each for each in old if each.covers(new) and each.is_on_line_of(new)), None):
            old.remove(earlier)
        else:
            yield new.line
    if _opens_a_region(edit, removed):
        ends = (line.strip() for line in removed if _ENDS_A_REGION.search(line))
        yield from (f"{line} (moved or removed)" for line in ends)


def stands_alone(line: str) -> bool:
    """Whether it is a directive with no code beside it, which may cover a region."""
    return bool(_DIRECTIVE.search(line)) and not _has_code(line)


def _unwrapped(lines: Sequence[str]) -> list[str]:
    """The lines, with each of ESLint's block comments joined into one line."""
    return _BLOCK_DIRECTIVE.sub(lambda found: " ".join(found[0].split()), "\n".join(lines)).split("\n")


def _opens_a_region(edit: FileEdit, removed: Sequence[str]) -> bool:
    """Whether the file keeps a directive on a line of its own, unless the change removes such a one as well."""
    return any(map(stands_alone, edit.new)) and not any(map(stands_alone, removed))


def _has_code(line: str) -> bool:
    return bool(line.strip()) and not COMMENT.match(line.strip()) and not line.strip().startswith(("@", "[", "*"))


def _directives(lines: Iterable[str], block: Block, moved: Container[str]) -> Iterator[_Directive]:
    for line in (each for each in lines if squeezed(each) not in moved):
        for found in _DIRECTIVE.finditer(line):
            words = re.findall(r":|[^\s,:]+", line[found.end() :][:500].strip().removesuffix("*/"))
            code = squeezed(line[: found.start()])[:200] if _has_code(line) else ""
            yield _Directive(squeezed(found[0]).lower(), frozenset(words), code, line.strip(), block)
