"""The answers of scan, guide and query, as data and as text. Each maps the folder first, so none is stale."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from touchstone.context.repository_map import folder as folders
from touchstone.context.repository_map.citations import Citation, cite, cite_definition, one_line, shown_path
from touchstone.context.repository_map.folder import Folder
from touchstone.core.errors import UsageError
from touchstone.core.lazy import LazyModule
from touchstone.core.sanitize import counted

if TYPE_CHECKING:
    from touchstone.context.repository_map import introduction, symbol_search, word_search
else:
    introduction = LazyModule("touchstone.context.repository_map.introduction")
    symbol_search = LazyModule("touchstone.context.repository_map.symbol_search")
    word_search = LazyModule("touchstone.context.repository_map.word_search")

RESULTS, MOST_RESULTS = 10, 100
_QUERY_CHARACTERS = 20_000
_PATHS_LISTED, _PATHS_SHOWN = 20, 3


class Answer(NamedTuple):
    facts: Mapping[str, object]
    lines: Sequence[str]


def scan(path: Path) -> Answer:
    folder = folders.scan(path)
    index = folder.index
    by_reason = defaultdict(list)
    for file, reason in sorted(index.left_out.items()):
        by_reason[reason].append(file)
    unparsed = [file for file, facts in index.facts.items() if facts.symbols is None]
    facts = {
        **_overview(folder),
        "read": index.read_now,
        "left_out": {reason: _some(files) for reason, files in by_reason.items()},
        "not_parsed": _some(unparsed),
    }
    lines = [*_heading(folder), f"Read {counted(index.read_now, 'new or changed file')}."]
    if by_reason:
        lines += ["", "Left out", *(f"  {reason}: {_listing(files)}" for reason, files in sorted(by_reason.items()))]
    if unparsed:
        lines += ["", f"Without symbols, as the parser failed: {_listing(unparsed)}"]
    return Answer(facts, lines)


def guide(path: Path) -> Answer:
    folder = folders.scan(path)
    sections = introduction.introduce(folder)
    return Answer({**_overview(folder), **_as_data(sections)}, [*_heading(folder), *_as_text(sections, {})])


def query(path: Path, text: str, limit: int = RESULTS) -> Answer:
    if not 0 < len(text := text.strip()) <= _QUERY_CHARACTERS:
        message = f"give a symbol or a problem in words, of at most {_QUERY_CHARACTERS:,} characters"
        raise UsageError("bad-arguments", message)
    folder = folders.scan(path)
    totals = {}
    if definitions := symbol_search.definitions_of(folder, text):
        users, tests = symbol_search.uses_of(folder, definitions)
        totals = {"definitions": len(definitions), "users": len(users), "tests": len(tests)}
        sections = {
            "definitions": [
                cite_definition(at.path, symbol, folder.lines(at.path)) for at, symbol in definitions[:limit]
            ],
            "users": [cite(use.file.path, use.line, use.text, use.around) for use in users[:limit]],
            "tests": [cite(use.file.path, use.line, use.text, use.around) for use in tests[:limit]],
        }
    else:
        matches, matching_tests = word_search.search(folder, text, limit)
        sections = {"matches": matches, "tests": matching_tests[: (limit + 1) // 2]}
    facts = {"path": str(folder.path), "tree": folder.index.tree, "kind": "symbol" if definitions else "words"}
    nothing = f'Nothing in {counted(len(folder.index.files), "file")} matches "{one_line(text)}".'
    return Answer({**facts, **_as_data(sections), "totals": totals}, _as_text(sections, totals)[1:] or [nothing])


def _overview(folder: Folder) -> dict[str, object]:
    return {
        "path": str(folder.path),
        "tree": folder.index.tree,
        "files": len(folder.index.facts),
        "symbols": _symbol_count(folder),
        "languages": _languages(folder),
    }


def _heading(folder: Folder) -> list[str]:
    size = f"{counted(len(folder.index.facts), 'file')}, {counted(_symbol_count(folder), 'symbol')}"
    languages = ", ".join(f"{language} {count:,}" for language, count in _languages(folder).items())
    return [f"{shown_path(str(folder.path))}: {size}", *filter(None, [languages])]


def _symbol_count(folder: Folder) -> int:
    return sum(facts.symbol_count for facts in folder.index.facts.values())


def _languages(folder: Folder) -> dict[str, int]:
    return dict(Counter(facts.language for facts in folder.index.facts.values()).most_common())


def _some(paths: Sequence[str]) -> dict[str, object]:
    return {"count": len(paths), "paths": paths[:_PATHS_LISTED]}


def _listing(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _PATHS_SHOWN:,} more" if len(paths) > _PATHS_SHOWN else ""
    return ", ".join(map(shown_path, paths[:_PATHS_SHOWN])) + more


def _as_data(sections: Mapping[str, Sequence[Citation]]) -> dict[str, object]:
    return {name: list(map(asdict, citations)) for name, citations in sections.items()}


def _as_text(sections: Mapping[str, Sequence[Citation]], totals: Mapping[str, int]) -> list[str]:
    lines = []
    for name, citations in sections.items():
        heading, total = name.replace("_", " ").capitalize(), totals.get(name, 0)
        if citations or name in totals:
            lines += ["", f"{heading} ({len(citations)} of {total:,})" if total > len(citations) else heading]
            lines += [f"  {citation}" for citation in citations] or ["  none found"]
    return lines
