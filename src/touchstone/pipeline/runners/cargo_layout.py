"""Finds the file that holds a Rust test, and the Cargo targets that hold a file's tests."""

import posixpath
import re
from collections.abc import Iterator

from touchstone.core.patches.rust_items import Item, parse
from touchstone.pipeline.runners.report import Selection
from touchstone.pipeline.runners.shims import Files

DOCTEST = re.compile(r"(.*?) ?\(doctest(?: \d+)?\)")
_OWN_TARGETS = re.compile(r"\[\[\s*test\s*\]\]|autotests|\btest\s*=\s*false")


class Modules:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._parsed: dict[str, dict[str, Item]] = {}

    def file_of(self, root: str, test: str) -> str:
        """Follows the modules in a test's name from its target's `root` file."""
        file, folder, modules = root, posixpath.dirname(root), self._modules_in(root)
        beside = folder
        for name in (each.removeprefix("r#") for each in test.split("::")[:-1]):
            item = modules.get(name)
            if item and item.children is not None:
                folder = beside = posixpath.join(folder, name)
                modules = _modules(item)
                continue
            # A macro may declare the module, so its usual places count even without an item.
            given = [
                each[2].strip('"')
                for each in (item.attributes if item else ())
                if each[:2] == ["path", "="] and each[2:]
            ]
            places = [self._files.path(beside, each) for each in given]
            places += [self._files.path(folder, f"{name}{ending}") for ending in (".rs", "/mod.rs")]
            if not (found := next((place for place in places if place in self._files.paths), None)):
                break
            file, modules, beside = found, self._modules_in(found), posixpath.dirname(found)
            folder = beside if given else posixpath.join(folder, name)
        return file

    def _modules_in(self, file: str) -> dict[str, Item]:
        if file not in self._parsed:
            self._parsed[file] = _modules(parse(self._files.text(file)))
        return self._parsed[file]


def _modules(parent: Item) -> dict[str, Item]:
    return {item.head[-1]: item for item in parent.children or () if item.head[:1] == ("mod",)}


def plan(files: Files, selection: Selection) -> dict[str, str]:
    """Each line is one `cargo test`: its targets, and its filters. A command that names targets gets only filters."""
    chosen = {file: names for file, names in selection.files.items() if file.endswith(".rs")}
    groups: dict[str, list[str]] = {}
    for file, names in chosen.items():
        for target, filters in _runs(files, file, names):
            groups.setdefault(target, []).extend(filters)
    lines = [f"{target}|{_filters(names, is_exact=target != '--doc')}\n" for target, names in groups.items()]
    everything = _filters([name for names in groups.values() for name in names], is_exact="--doc" not in groups)
    return {
        "cargo-plan": "".join(lines) * selection.times,
        "cargo-plan-filters": f"|{everything}\n" * selection.times if chosen else "",
    }


def _filters(names: list[str], *, is_exact: bool) -> str:
    """An empty name stands for every test."""
    return "" if "" in names else " ".join(["--exact"] * is_exact + sorted({*names}))


def _runs(files: Files, file: str, names: list[str] | None) -> Iterator[tuple[str, list[str]]]:
    if names is None:
        tests, doctests = [""], [""] if "```" in files.text(file) and "/tests/" not in f"/{file}" else []
    else:
        tests = [name for name in names if not DOCTEST.fullmatch(name)]
        doctests = [found[1] for name in names if (found := DOCTEST.fullmatch(name))]
    if tests:
        yield _targets(files, file), tests
    if doctests:
        # rustdoc splits a filter at its spaces.
        yield "--doc", [(name.split() or [posixpath.basename(file)])[-1] for name in doctests]


def _targets(files: Files, file: str) -> str:
    """Cargo's options for the file's targets. They are empty, which means all, unless the usual layout tells."""
    package = next(files.nearest("Cargo.toml", posixpath.dirname(file)), ".")
    top, *rest = posixpath.relpath(f"/{file}", f"/{package}").split("/")
    manifest = files.text(files.path(package, "Cargo.toml"))
    if _OWN_TARGETS.search(manifest) or not rest:
        return ""
    if top == "tests" and re.fullmatch(r"[\w.-]+", rest[0]):
        is_target = len(rest) == 1 or files.path(package, f"tests/{rest[0]}/main.rs") in files.paths
        return f"--test {rest[0].removesuffix('.rs')}" if is_target else "--tests"
    if top == "src" and files.path(package, "src/lib.rs") in files.paths and rest[0] not in ("bin", "main.rs"):
        return "--lib --bins" if files.path(package, "src/main.rs") in files.paths else "--lib"
    return "--bins" if top == "src" and "[lib]" not in manifest else ""
