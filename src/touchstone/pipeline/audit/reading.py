"""Works out what an agent read, by finding the files' lines in what its tools showed it.

Commands are not interpreted, so any way to print a file counts, and a listing, a search or an error does not.
"""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import islice

from touchstone.core.run_state import Focus, Reading
from touchstone.pipeline.audit.notes import fit_to_keep
from touchstone.ports.engine import Record, ToolResult
from touchstone.ports.repository_map import RepositoryMap
from touchstone.system.mirror import Mirror

# An agent may skip a licence header or the imports.
_SHARE_READ = 0.9
_LEAST_PROGRESS_LINES = 100
_MOST_UNLISTED = 200
_LINE_NUMBER = re.compile(r"\d+(?:\t|: | \| |→|$)")
_WORD = re.compile(r"""[^\s'"`;:|&<>()=,]+""")


def storable(path: str) -> str:
    """A path that is not UTF-8 cannot go into JSON, SQLite or a prompt."""
    return path if path.isascii() else os.fsencode(path).decode(errors="replace")


def reading_of(record: Record, focus: Focus, found: RepositoryMap, mirror: Mirror, base: str) -> Reading:
    noticed, summary = fit_to_keep(record.noticed), "".join(fit_to_keep([record.summary]))
    if record.shown is None:
        named = tuple(map(posixpath.normpath, record.read or ())) if record.has_answered else None
        return Reading(
            whole=named, is_unknown=record.has_answered and record.read is None, noticed=noticed, summary=summary
        )
    words = dict.fromkeys(word for result in record.shown for word in _paths_in(result.call))
    wanted = {*focus.files, *islice((word for word in words if word in found.files), _MOST_UNLISTED)}
    objects = {
        name: entry.split()[1] for path, entry in mirror.files(base).items() if (name := storable(path)) in wanted
    }
    contents = mirror.read_objects(set(objects.values()))
    texts = {path: contents[name].decode(errors="replace") for path, name in objects.items()}
    whole, partly = how_far(texts, focus.starts, record.shown)
    return Reading(whole=whole, partly=partly, noticed=noticed, summary=summary)


def how_far(
    texts: Mapping[str, str], starts: Mapping[str, int], shown: Sequence[ToolResult]
) -> tuple[tuple[str, ...], dict[str, int]]:
    """The files that were read from their start to their end, and the next line of those that were only begun."""
    lines = {path: _lines(text) for path, text in texts.items()}
    whole, partly = [], {}
    for path, seen in _lines_seen(lines, shown).items():
        start = starts.get(path, 1)
        reached = _last_line_read(lines[path], start, seen)
        if reached == len(lines[path]):
            whole.append(path)
        elif reached >= start + _LEAST_PROGRESS_LINES - 1:
            partly[path] = reached + 1
    return tuple(sorted(whole)), partly


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.replace("\ufeff", "").split("\n")]


def _paths_in(call: str) -> list[str]:
    return [posixpath.normpath(word) for word in _WORD.findall(call)]


def _lines_seen(files: Mapping[str, list[str]], shown: Sequence[ToolResult]) -> dict[str, Counter[str]]:
    """For each file, its lines in the results that were about it."""
    holders: dict[str, Counter[str]] = defaultdict(Counter)
    for path, lines in files.items():
        for line in filter(None, lines):
            holders[line][path] += 1
    unterminated = tuple(lines[-1] for lines in files.values() if lines[-1])
    seen = {path: Counter[str]() for path in files}
    for call, output in shown:
        printed, words = _printed(output, holders, unterminated), set(_paths_in(call))
        about = {path for path in files if path in call or any(path.endswith(f"/{word}") for word in words)}
        # Files share lines. A call that does not name a file must show every copy of one of its lines.
        about.update(*(holders[line] for line, count in printed.items() if count >= holders[line].total()))
        for line, count in printed.items():
            for path in about.intersection(holders[line]):
                seen[path][line] += count
    return seen


def _printed(output: str, known: Collection[str], unterminated: tuple[str, ...]) -> Counter[str]:
    printed = Counter[str]()
    for line in _lines(output):
        if line not in known and (number := _LINE_NUMBER.match(line)):
            line = line[number.end() :].strip()
        # `cat` joins a last line that has no newline to whatever it prints next.
        while line not in known and line.startswith(unterminated):
            last = max(filter(line.startswith, unterminated), key=len)
            printed[last] += 1
            line = line[len(last) :].strip()
        if line in known:
            printed[line] += 1
    return printed


def _last_line_read(lines: Sequence[str], start: int, seen: Counter[str]) -> int:
    hits, total, reached = 0, 0, 0
    for number, line in enumerate(lines[start - 1 :], start):
        total += bool(line)
        if seen[line] > 0:
            seen[line] -= 1
            hits += 1
            reached = number if hits >= _SHARE_READ * total else reached
    return len(lines) if hits >= _SHARE_READ * total else reached
