"""Gives a scan's results identities that outlast moved lines, groups them into leads, and compares two scans."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from touchstone.core import sanitize
from touchstone.core.leads import MOST_LISTED, MOST_LOCATIONS, Found, Lead, Location, Search, TakenKeys, key_of
from touchstone.pipeline.leads.edits import FileEdit, lines_of, squeezed
from touchstone.ports.source import Result, Scan
from touchstone.system.mirror import Mirror
from touchstone.system.secrets import safe_to_show

_KEYS_IN_A_LEAD = 5
_FILES_AT_ONCE = 500
_LINE_CHARACTERS = 500


class Hit(NamedTuple):
    """A result with its identity. Equal lines with one rule in one file share a key, as nothing tells them apart."""

    key: str
    result: Result

    def __str__(self) -> str:
        rule, path, line, message, *_ = self.result
        said = sanitize.gist(message, 200)
        return " ".join(filter(None, (path and f"{path}:{line}", *((rule, said) if said else ()))))


def identified(scan: Scan, mirror: Mirror, tree: str) -> list[Hit]:
    by_path: defaultdict[str, list[Result]] = defaultdict(list)
    for result in scan.results:
        by_path[result.path].append(result)
    hits = [Hit(key_of("", each.rule, _gist(each)), each) for each in by_path.pop("", ())]
    entries, paths = mirror.files(tree), sorted(by_path)
    objects = {path: entries[path].split()[1] for path in paths if entries[path].startswith("100")}
    for start in range(0, len(paths), _FILES_AT_ONCE):
        batch = [path for path in paths[start : start + _FILES_AT_ONCE] if path in objects]
        contents = mirror.read_objects({objects[path] for path in batch})
        for path in batch:
            hits += _in_file(by_path[path], contents[objects[path]].decode("utf-8-sig", errors="replace"))
    return hits


def _in_file(results: Iterable[Result], text: str) -> Iterable[Hit]:
    lines = lines_of(text)

    @cache
    def code_at(line: int) -> str:
        return squeezed(lines[line - 1])[:_LINE_CHARACTERS] if 0 < line <= len(lines) else ""

    for result in sorted(results, key=lambda each: each.line):
        yield Hit(key_of(result.path, result.rule, code_at(result.line) or _gist(result)), result)


def leads_in(
    hits: Sequence[Hit], scan: Scan, search: Search, paths: Iterable[str], may_change: Callable[[str], bool]
) -> Found:
    """A lead is a few results of one rule in one file. The most severe come first."""
    taken, is_ours = TakenKeys(search.taken, paths), cache(may_change)
    reported = [hit for hit in hits if hit.result.path and not hit.result.is_suppressed]
    reachable = [hit for hit in reported if is_ours(hit.result.path)]
    groups: defaultdict[tuple[str, str], dict[str, list[Result]]] = defaultdict(dict)
    for key, result in sorted((hit for hit in reachable if hit.key not in taken), key=lambda hit: -hit.result.level):
        groups[result.rule, result.path].setdefault(key, []).append(result)
    parts = [
        by_key[start : start + _KEYS_IN_A_LEAD]
        for by_key in (list(group.items()) for group in groups.values())
        for start in range(0, len(by_key), _KEYS_IN_A_LEAD)
    ]
    left_alone = {
        "in files that this loop may not change": len(reported) - len(reachable),
        "in files that the repository does not track": len(scan.elsewhere),
        "in no file": sum(not hit.result.path for hit in hits),
    }
    return Found(
        leads=tuple(_lead(dict(part), scan, search) for part in parts[:MOST_LISTED]),
        waiting=len(parts),
        matches=sum(hit.key not in taken for hit in reachable),
        taken=sum(hit.key in taken for hit in reachable),
        detail="; ".join(f"results {where}: {count:,}" for where, count in left_alone.items() if count),
    )


def _lead(by_key: dict[str, list[Result]], scan: Scan, search: Search) -> Lead:
    results = sorted(
        dict.fromkeys(result for each in by_key.values() for result in each), key=lambda result: result.line
    )
    rule, path = results[0].rule, results[0].path
    what = f"{scan.tool}: {rule or 'a result'}" if search.rule is None else "A search rule matches"
    return Lead(
        source=search.source,
        keys=tuple(by_key),
        title=sanitize.shorten(safe_to_show(f"{what} in {path}"), 300),
        text=safe_to_show(scan.helps.get(rule, "")),
        locations=tuple(
            Location(path=path, line=each.line, message=safe_to_show(each.message)) for each in results[:MOST_LOCATIONS]
        ),
        rule=search.rule,
    )


def newly_reported(before: Iterable[Hit], after: Iterable[Hit], edits: Sequence[FileEdit]) -> list[Hit]:
    """The hits of `after` that none of `before` accounts for, as the same line, a moved one or an edited one."""
    by_old, by_new = {edit.old_path: edit for edit in edits}, {edit.new_path: edit for edit in edits}

    def edited(hit: Hit, is_new: bool) -> Hashable:
        result = hit.result
        edit = (by_new if is_new else by_old).get(result.path)
        block = edit and edit.block_at(result.line, is_new=is_new)
        return result.rule, edit.new_path if edit else result.path, block, _gist(result)

    old, new = list(before), list(after)
    marks: tuple[Callable[[Hit, bool], Hashable], ...] = (
        lambda hit, _: hit.key,
        lambda hit, _: hit.key.partition(".")[2],
        edited,
    )
    for mark in marks:
        shared = Counter(mark(hit, False) for hit in old) & Counter(mark(hit, True) for hit in new)
        old, new = _without(old, shared.copy(), mark, is_new=False), _without(new, shared, mark, is_new=True)
    return new


def _without(
    hits: Iterable[Hit], counts: Counter[Hashable], mark: Callable[[Hit, bool], Hashable], *, is_new: bool
) -> list[Hit]:
    left = []
    for hit in hits:
        counts[name := mark(hit, is_new)] -= 1
        if counts[name] < 0:
            left.append(hit)
    return left


def _gist(result: Result) -> str:
    """Its message without numbers, which are often lines or lengths."""
    return re.sub(r"\d+", "", result.message)
