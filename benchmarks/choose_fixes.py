"""Chooses the real fixes that `benchmarks.replay` replays, by a rule in which Touchstone has no part.

The test runners must be on PATH, and the packages that the tests import must be installed: for Node, in a
`node_modules` above `--work`.
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.replay import TIMEOUT_SECONDS, clone_of, git

# How many fixes to take from each repository, and the shell command that runs the test files "$@", or else all.
_PYTEST = 'PYTHONPATH=src python -m pytest -q "$@"'
REPOSITORIES = {
    "andialbrecht/sqlparse": (8, _PYTEST),
    "eliben/pycparser": (2, "python -m unittest discover"),
    "tkem/cachetools": (5, 'PYTHONPATH=src python -m unittest "$@"'),
    "pytest-dev/pluggy": (4, f"echo 'version = \"1.6.0\"' > src/pluggy/_version.py && {_PYTEST}"),
    "pallets/jinja": (3, _PYTEST),
    # Its older commits install a dependency from a git host.
    "micromatch/picomatch": (2, 'mocha "$@"'),
    "jshttp/negotiator": (3, 'mocha "$@"'),
    "unjs/pathe": (3, 'vitest run "$@"'),
    "unjs/defu": (2, 'vitest run "$@"'),
    "fastify/busboy": (1, 'node --test "$@"'),
    "ai/nanoid": (2, "node --test ${@:-test/*.test.js}"),
    "webpack/loader-utils": (1, 'jest "$@"'),
    "spf13/pflag": (4, "go test -vet=off ."),
}
MOST_CANDIDATES = 20
_FIX = re.compile(r"(?i)\b(fix|bug)")
_CODE = re.compile(r"\.(py|[cm]?js|(?<!\.d\.)ts|go|rs)$")
_TEST_FILE = re.compile(r"(^|/)test_\w+\.py$|[._](test|spec)\.\w+$|(^|/)test\.js$|^test/[^/]+\.js$")
_TEST_FOLDER = re.compile(r"(^|/)(tests?|testing|__tests__)/")
_CI_OR_MANIFEST = re.compile(
    r"^\.(github/|circleci/|travis)|(^|/)(package(-lock)?\.json|pnpm-lock\.yaml|[^/]*\.lock|pyproject\.toml|tox\.ini"
    r"|setup\.(py|cfg)|requirements[^/]*(\.txt|/.*)|go\.(mod|sum)|Cargo\.toml)$"
)


def candidates(clone: Path) -> Iterator[tuple[str, list[str]]]:
    """Newest first, each commit that calls itself a fix and changes source and tests, with its tests' paths."""
    log = git(clone, "log", "--no-merges", "--no-renames", "--name-only", "--format=%x00%H %s").decode(errors="replace")
    for entry in log.split("\0")[1:]:
        heading, *paths = filter(None, entry.splitlines())
        tests = [path for path in paths if _TEST_FILE.search(path) or _TEST_FOLDER.search(path)]
        source = [path for path in paths if _CODE.search(path) and path not in tests]
        if _FIX.search(heading) and source and tests and not any(map(_CI_OR_MANIFEST.search, paths)):
            yield heading[:10], tests


def verdict(checkout: Path, command: str, commit: str, tests: list[str]) -> str:
    def passes(source: str, tests_from: str, only: list[str]) -> bool:
        git(checkout, "reset", "--hard", source)
        git(checkout, "clean", "--force", "-d")
        if source != tests_from:
            git(checkout, "restore", f"--source={tests_from}", "--staged", "--worktree", "--", *tests)
        files = [path for path in only if (checkout / path).exists()]
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        argv = ["sh", "-c", command, "sh", *files]
        return not subprocess.run(argv, cwd=checkout, env=env, capture_output=True, timeout=TIMEOUT_SECONDS).returncode

    # A changed fixture or helper can affect any test.
    changed = tests if all(map(_TEST_FILE.search, tests)) else []
    if passes(f"{commit}^", commit, changed):
        return "its tests pass without it"
    if not passes(commit, commit, []):
        return "its suite fails"
    return "chosen" if passes(commit, f"{commit}^", changed) else "it changes what an old test expects"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.choose_fixes", description=__doc__)
    parser.add_argument("repositories", nargs="*", default=list(REPOSITORIES), metavar="OWNER/NAME")
    parser.add_argument("--clones", type=Path, required=True, help="holds each clone, as OWNER+NAME")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the checkouts")
    options = parser.parse_args()
    for repository in options.repositories:
        (wanted, command), clone = REPOSITORIES[repository], clone_of(repository, options.clones)
        chosen = []
        with tempfile.TemporaryDirectory(dir=options.work) as checkout:
            git(Path(checkout), "clone", clone, ".")
            for commit, tests in itertools.islice(candidates(clone), MOST_CANDIDATES):
                found = verdict(Path(checkout), command, commit, tests)
                print(f"{repository} {commit}: {found}", file=sys.stderr)
                if found == "chosen":
                    chosen.append(commit)
                if len(chosen) == wanted:
                    break
        print(repository, *chosen, flush=True)


if __name__ == "__main__":
    main()
