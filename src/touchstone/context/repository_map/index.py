"""Builds the map of a set of files, reading only the contents that the cache has not seen."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from touchstone.context.repository_map import outline
from touchstone.context.repository_map.cache import Cache
from touchstone.context.repository_map.dependencies import Dependencies
from touchstone.context.repository_map.exclusions import UNREADABLE, reason_by_content
from touchstone.context.repository_map.languages import SCRIPT, language_of, language_of_script, role_of
from touchstone.context.repository_map.references import References, references_in
from touchstone.context.repository_map.rules import PARSED
from touchstone.core import limits
from touchstone.core.errors import UsageError
from touchstone.ports.repository_map import FileRole, MappedFile, RepositoryMap, Symbol

MAX_FILES = 100_000
_BATCH_BYTES = 4 * limits.MIB
_TREES_KEPT = 3


class Blob(NamedTuple):
    id: str
    size: int


class Facts(NamedTuple):
    """What was read from one file's content, whatever its path. `symbols` is None until it has been parsed.

    Lists stay packed in lines and tabs until they are needed, which makes a rescan several times quicker.
    """

    language: str
    left_out: str | None
    references: str = ""
    symbols: str | None = ""

    @property
    def symbol_count(self) -> int:
        return (self.symbols or "").count("\n")


Row = tuple[str, str, FileRole, int, str | None, list[str]]
"""The fields of a `MappedFile`, with its symbols packed."""
Reader = Callable[[Sequence[str]], Mapping[str, bytes]]
"""Gives each path's content, unless that is no longer the blob that was listed."""


@dataclass(frozen=True)
class Index:
    """`read_now` counts the files that were not in the cache."""

    tree: str
    blobs: Mapping[str, Blob]
    facts: Mapping[str, Facts]
    left_out: Mapping[str, str]
    read_now: int

    @cached_property
    def files(self) -> Mapping[str, MappedFile]:
        """The files without their dependencies, which take longer to work out."""
        return {
            path: MappedFile(
                path, facts.language, role_of(path, facts.language), self.blobs[path].size, _Symbols(facts.symbols), ()
            )
            for path, facts in self.facts.items()
        }

    def as_map(self, folder_name: str = "") -> RepositoryMap:
        return map_from(self.rows(self._dependencies(folder_name)), self.left_out)

    def rows(self, dependencies: Mapping[str, list[str]] | None = None) -> list[Row]:
        """The files in a form that JSON can hold. `dependencies` are worked out unless they are given."""
        uses = self._dependencies("") if dependencies is None else dependencies
        return [
            (path, facts.language, role_of(path, facts.language), self.blobs[path].size, facts.symbols, uses[path])
            for path, facts in self.facts.items()
        ]

    def _dependencies(self, folder_name: str) -> dict[str, list[str]]:
        languages = {path: facts.language for path, facts in self.facts.items()}
        references = {path: References(*_unpacked(facts.references)) for path, facts in self.facts.items()}
        dependencies = Dependencies(languages, references, folder_name)
        return {path: dependencies.of(path) for path in self.facts}


def map_from(rows: Iterable[Row], left_out: Mapping[str, str]) -> RepositoryMap:
    files = {
        path: MappedFile(path, language, role, size, _Symbols(symbols), uses)
        for path, language, role, size, symbols, uses in rows
    }
    return RepositoryMap(files, left_out)


def check_count(count: int, place: object) -> None:
    if count > MAX_FILES:
        message = f"{place} has {count:,} files to map, and the limit is {MAX_FILES:,}; name a folder inside it"
        raise UsageError("too-many-files", message)


def text_of(content: bytes) -> str:
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def build(
    blobs: Mapping[str, Blob],
    left_out: Mapping[str, str],
    read: Reader,
    parser: outline.Parser | None,
    cache: Cache,
    owner: str,
    at_once: int = 1,
) -> Index:
    """`owner` names the folder or mirror, whose last tree has most of what a new one needs.

    `at_once` batches are read in parallel, so that our own work overlaps the parser's.
    """
    keys = {path: f"{blobs[path].id} {language_of(path)}" for path in sorted(blobs)}
    tree = hashlib.sha256(ascii(keys).encode()).hexdigest()[:32]
    recent: list[str] = cache.get(f"trees-{owner}").get("trees", [])
    exact = cache.get(f"tree-{tree}")
    stored = exact or (cache.get(f"tree-{recent[0]}") if recent else {})
    known = {key: Facts(*stored[key]) for key in keys.values() if key in stored}
    missing = [path for path, key in keys.items() if key not in known or (parser and known[key].symbols is None)]
    batches = list(_batches(list({keys[path]: path for path in missing}.values()), blobs))
    with ThreadPoolExecutor(at_once) as pool:
        apply = pool.map if min(at_once, len(batches)) > 1 else map
        for batch in apply(lambda paths: _read_facts(read(paths), parser), batches):
            known |= {keys[path]: facts for path, facts in batch.items()}
    if missing or not exact:
        cache.put(f"tree-{tree}", known)
    if recent[:1] != [tree]:
        recent = list(dict.fromkeys([tree, *recent]))
        cache.put(f"trees-{owner}", {"trees": recent[:_TREES_KEPT]})
        for old in recent[_TREES_KEPT:]:
            cache.remove(f"tree-{old}")
    found = {path: known.get(key) or Facts("", UNREADABLE) for path, key in keys.items()}
    reasons = {**left_out, **{path: facts.left_out for path, facts in found.items() if facts.left_out}}
    return Index(
        tree, blobs, {path: facts for path, facts in found.items() if not facts.left_out}, reasons, len(missing)
    )


def _batches(paths: Sequence[str], blobs: Mapping[str, Blob]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for path in paths:
        batch.append(path)
        if (size := size + blobs[path].size) >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _read_facts(contents: Mapping[str, bytes], parser: outline.Parser | None) -> dict[str, Facts]:
    found: dict[str, Facts] = {}
    sources: dict[str, outline.Source] = {}
    for path, content in contents.items():
        language = language_of_script(content) if language_of(path) == SCRIPT else language_of(path)
        if (reason := reason_by_content(content, language)) or not language:
            found[path] = Facts("", reason)
            continue
        text = text_of(content)
        found[path] = Facts(language, None, _packed(references_in(text, language)), None if language in PARSED else "")
        if parser and language in PARSED:
            sources[path] = outline.Source(language, text.encode())
    if parser:
        paths = list(sources)
        for place, symbols in outline.symbols_of(list(sources.values()), parser).items():
            found[paths[place]] = found[paths[place]]._replace(symbols=_packed(symbols))
    return found


def _packed(rows: Iterable[Iterable[object]]) -> str:
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def _unpacked(text: str) -> list[list[str]]:
    return [row.split("\t") if row else [] for row in text.split("\n")[:-1]]


@dataclass
class _Symbols(Collection[Symbol]):
    """Unpacked when first read, as a run shows the symbols of few files."""

    packed: str | None

    @cached_property
    def _symbols(self) -> list[Symbol]:
        rows = _unpacked(self.packed or "")
        return [Symbol(name, kind, int(line), int(end), parent) for name, kind, line, end, parent in rows]

    def __iter__(self) -> Iterator[Symbol]:
        return iter(self._symbols)

    def __len__(self) -> int:
        return (self.packed or "").count("\n")

    def __contains__(self, symbol: object) -> bool:
        return symbol in self._symbols
