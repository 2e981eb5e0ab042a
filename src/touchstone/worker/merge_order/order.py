"""Finds overlaps through an index of paths, and tries an order with git's own merge.

Two pull requests are merged with each other only if the index pairs them, so the rest take linear time.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, product
from typing import Literal

from touchstone.system.mirror import Mirror
from touchstone.worker.merge_order.changes import Change, merge_commit

MOST_PAIRS = 1_000
Verdict = Literal["clean", "conflicts-with-earlier", "conflicts-with-base", "unknown"]
Pair = tuple[int, int]


@dataclass(frozen=True)
class Overlap:
    """`conflicts` is None if either one conflicts with its base, as their merge would then tell nothing."""

    numbers: Pair
    files: list[str]
    conflicts: list[str] | None


@dataclass(frozen=True)
class Step:
    """`conflicts` are the paths that conflict once the clean ones before it have been merged."""

    change: Change
    verdict: Verdict
    conflicts: Sequence[str] = ()


@dataclass(frozen=True)
class MergeOrder:
    """Without `has_all_overlaps`, there were over `MOST_PAIRS`. The steps have been tried all the same."""

    steps: list[Step]
    overlaps: list[Overlap]
    has_all_overlaps: bool


def merge_order(mirror: Mirror, changes: Sequence[Change]) -> MergeOrder:
    by_base = defaultdict(list)
    for change in changes:
        by_base[change.pull.base].append(change)
    steps, overlaps, has_all = list[Step](), list[Overlap](), True
    for base in _stacked_last(changes):
        group = {change.pull.number: change for change in by_base[base]}
        pairs, involved, is_whole = _pairs(by_base[base], MOST_PAIRS - len(overlaps))
        found = _overlaps(mirror, group, pairs)
        steps += _steps(mirror, by_base[base], found, involved)
        overlaps, has_all = overlaps + found, has_all and is_whole
    return MergeOrder(steps, overlaps, has_all)


def _stacked_last(changes: Sequence[Change]) -> list[str]:
    """The base branches. One that is itself a pull request's branch comes after that pull request's base."""
    base_of = {each.pull.branch: each.pull.base for each in changes if each.pull.internal or each.pull.ours}
    counts, ordered = Counter(change.pull.base for change in changes), dict[str, None]()
    for base in sorted(counts, key=lambda name: (-counts[name], name)):
        stack: dict[str, None] = {}
        at: str | None = base
        while at is not None and at not in ordered and at not in stack:
            stack[at], at = None, base_of.get(at)
        ordered |= dict.fromkeys(reversed(stack))
    return list(ordered)


def _pairs(changes: Sequence[Change], most: int) -> tuple[list[Pair], set[int], bool]:
    """Up to `most` pairs that overlap, every number that is in any such pair, and whether those are all the pairs."""
    files, removed, beneath = (defaultdict[str, list[int]](list) for _ in range(3))
    for change in changes:
        folders = {folder for path in change.files for folder in _folders_of(path)}
        for index, paths in ((files, change.files), (removed, change.removed_folders), (beneath, folders)):
            for path in paths:
                index[path].append(change.pull.number)
    # A folder that one moves, or replaces with a file, can conflict with any other's file in it.
    shared = sorted({tuple(numbers) for numbers in files.values() if len(numbers) > 1})
    crossed = sorted({(tuple(at[p]), tuple(beneath[p])) for at in (files, removed) for p in at if p in beneath})
    sets = [*map(set, shared), *({*above, *below} for above, below in crossed)]
    involved = {number for numbers in sets if len(numbers) > 1 for number in numbers}
    pairs: set[Pair] = set()
    for group in (*(combinations(each, 2) for each in shared), *(product(*each) for each in crossed)):
        for pair in ((min(each), max(each)) for each in group if each[0] != each[1]):
            if pair not in pairs and len(pairs) == most:
                return sorted(pairs), involved, False
            pairs.add(pair)
    return sorted(pairs), involved, True


def _folders_of(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path


def _overlaps(mirror: Mirror, changes: dict[int, Change], pairs: Sequence[Pair]) -> list[Overlap]:
    @cache
    def merged(number: int) -> str:
        return merge_commit(mirror, changes[number].tree, changes[number].base, changes[number])

    found = []
    for pair in pairs:
        one, other = (changes[number] for number in pair)
        conflicts = mirror.merge(merged(pair[0]), other.pull.head)[1] if one.merges and other.merges else None
        if (files := sorted(one.files & other.files)) or conflicts:
            found.append(Overlap(pair, files, conflicts))
    return found


def _steps(mirror: Mirror, changes: Sequence[Change], overlaps: Sequence[Overlap], involved: set[int]) -> list[Step]:
    """Drafts come last. Otherwise those with the fewest conflicts come first, so that few are left to repair."""
    conflict_counts = Counter(number for each in overlaps if each.conflicts for number in each.numbers)
    clean, later, tip = [], [], None
    for change in sorted(changes, key=lambda c: (c.pull.draft, conflict_counts[c.pull.number], c.pull.number)):
        if not change.merges:
            later.append(Step(change, "unknown" if change.fault else "conflicts-with-base", change.conflicts))
            continue
        if change.pull.number in involved:
            tree, conflicts = mirror.merge(tip, change.pull.head) if tip else (change.tree, list[str]())
            if conflicts:
                later.append(Step(change, "conflicts-with-earlier", conflicts))
                continue
            tip = merge_commit(mirror, tree, tip or change.base, change)
        clean.append(Step(change, "clean"))
    return [*clean, *sorted(later, key=lambda step: step.verdict != "conflicts-with-earlier")]
