"""Finds where a symbol is defined, used and tested. Uses are found by name, not by type."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from touchstone.context.repository_map.citations import cite_definition
from touchstone.context.repository_map.folder import Folder
from touchstone.context.repository_map.index import text_of
from touchstone.context.repository_map.languages import family_of
from touchstone.context.repository_map.terms import terms_of
from touchstone.ports.repository_map import VALUE_KINDS, MappedFile, Symbol

_ROLE_ORDER = ("source", "example", "test", "data", "document")
_NAME_CHARACTERS = 300
_SYMBOL = re.compile(r"(?:(?:def|class|function|func|fn) )?((?:[\w$/-]+(?:\.|::|#|:|->))*)([\w$#.-]+[?!]?)(?:\(\))?")
_COMMENT = re.compile(r"\s*(?://|/?\*(?:\s|\*|$)|#\s|--\s)")
_DOCSTRING = re.compile(r'""".*?"""', re.DOTALL)
# A sentence in quotes, with nothing inserted into it, and another definition of the name.
_NOT_A_USE = re.compile(r"""("|')\w[^"'{$ ]*+ [^"'{$]*+\1|\b(?:def|function|fn|func) \w+""")
_IMPORT = re.compile(r"\s*(?:import|from|use|using)\b|.*\brequire\(|\s*[\w$]+,\s*$")


class Definition(NamedTuple):
    file: MappedFile
    symbol: Symbol


class Use(NamedTuple):
    file: MappedFile
    line: int
    text: str
    around: Symbol | None


def definitions_of(folder: Folder, text: str) -> list[Definition]:
    """The definitions that `text` names, such as `invoke` or `Context.invoke`, the most central first."""
    if len(text) > _NAME_CHARACTERS or not (named := _SYMBOL.fullmatch(text.strip("`'\""))):
        return []
    owners, name = set(_parts(named[1])) - {"prototype"}, named[2]
    found = [
        Definition(file, symbol)
        for file in folder.index.files.values()
        for symbol in file.symbols
        if symbol.name.lower() == name.lower() and symbol.kind not in ("heading", "test")
        if owners <= {*_parts(symbol.parent), *_parts(file.path)}
    ]
    found = [each for each in found if each.symbol.name == name] or found
    found = [each for each in found if owners & set(_parts(each.symbol.parent))] or found
    found = [each for each in found if each.file.role != "data"] or found

    def rank(each: Definition) -> tuple[int, bool, int]:
        return (
            _ROLE_ORDER.index(each.file.role),
            each.symbol.kind in VALUE_KINDS,
            -len(folder.map.dependents[each.file.path]),
        )

    return sorted(found, key=rank)


def uses_of(folder: Folder, definitions: Sequence[Definition]) -> tuple[list[Use], list[Use]]:
    """The uses in code, and those in tests. Files that depend on a definition come first, and imports last."""
    near = {path for file, _ in definitions for path in (file.path, *folder.map.dependents[file.path])}
    families = {family_of(file.language) for file, _ in definitions}
    name = definitions[0].symbol.name
    uses: list[Use] = []
    for file in folder.index.files.values():
        is_code = file.role not in ("data", "document")
        if is_code and family_of(file.language) in families and name.encode() in (content := folder.content(file.path)):
            uses += _uses(file, _code_lines(file, text_of(content)), name)
    uses = _without_namesakes(uses, definitions, folder)
    uses.sort(key=lambda use: (bool(_IMPORT.match(use.text)), use.file.path not in near, use.file.role != "source"))
    in_code = [use for use in uses if not is_test(use.file, use.around)]
    return in_code, [use for use in uses if is_test(use.file, use.around)]


def _without_namesakes(uses: list[Use], definitions: Sequence[Definition], folder: Folder) -> list[Use]:
    """Drops uses of another class's member: `runner.invoke` means `CliRunner.invoke`, not `Context.invoke`."""
    name = definitions[0].symbol.name
    owners = {each.parent for file in folder.index.files.values() for each in file.symbols if each.name == name}
    ours = {each.symbol.parent for each in definitions}
    others = set(terms_of(" ".join(owners - ours))) - set(terms_of(" ".join(ours)))
    receiver = re.compile(rf"\b(\w++)(?:\.|::|->){re.escape(name)}\b")
    return [use for use in uses if others.isdisjoint(terms_of(" ".join(receiver.findall(use.text))))]


def is_test(file: MappedFile, symbol: Symbol | None) -> bool:
    """Rust and Zig keep tests inside source files."""
    if file.is_test or symbol is None:
        return file.is_test
    return symbol.kind == "test" or (file.language == "Rust" and "tests" in (symbol.parent, symbol.name))


def symbols_by_line(file: MappedFile, count: int) -> list[Symbol | None]:
    """The innermost definition around each of `count` lines, counted from 0."""
    around: list[Symbol | None] = [None] * count
    for symbol in file.symbols:
        end = min(symbol.end_line, count)
        around[symbol.line - 1 : end] = [symbol] * (end - symbol.line + 1)
    return around


def _code_lines(file: MappedFile, text: str) -> list[str]:
    if file.language == "Python":
        text = _DOCSTRING.sub(lambda found: "\n" * found[0].count("\n"), text)
    return text.split("\n")


def _uses(file: MappedFile, lines: list[str], name: str) -> Iterator[Use]:
    word, around = re.compile(rf"(?<![\w$]){re.escape(name)}(?![\w$])"), symbols_by_line(file, len(lines))
    defining = {cite_definition(file.path, each, lines).line for each in file.symbols if each.name == name}
    for line, text in enumerate(lines, 1):
        if name in text and line not in defining and _is_code(word, text):
            yield Use(file, line, text, around[line - 1])


def _is_code(word: re.Pattern[str], text: str) -> bool:
    return not _COMMENT.match(text) and bool(word.search(_NOT_A_USE.sub("", text)))


def _parts(text: str) -> list[str]:
    return re.findall(r"[\w$]+", text.lower())
