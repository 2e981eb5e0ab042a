"""Go modules, and go.work."""

import re
from collections.abc import Collection, Iterator, Mapping

from touchstone.core.targets import TEST
from touchstone.stacks.folders import ROOT, at_or_above, basename, follow, join, parent, reason_to_ignore
from touchstone.stacks.model import Package, Requirement, gate
from touchstone.stacks.scan import Scan

_WORD = re.compile(r'"([^"]*)"|`([^`]*)`|(=>|[()]|[^\s()]+)')


def packages(scan: Scan) -> Iterator[Package]:
    manifests = scan.tree.find("go.mod".__eq__)
    work_files = [path for path in scan.tree.find("go.work".__eq__) if not reason_to_ignore(parent(path))]
    scan.tree.preload([*manifests, *work_files])
    used = {
        parent(path): {follow(parent(path), words[0]) for words in _directives(scan, path, "use")}
        for path in work_files
    }
    every_module = {parent(path) for path in manifests}
    folders = scan.select_projects(every_module, declared=set().union(*used.values()), tests_are_projects=True)
    modules = {folder: _module(scan, folder) for folder in folders}
    for folder in folders:
        work = next((each for each in at_or_above(folder) if folder in used.get(each, ())), None)
        local = {modules[each]: each for each in used[work] if each in modules} if work else {}
        local |= _replacements(scan, join(folder, "go.mod"))
        local |= _replacements(scan, join(work, "go.work")) if work else {}
        yield _package(scan, folder, modules[folder], local, every_module)


def _directives(scan: Scan, path: str, verb: str) -> Iterator[list[str]]:
    """The words of each directive with this verb, whether it is on a line of its own or in a block."""
    block: list[str] = []
    for line in scan.read.text(path).splitlines():
        words = ["".join(forms) for forms in _WORD.findall(line.partition("//")[0])]
        if words[-1:] == ["("]:
            block = words[:1]
        elif words == [")"]:
            block = []
        elif len(words := block + words) > 1 and words[0] == verb:
            yield words[1:]


def _module(scan: Scan, folder: str) -> str:
    path = join(folder, "go.mod")
    name = next((words[0] for words in _directives(scan, path, "module")), "")
    if not name and scan.read.text(path).strip():
        scan.read.warn("manifest-broken", path, "it names no module; add a `module` line")
    return name


def _replacements(scan: Scan, path: str) -> dict[str, str]:
    replaced = (words for words in _directives(scan, path, "replace") if words[-2:-1] == ["=>"])
    return {words[0]: follow(parent(path), words[-1]) for words in replaced}


def _package(scan: Scan, folder: str, module: str, local: Mapping[str, str], others: Collection[str]) -> Package:
    path = join(folder, "go.mod")
    required = {words[0]: Requirement(path, f">={words[-1]}") for words in _directives(scan, path, "require")}
    files = scan.own_files(folder, others)
    commands = (("test", "_test.go", TEST), ("vet", ".go", "package-executable"))
    return Package(
        "go",
        folder,
        path,
        # Nested modules often end alike, as `log` and `sdk/log` do.
        name=basename(re.sub(r"/v\d+$", "", module)) if folder == ROOT else folder,
        manager="go",
        requirements=required,
        needs=frozenset(local[name] for name in required if name in local),
        gates=[
            gate(("go", verb, "./..."), capability, install=True)
            for verb, ending, capability in commands
            if any(file.endswith(ending) for file in files)
        ],
    )
