"""Runs ast-grep on copies of files, and reads the definitions that it reports.

The copies have plain names in a folder of our own, so no settings, ignore files or links of the repository apply.
"""

import json
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from touchstone.context.repository_map.languages import ENDINGS
from touchstone.context.repository_map.rules import SCOPE, rules_for
from touchstone.core import limits
from touchstone.core.errors import TouchstoneError
from touchstone.ports.repository_map import VALUE_KINDS, Symbol
from touchstone.system import process
from touchstone.system.programs import own_program

SECONDS = 60
UNIGNORED = tuple(f"--no-ignore={kind}" for kind in ("dot", "exclude", "global", "parent", "vcs"))
_RETRIES = 24
_NAME_CHARACTERS = 120
_TITLES = frozenset({"test", "heading", "rule", "key", "element"})
_TYPES = frozenset({"class", "struct", "interface", "enum", "contract", SCOPE})
_QUALIFIER = re.compile(r"\.prototype\.|::|[.:]")
_NO_OWNER = frozenset({"exports", "this", "window", "globalThis"})


class Source(NamedTuple):
    language: str
    content: bytes


Parser = Callable[[Sequence[Source]], tuple[process.Completed, bytes]]
"""Gives how ast-grep ended, and its report."""


def program() -> Path:
    if found := own_program("ast-grep"):
        return found
    raise TouchstoneError("parser-failed", "ast-grep is not among Touchstone's programs; install Touchstone again")


def stage(folder: Path, sources: Sequence[Source]) -> list[str]:
    """Writes the files and their rules, and gives the command to run in `folder`."""
    (folder / "files").mkdir()
    for number, source in enumerate(sources):
        (folder / f"files/{number}.{ENDINGS[source.language].split()[0]}").write_bytes(source.content)
    (folder / "rules.yml").write_text(rules_for({source.language for source in sources}))
    (folder / "sgconfig.yml").write_text("ruleDirs: []\n")
    options = ["--config=sgconfig.yml", "--outline-rules=rules.yml", "--no-default-outline-rules", "--items=all"]
    return [str(program()), "outline", *options, *UNIGNORED, "--view=expanded", "--json=stream", "files"]


def parse_here(sources: Sequence[Source]) -> tuple[process.Completed, bytes]:
    with tempfile.TemporaryDirectory(prefix="touchstone-map-") as name:
        argv = stage(Path(name), sources)
        done = process.run(argv, env={}, cwd=Path(name), timeout=SECONDS, max_output=limits.REPORT_BYTES)
    return done, done.stdout


def symbols_of(sources: Sequence[Source], parser: Parser) -> dict[int, list[Symbol]]:
    """Each source's symbols, by its index. Only a file on which the parser crashes or hangs is left out."""
    found: dict[int, list[Symbol]] = {}
    groups, retries = [list(range(len(sources)))] if sources else [], _RETRIES
    while groups and (retries := retries - 1):
        group = groups.pop()
        done, report = parser([sources[place] for place in group])
        if done.code > 0 and not report and b"overflow" not in done.stderr:
            raise TouchstoneError("parser-failed", f"ast-grep failed: {done.output[-400:]}")
        found |= {place: [] for place in group if done.ok and not done.truncated}
        # A script inside a page is reported apart from the page.
        for number, symbols in _read(report, len(group)):
            found.setdefault(group[number], []).extend(symbols)
        rest = [place for place in group if place not in found]
        if len(group) > 1 and not done.timed_out:
            groups += filter(None, (rest[::2], rest[1::2]))
    return found


def _read(report: bytes, count: int) -> Iterator[tuple[int, list[Symbol]]]:
    for line in report.splitlines():
        # The last line of a crashed parser is cut short.
        with suppress(ValueError):
            file = json.loads(line)
            if (number := int(Path(file["path"]).stem)) < count:
                yield number, _symbols(file["items"])


def _symbols(items: Sequence[Mapping[str, Any]]) -> list[Symbol]:
    symbols: list[Symbol] = []
    around: list[Symbol] = []
    for item in items:
        for each in (item, *item.get("members", ())):
            kind, _, name = each["name"].partition(" ")
            line, end = each["range"]["start"]["line"] + 1, each["range"]["end"]
            last = max(line + each["signature"].count("\n"), end["line"] + bool(end["column"]))
            while around and around[-1].end_line < last:
                around.pop()
            symbol = _symbol(kind, name, line, last, around[-1] if around else None)
            is_holder = each["signature"] or each.get("members")
            if is_holder and (last > line or kind not in VALUE_KINDS):
                around.append(symbol)
            if kind != SCOPE and symbol.name:
                symbols.append(symbol)
    return symbols


def _symbol(kind: str, name: str, line: int, last: int, holder: Symbol | None) -> Symbol:
    parent = holder.name if holder else ""
    if not name.isidentifier():
        name = " ".join(name[:_NAME_CHARACTERS].split()).strip("'\"`")
        if kind not in _TITLES:
            *owners, name = _QUALIFIER.split(re.sub(r"(?<=\w)<.*>|\"", "", name) if "operator" not in name else name)
            if owners and owners[-1] not in _NO_OWNER:
                parent = ".".join(owners)
    if holder and holder.kind in _TYPES:
        kind = {"function": "method", "variable": "field"}.get(kind, kind)
    return Symbol(name[:_NAME_CHARACTERS], kind, line, last, parent)
