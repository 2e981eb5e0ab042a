"""What a repository holds: its files, what each defines, and which files each depends on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from touchstone.core.sanitize import printable

if TYPE_CHECKING:
    from touchstone.core.answers import SearchRule
    from touchstone.ports.sandbox import Sandbox
    from touchstone.ports.source import Scan

FileRole = Literal["source", "test", "example", "document", "data"]
VALUE_KINDS = frozenset({"constant", "variable", "field", "property", "enumMember", "key"})
_SYMBOLS_SHOWN = 12


class Symbol(NamedTuple):
    """A definition. Lines count from 1, and `parent` names the class or module around it, if there is one."""

    name: str
    kind: str
    line: int
    end_line: int
    parent: str = ""

    @property
    def full_name(self) -> str:
        return f"{self.parent}.{self.name}" if self.parent else self.name


class MappedFile(NamedTuple):
    """`size` is in bytes. `depends_on` are the files of the repository that it imports, or whose names it uses."""

    path: str
    language: str
    role: FileRole
    size: int
    symbols: Collection[Symbol]
    depends_on: Collection[str]

    @property
    def is_test(self) -> bool:
        return self.role == "test"


@dataclass(frozen=True)
class RepositoryMap:
    """`left_out` has the reason for each path that is not in `files`, such as "generated"."""

    files: Mapping[str, MappedFile] = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def dependents(self) -> Mapping[str, Sequence[str]]:
        """For every file, the files that depend on it, tests included."""
        found: dict[str, list[str]] = {path: [] for path in self.files}
        for file in self.files.values():
            for path in file.depends_on:
                found[path].append(file.path)
        return found

    def used_by(self, path: str, role: FileRole) -> list[str]:
        return [each for each in self.dependents[path] if self.files[each].role == role]


class Mapper(Protocol):
    def map_of(self, commit: str, sandbox: "Sandbox | None" = None) -> RepositoryMap:
        """The parser runs only in `sandbox`. With none, or if the parser fails, files may lack their symbols."""

    def search(self, tree: str, rule: "SearchRule", sandbox: "Sandbox") -> "Scan":
        """The rule's matches in the mapped files of its language, except tests. Raises `ScanFailed`."""


def short_map(found: RepositoryMap, budget: int, first: Sequence[str] = ()) -> str:
    """At most `budget` characters, a line for each file: those in `first`, then the source that is depended on most."""
    sources = [path for path, file in found.files.items() if file.role == "source"]
    sources.sort(key=lambda path: (-len(found.used_by(path, "source")), -found.files[path].size, path))
    lines = []
    for path in dict.fromkeys(path for path in (*first, *sources) if path in found.files):
        line = " ".join(printable(_line_about(found, path)).split())
        if (budget := budget - len(line) - 1) < 0:
            break
        lines.append(line)
    return "\n".join(lines)


def main_symbols(file: MappedFile, most: int) -> list[Symbol]:
    """The longest classes and functions, public ones before private, in the file's order."""
    code = [symbol for symbol in file.symbols if symbol.kind not in VALUE_KINDS] or list(file.symbols)
    code.sort(key=lambda symbol: (symbol.name.startswith(("_", "#")), symbol.line - symbol.end_line))
    return sorted(code[:most], key=lambda symbol: symbol.line)


def _line_about(found: RepositoryMap, path: str) -> str:
    symbols = ", ".join(f"{each.full_name}:{each.line}" for each in main_symbols(found.files[path], _SYMBOLS_SHOWN))
    users, tests = len(found.used_by(path, "source")), len(found.used_by(path, "test"))
    return f"{path} (users {users}, tests {tests})" + (f": {symbols}" if symbols else "")
