"""Maven and Gradle builds. A build's gate is at its top, and runs the tests of all its modules."""

import re
from collections.abc import Collection, Iterator, Mapping
from xml.etree.ElementTree import Element

from touchstone.core.targets import TEST
from touchstone.stacks.folders import above, basename, follow, join, parent, reason_to_ignore, relative, top_down
from touchstone.stacks.model import Package, ProposedGate, Requirement, gate
from touchstone.stacks.scan import Scan

_POM = "pom.xml"
_SETTINGS = ("settings.gradle", "settings.gradle.kts")
_SCRIPTS = ("build.gradle", "build.gradle.kts")
_SOURCES = (".java", ".kt", ".groovy", ".scala")
_TEST_SOURCE = re.compile(r"(?:^|/)(?:tests?|\w+Test)/|(?:Tests?|TestCase|Spec)\.\w+$")
_COMMENT = re.compile(r"^\s*//.*|^\s*/\*(?s:.*?)(?:\*/|\Z)", re.MULTILINE)
_INCLUDE = re.compile(r"""\binclude\s*\(?((?:\s*["'][^"'\n]*["']\s*,?)+)""")
_QUOTED = re.compile(r"""["']([^"'\n]*)["']""")
_PROJECT = re.compile(r"""\bproject\s*\(\s*(?:path\s*[:=]\s*)?["'](:[^"'\n]+)["']""")
_MODULE = re.compile(r"""["']([\w.-]+:[\w.-]+)(?::([^"'$:\s]*)[^"'\n]*)?["']""")
_NAME = re.compile(r"""\brootProject\.name\s*=\s*["']([^"'\n]+)["']""")
_ANDROID = re.compile(r"\bcom\.android\.|\bplugins\.android")


def packages(scan: Scan) -> Iterator[Package]:
    scan.tree.preload(scan.tree.find({_POM, *_SETTINGS, *_SCRIPTS}.__contains__))
    maven = list(_maven_packages(scan))
    yield from maven
    # Where a project has both builds, they run the same tests.
    yield from _gradle_packages(scan, {package.folder for package in maven})


def _maven_packages(scan: Scan) -> Iterator[Package]:
    poms = {parent(path) for path in scan.tree.find(_POM.__eq__)}
    modules = {folder: _modules(scan, folder) & poms for folder in poms}
    listed = set().union(*modules.values())
    tops = [each for each in top_down(poms - listed) if scan.is_named(each) or not _is_beneath_sources(each)]
    top_of: dict[str, str] = {}
    for top in (each for each in tops if scan.is_named(each) or not reason_to_ignore(each)):
        members = [top]
        for member in members:
            top_of.setdefault(member, top)
            members += sorted(modules[member] - {*members})
    folders = scan.select_projects([*tops, *top_of], declared=top_of.keys() - {*tops})
    names = {_maven_name(_pom(scan, folder)): folder for folder in folders}
    return (_maven_package(scan, folder, top_of, names) for folder in folders)


def _is_beneath_sources(folder: str) -> bool:
    """Such a POM is a resource, or a project that a plugin's tests build."""
    return bool(re.search(r"(?:^|/)src/(?:main|test|it)/", f"{folder}/"))


def _pom(scan: Scan, folder: str) -> Element:
    return next(iter(scan.read.xml(join(folder, _POM))), Element("project"))


def _modules(scan: Scan, folder: str) -> set[str]:
    places = (
        follow(folder, (module.text or "").strip()) for module in _pom(scan, folder).iterfind(".//modules/module")
    )
    return {parent(place) if place.endswith(".xml") else place for place in places} - {folder}


def _maven_name(element: Element) -> str:
    group = element.findtext("groupid") or element.findtext("parent/groupid") or ""
    return f"{group.strip()}:{(element.findtext('artifactid') or '').strip()}"


def _maven_package(scan: Scan, folder: str, top_of: Mapping[str, str], names: Mapping[str, str]) -> Package:
    pom, path, top = _pom(scan, folder), join(folder, _POM), top_of.get(folder, folder)
    group, _, name = _maven_name(pom).partition(":")
    requirements = {
        _maven_name(each).replace("${project.groupId}", group): Requirement(path, each.findtext("version") or "")
        for each in pom.iterfind("dependencies/dependency")
    }
    members = {each for each, owner in top_of.items() if owner == folder}
    return Package(
        "java",
        folder,
        path,
        name=name,
        manager="maven",
        requirements=requirements,
        needs=frozenset({names[each] for each in requirements if each in names} | members),
        workspace=None if top == folder else top,
        gates=_gates(scan, members, ("mvn", "--batch-mode", "--fail-at-end"), "compile"),
    )


def _gradle_packages(scan: Scan, taken: Collection[str]) -> Iterator[Package]:
    settings = {parent(path) for path in scan.tree.find(_SETTINGS.__contains__)}
    scripts = {parent(path) for path in scan.tree.find(_SCRIPTS.__contains__)}
    alone = {folder for folder in scripts if settings.isdisjoint(above(folder))}
    tops = [each for each in settings | alone if each not in taken and not _is_part_of_a_build(scan, each)]
    for top in scan.select_projects(tops):
        text = _script(scan, top, _SETTINGS)
        included = (name for names in _INCLUDE.findall(text) for name in _QUOTED.findall(names))
        members = {_gradle_folder(top, name) for name in included} & scan.tree.folders - {top}
        members = set(scan.select_projects(members, declared=members))
        # Settings are code, which can include a folder in ways that cannot be read here.
        gates = _gates(scan, {top}, ("gradle", "--console=plain", "--continue"), "classes")
        if any(_ANDROID.search(_script(scan, folder, _SCRIPTS)) for folder in (top, *members)):
            message = "it has no gate, as an Android build needs the Android SDK; add one where that is installed"
            scan.read.warn("manifest-unreadable", _manifest(scan, top), message)
            gates = []
        name = next(iter(_NAME.findall(text)), "")
        yield _gradle_package(scan, top, top, name, members, gates)
        yield from (_gradle_package(scan, each, top, basename(each), set(), []) for each in sorted(members))


def _is_part_of_a_build(scan: Scan, folder: str) -> bool:
    is_logic = basename(folder) in ("buildSrc", "build-logic")
    return not scan.is_named(folder) and (is_logic or _is_beneath_sources(folder))


def _gradle_folder(top: str, project: str) -> str:
    return follow(top, project.strip(":").replace(":", "/"))


def _script(scan: Scan, folder: str, names: Collection[str]) -> str:
    return _COMMENT.sub("", "\n".join(scan.read.text(join(folder, name)) for name in names))


def _manifest(scan: Scan, folder: str) -> str:
    return join(folder, next((name for name in (*_SCRIPTS, *_SETTINGS) if scan.tree.has(folder, name)), _SCRIPTS[0]))


def _gradle_package(
    scan: Scan, folder: str, top: str, name: str, members: set[str], gates: list[ProposedGate]
) -> Package:
    path, text = _manifest(scan, folder), _script(scan, folder, _SCRIPTS)
    return Package(
        "java",
        folder,
        path,
        name=name,
        manager="gradle",
        requirements={module: Requirement(path, version) for module, version in _MODULE.findall(text)},
        needs=frozenset({_gradle_folder(top, each) for each in _PROJECT.findall(text)} | members),
        workspace=None if top == folder else top,
        gates=gates,
    )


def _gates(scan: Scan, folders: Collection[str], command: tuple[str, ...], compile_only: str) -> list[ProposedGate]:
    # Every folder counts, as a package may well be named `example` or `template`.
    paths = (relative(path, folder) for folder in folders for path in scan.tree.walk(folder, folders.__contains__))
    sources = [path for path in paths if path.endswith(_SOURCES)]
    if any(_TEST_SOURCE.search(path) for path in sources if "src/main/" not in path):
        return [gate((*command, "test"), TEST, install=True)]
    return [gate((*command, compile_only), "package-executable", install=True)] if sources else []
