"""Helpers for paths in a repository, whose root is ".", and the names of folders that detection knows."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

ROOT = "."
VENDORED = "vendored or installed code"
_FOLDER_KINDS = {
    VENDORED: "node_modules bower_components site-packages venv vendor vendored third_party third-party thirdparty",
    "a test fixture": "fixture fixtures test-fixtures test_fixtures testdata test-data test_data testassets mocks",
    "an example": "example examples sample samples demos playground playgrounds",
    "a template": "template templates boilerplate",
    "a fuzzer or benchmark": "fuzz bench benches benchmark benchmarks",
}
_KIND_OF = {name: kind for kind, names in _FOLDER_KINDS.items() for name in names.split()}
TEST_FOLDERS = ("test", "tests", "__tests__", "spec")
WORKFLOW_FOLDERS = (".github/workflows", ".gitea/workflows", ".forgejo/workflows")


def join(folder: str, name: str) -> str:
    return name if folder == ROOT else f"{folder}/{name}"


def parent(path: str) -> str:
    return path.rpartition("/")[0] or ROOT


def basename(path: str) -> str:
    return path.rpartition("/")[2]


def follow(folder: str, reference: str) -> str:
    """Resolves a relative path from a manifest in `folder`. The result may lie outside the repository."""
    return posixpath.normpath(posixpath.join(folder, reference.replace("\\", "/")))


def relative(path: str, folder: str) -> str:
    return ROOT if path == folder else path.removeprefix(f"{folder}/")


def above(folder: str) -> Iterator[str]:
    """Yields a folder's ancestors, nearest first."""
    while folder != ROOT:
        folder = parent(folder)
        yield folder


def at_or_above(folder: str) -> list[str]:
    return [folder, *above(folder)]


def top_down(folders: Iterable[str]) -> list[str]:
    return sorted(set(folders), key=lambda folder: [] if folder == ROOT else folder.split("/"))


def matches(patterns: Iterable[str], path: str) -> bool:
    """Whether a workspace glob matches: `*` stays within a name, and `**` spans any number of folders."""
    names = path.split("/")
    return any(_fits(follow(ROOT, pattern).split("/"), names) for pattern in patterns)


def _fits(steps: Sequence[str], names: Sequence[str]) -> bool:
    reached = {0}
    for step in steps:
        if step == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], step)}
        if not reached:
            return False
    return len(names) in reached


def reason_to_ignore(folder: str, *, tests_are_projects: bool = False) -> str | None:
    """Why a folder's path shows that it is not one of the repository's own projects, if it does."""
    names = [] if folder == ROOT else folder.split("/")
    if kind := next(filter(None, map(kind_of, names)), None):
        return kind
    in_tests = not tests_are_projects and any(name.lower() in TEST_FOLDERS for name in names[:-1])
    return "a test fixture" if in_tests else None


def kind_of(name: str) -> str | None:
    if name.startswith("."):
        return "in a hidden folder"
    return "a template" if "{{" in name else _KIND_OF.get(name.lower().strip("_"))
