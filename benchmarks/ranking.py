"""How often an audit's first list holds the file of the next real fix: `python -m benchmarks.ranking REPOSITORY...`"""

import argparse
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from touchstone.context.repository_map.commits import CommitMapper
from touchstone.core.patches.test_paths import is_test_path
from touchstone.pipeline.audit import history, ranking, selection
from touchstone.pipeline.audit.scope import is_worth_auditing
from touchstone.ports.repository_map import Mapper, RepositoryMap
from touchstone.system.git import Git
from touchstone.system.mirror import Mirror

_SAYS_FIX = re.compile(r"\b(bug)?fix(e[sd])?\b", re.IGNORECASE)
_MOST_FIXED_FILES = 3
LISTS = ("Ranking", "Recency", "Last 40 changed")


class Case(NamedTuple):
    """A fix. All but `fixed` is as of its parent."""

    parent: str
    found: RepositoryMap
    sizes: dict[str, int]
    fixed: set[str]


def cases(mirror: Mirror, mapper: Mapper) -> Iterator[Case]:
    """Newest first: each commit that says it is a fix, and changes a test and a few source files."""
    log = mirror.git.text("log", "-2000", "--no-merges", "--no-renames", "--name-only", "--format=%x00%P %s", "HEAD")
    for entry in log.split("\0")[1:]:
        heading, *paths = filter(None, entry.splitlines())
        parent, _, subject = heading.partition(" ")
        if not (parent and _SAYS_FIX.search(subject) and any(map(is_test_path, paths))):
            continue
        found = mapper.map_of(parent)
        sources = (file for file in found.files.values() if file.role == "source" and is_worth_auditing(file.path))
        sizes = {file.path: file.size for file in sources if file.size}
        if 0 < len(fixed := sizes.keys() & paths) <= _MOST_FIXED_FILES:
            yield Case(parent, found, sizes, fixed)


def first_lists(mirror: Mirror, case: Case) -> tuple[list[str], list[str], list[str]]:
    touches = history.touches(mirror, case.parent)
    scores = {path: ranking.score(path, case.found, touches) for path in case.sizes}
    changed = mirror.git.paths(
        "log", "-z", f"-{history.COMMITS}", "--no-renames", "--name-only", "--format=", case.parent
    )
    present = mirror.files(case.parent)
    recent = [path for path in dict.fromkeys([*changed, *present]) if path in present and is_worth_auditing(path)]
    return (
        selection.choose(dict.fromkeys(case.sizes, ""), {}, scores, case.sizes),
        selection.within_budget((path for path in recent if path in case.sizes), case.sizes),
        recent[:40],
    )


def measure(repository: Path, fixes: int) -> Counter[str]:
    mirror, counts = Mirror(Path(Git(repository).text("rev-parse", "--absolute-git-dir"))), Counter[str]()
    with tempfile.TemporaryDirectory() as cache:
        for case in islice(cases(mirror, CommitMapper(mirror, Path(cache))), fixes):
            counts["Fixes"] += 1
            for name, listed in zip(LISTS, first_lists(mirror, case), strict=True):
                counts[name] += not case.fixed.isdisjoint(listed)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+", type=Path, help="clones with their history; they are only read")
    parser.add_argument("--fixes", type=int, default=40, help="how many of each one's latest fixes to take")
    args, columns, total = parser.parse_args(), ("Fixes", *LISTS), Counter[str]()
    print("| Repository |", " | ".join(columns), "|\n|---|---|---|---|---|")
    for repository in args.repositories:
        total += (counts := measure(repository, args.fixes))
        print(f"| {repository} |", " | ".join(str(counts[name]) for name in columns), "|", flush=True)
    shares = (f"{total[name]} ({total[name] / (total['Fixes'] or 1):.0%})" for name in LISTS)
    print(f"| All | {total['Fixes']} |", " | ".join(shares), "|")


if __name__ == "__main__":
    main()
