""".NET projects, and solutions in both formats."""

import re
from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

from touchstone.core.targets import TEST
from touchstone.stacks.folders import ROOT, at_or_above, basename, follow, join, parent, reason_to_ignore
from touchstone.stacks.model import Package, Requirement, gate
from touchstone.stacks.scan import Scan

PROJECTS = (".csproj", ".fsproj", ".vbproj")
SOLUTIONS = (".sln", ".slnx")
_SHARED = ("Directory.Build.props", "Directory.Build.targets")
_VERSIONS = "Directory.Packages.props"
_SOLUTION_ENTRY = re.compile(r'^\s*Project\("[^"]*"\)\s*=\s*"[^"]*"\s*,\s*"([^"]+)"', re.MULTILINE)
_TEST_PACKAGE = re.compile(r"microsoft\.net\.test\.sdk|xunit(?:\.v3(?:\.mtp-v\d+)?)?|nunit3testadapter|mstest|tunit")
_OWN_FOLDER = re.compile(r"\$\(MSBuild(?:ThisFile|Project)Directory\)[\\/]?")


def packages(scan: Scan) -> Iterator[Package]:
    projects = scan.tree.find(lambda name: name.endswith(PROJECTS))
    solutions = scan.tree.find(lambda name: name.endswith(SOLUTIONS))
    solutions = [path for path in solutions if not reason_to_ignore(parent(path), tests_are_projects=True)]
    scan.tree.preload([*projects, *solutions, *scan.tree.find({*_SHARED, _VERSIONS}.__contains__)])
    # Windows ignores case, so references are often spelt differently from the files.
    folder_of = {path.lower(): parent(path) for path in projects}
    listed = (path.lower() for solution in solutions for path in _listed(scan, solution))
    declared = {folder_of[path] for path in listed if path in folder_of}
    folders = scan.select_projects(map(parent, projects), declared=declared, tests_are_projects=True)
    yield from (_package(scan, path, folder_of) for path in projects if parent(path) in folders)
    if ROOT not in folders:
        on_top = (path for path in solutions if parent(path) == ROOT)
        yield from (Package("dotnet", ROOT, path, manager="dotnet") for path in on_top)


def _listed(scan: Scan, solution: str) -> list[str]:
    if solution.endswith(".slnx"):
        paths = [element.get("path", "") for element in scan.read.xml(solution) if element.tag == "project"]
    else:
        paths = _SOLUTION_ENTRY.findall(scan.read.text(solution))
    return [follow(parent(solution), path) for path in paths]


def _package(scan: Scan, path: str, folder_of: Mapping[str, str]) -> Package:
    folder, name = parent(path), basename(path).rpartition(".")[0]
    own = scan.read.xml(path)
    shared = [element for file in _SHARED for element in _nearest(scan, folder, file)]
    central = dict(_items(_nearest(scan, folder, _VERSIONS), "packageversion"))
    specs = {package: versions or central.get(package, "") for package, versions in _items(own, "packagereference")}
    references = (follow(folder, _OWN_FOLDER.sub("", each)).lower() for each, _ in _items(own, "projectreference"))
    # Shared files have conditions that only MSBuild can evaluate, so they count only if the name suggests tests.
    is_test = _marks_tests(own) or (bool(re.search(r"(?i)(?:tests?|specs?)$", name)) and _marks_tests(shared))
    is_alone = sum(each.endswith((*PROJECTS, *SOLUTIONS)) for each in scan.tree.names_in(folder)) == 1
    argv = ("dotnet", "test" if is_test else "build", *(() if is_alone else (f"./{basename(path)}",)), "--no-restore")
    return Package(
        "dotnet",
        folder,
        path,
        name=name,
        manager="dotnet",
        requirements={package: Requirement(path, versions) for package, versions in specs.items()},
        needs=frozenset(folder_of[each] for each in references if each in folder_of),
        gates=[gate(argv, TEST if is_test else "package-executable", install=True)] if own else [],
    )


def _nearest(scan: Scan, folder: str, name: str) -> list[Element]:
    holder = next((each for each in at_or_above(folder) if scan.tree.has(each, name)), ROOT)
    return scan.read.xml(join(holder, name))


def _items(elements: Sequence[Element], tag: str) -> Iterator[tuple[str, str]]:
    """What each item includes, with its version."""
    for element in (element for element in elements if element.tag == tag):
        for included in filter(None, map(str.strip, element.get("include", "").split(";"))):
            yield included, element.get("version") or element.findtext("version") or ""


def _marks_tests(elements: Sequence[Element]) -> bool:
    said = [(element.text or "").strip().lower() for element in elements if element.tag == "istestproject"]
    if said:
        return "true" in said
    has_sdk = any(element.get("sdk", "").startswith("MSTest.Sdk") for element in elements)
    return has_sdk or any(_TEST_PACKAGE.fullmatch(name.lower()) for name, _ in _items(elements, "packagereference"))
