"""Ranks definitions by how well they match a problem described in words.

Whole files are ranked first, by counting in their text. The best are then cut into definitions, and ranked with BM25F:
a term counts most in a name, then in the class, the path and the opening lines, and least in the body.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from touchstone.context.repository_map.citations import Citation, cite, cite_definition
from touchstone.context.repository_map.folder import Folder
from touchstone.context.repository_map.index import text_of
from touchstone.context.repository_map.symbol_search import is_test, symbols_by_line
from touchstone.context.repository_map.terms import compounds_of, spellings, terms_of
from touchstone.ports.repository_map import VALUE_KINDS, MappedFile, Symbol

_TERMS = 40
_FILES = {"source": 60, "test": 15, "example": 5, "document": 5, "data": 5}
_BYTES = 3_000_000
_ROLE_WEIGHTS = {"source": 1.0, "test": 1.0, "example": 0.5, "document": 0.45, "data": 0.4}
_NAME_WEIGHT, _OWNER_WEIGHT, _PATH_WEIGHT, _OPENING_WEIGHT = 4.0, 1.0, 0.7, 1.0
_SATURATION, _LENGTH_SHARE, _USUAL_LENGTH = 1.5, 0.6, 80
_OPENING_LINES = 4
_PREAMBLE = re.compile(r"\s*(?://|/?\*|#|@|--|\[\w)")
# Words that are written as code: in backticks, called, or with an underscore, a dot or an inner capital.
_IDENTIFIER = re.compile(r"`([\w$]+)|\b(\w++)\(|\.([\w$]+)|\b(\w+_\w*|_\w+|[A-Za-z][a-z]+[A-Z]\w*)|(?<=, in )(\w+)")


@dataclass
class _Passage:
    """A definition with the comments above it and without those inside it, or what is left of a file."""

    file: MappedFile
    symbol: Symbol | None
    lines: list[int]
    terms: list[str]
    opening: set[str]


def search(folder: Folder, text: str, most: int) -> tuple[list[Citation], list[Citation]]:
    """The best matches in code and documents, and the best in tests."""
    sequence = terms_of(text)
    wanted = list(dict.fromkeys(sequence))[:_TERMS]
    named = {name for groups in _IDENTIFIER.findall(text) for name in groups if name}
    lines = {file.path: folder.lines(file.path) for file in _best_files(folder, wanted, named)}
    passages = [each for path in lines for each in _passages(folder.index.files[path], lines[path])]
    wanted = list(dict.fromkeys([*wanted, *compounds_of(text)[:_TERMS]]))
    holding = Counter(term for each in passages for term in set(wanted).intersection(each.terms))
    rarity = {term: _rarity(holding[term], len(passages)) for term in wanted}
    pairs = {pair for pair in pairwise(sequence) if pair[0] != pair[1] and set(pair) <= set(wanted)}
    scored = [(_score(each, rarity, pairs, named), each) for each in passages]
    code: list[Citation] = []
    tests: list[Citation] = []
    seen = set()
    for score, passage in sorted(scored, key=lambda each: -each[0]):
        found = tests if is_test(passage.file, passage.symbol) else code
        # Overloads share a name.
        name = (passage.file.path, passage.symbol and passage.symbol.full_name)
        if score and len(found) < most and name not in seen:
            seen.add(name)
            found.append(_citation(passage, lines[passage.file.path], rarity))
    return code, tests


def _best_files(folder: Folder, wanted: Sequence[str], named: set[str]) -> Iterator[MappedFile]:
    needles = {term: spellings(term) for term in wanted}
    counts = {}
    for path in folder.index.files:
        content = text_of(folder.content(path)).lower()
        counts[path] = {term: count for term in wanted if (count := sum(map(content.count, needles[term])))}
    holding = Counter(term for found in counts.values() for term in found)
    rarity = {term: _rarity(holding[term], len(counts)) for term in wanted}

    def score(file: MappedFile) -> float:
        names = " ".join([file.path, *(symbol.name for symbol in file.symbols)]).lower()
        length = 1 + file.size / 20_000
        in_text = sum(rarity[term] * count / (count + length) for term, count in counts[file.path].items())
        defines = any(symbol.name in named for symbol in file.symbols) if named else False
        return in_text + sum(rarity[term] / 2 for term in wanted if term in names) + defines * max(rarity.values()) * 2

    room, size = dict(_FILES), 0
    scores = {path: score(file) for path, file in folder.index.files.items()} if wanted else {}
    for path in sorted(scores, key=lambda path: -scores[path]):
        file = folder.index.files[path]
        if scores[path] and room[file.role] and size + file.size <= _BYTES:
            room[file.role] -= 1
            size += file.size
            yield file


def _passages(file: MappedFile, lines: Sequence[str]) -> Iterator[_Passage]:
    # A one-line field belongs with its class.
    symbols = [each for each in file.symbols if each.kind != "field" or each.end_line > each.line]
    around = symbols_by_line(file._replace(symbols=symbols), len(lines))
    if file.role == "document":
        for row in range(1, len(lines)):
            around[row] = around[row] or around[row - 1]
    else:
        for row in reversed(range(len(lines) - 1)):
            below = around[row + 1]
            if below and below.line > row + 1 and _PREAMBLE.match(lines[row]):
                around[row] = below
    rows: dict[Symbol | None, list[int]] = defaultdict(list)
    for row, symbol in enumerate(around):
        rows[symbol].append(row)
    for symbol, own in rows.items():
        opening = [row for row in own if row < symbol.line + _OPENING_LINES] if symbol else []
        terms, opening_terms = (terms_of(" ".join(lines[row] for row in each)) for each in (own, opening))
        yield _Passage(file, symbol, own, terms, set(opening_terms))


def _score(passage: _Passage, rarity: Mapping[str, float], pairs: set[tuple[str, str]], named: set[str]) -> float:
    file, symbol = passage.file, passage.symbol
    counts, path = Counter(passage.terms), terms_of(file.path.rpartition(".")[0])
    name, owner = (terms_of(symbol.name), terms_of(symbol.parent)) if symbol else ([], [])
    length = 1 - _LENGTH_SHARE + _LENGTH_SHARE * max(len(passage.terms), _USUAL_LENGTH / 2) / _USUAL_LENGTH
    score = 0.0
    for term, weight in rarity.items():
        count = counts[term] / length + _NAME_WEIGHT * (term in name) + _OWNER_WEIGHT * (term in owner)
        count += _PATH_WEIGHT * (term in path) + _OPENING_WEIGHT * (term in passage.opening)
        score += weight * count / (count + _SATURATION)
    score += (
        sum(min(rarity[first], rarity[second]) for first, second in pairs.intersection(pairwise(passage.terms))) / 4
    )
    if name:
        # A name scores more the more of its terms the question has.
        share = sum(term in rarity for term in name) / len(name)
        score += share * sum(rarity.get(term, 0) for term in set(name)) / 4
    if symbol and score:
        score += max(rarity.values()) * ((symbol.name in named) + (symbol.parent in named) / 3)
    is_declaration = file.path.endswith((".d.ts", ".pyi"))
    is_code = symbol is not None and symbol.kind not in VALUE_KINDS and not is_declaration
    return score * _ROLE_WEIGHTS[file.role] * (1 if is_code else 0.7)


def _rarity(holding: int, total: int) -> float:
    return math.log(1 + (total - holding + 0.5) / (max(holding, 1) + 0.5))


def _citation(passage: _Passage, lines: list[str], rarity: Mapping[str, float]) -> Citation:
    if passage.symbol:
        return cite_definition(passage.file.path, passage.symbol, lines)
    row = max(passage.lines, key=lambda row: sum(rarity.get(term, 0) for term in set(terms_of(lines[row]))))
    return cite(passage.file.path, row + 1, "" if passage.file.role == "data" else lines[row])
