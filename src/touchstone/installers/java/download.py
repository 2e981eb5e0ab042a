"""A program that fetches artifacts and what they depend on, as data. It runs in the installer's sandbox.

Its argument is a file that holds a `Request`, and it prints a `Result`.
"""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from touchstone.installers.compiled import read_setting
from touchstone.installers.java.artifacts import Artifact, is_name
from touchstone.installers.java.pom import PLUGINS, Dependency, Pom, parent_of, parse_pom
from touchstone.installers.java.settings import Sources
from touchstone.installers.java.store import Store

_THREADS = 8
_DEEPEST = 30
_SUREFIRE, _PLATFORM, _JUPITER = "org.apache.maven.surefire", "org.junit.platform", "org.junit.jupiter"
_TEST_PLUGIN = f"{PLUGINS}:maven-surefire-plugin"
_USUAL_PLUGINS = (_TEST_PLUGIN, f"{PLUGINS}:maven-resources-plugin", f"{PLUGINS}:maven-compiler-plugin")
# Surefire chooses these once the tests have compiled, and a change that fixes the base will need them.
_PROVIDERS = {
    f"{_PLATFORM}:junit-platform-commons": "surefire-junit-platform",
    "junit:junit": "surefire-junit4",
    "org.testng:testng": "surefire-testng",
}
_COMPANIONS = {
    f"{_PLATFORM}:junit-platform-commons": (_PLATFORM, "junit-platform-launcher"),
    f"{_JUPITER}:junit-jupiter-api": (_JUPITER, "junit-jupiter-engine"),
}


class Request(NamedTuple):
    store: str
    sources: Sources
    repositories: dict[str, str]
    wanted: Sequence[Artifact]
    projects: Sequence[str]
    """The build's own POMs."""
    for_gradle: bool


class Result(NamedTuple):
    added: int
    resolved: dict[str, str]
    repositories: dict[str, str]
    tried: list[str]


class _Need(NamedTuple):
    artifact: Artifact
    exclusions: frozenset[str] = frozenset()
    managed: Mapping[str, Dependency] = {}
    """The versions that the project imposes on all that it depends on."""


class _Walk:
    def __init__(self, request: Request) -> None:
        self.store = Store(Path(request.store), request.sources, request.repositories)
        self._for_gradle = request.for_gradle
        self._seen: set[Artifact] = set()
        self._poms: dict[Artifact, Pom | None] = {}
        projects = [parse_pom(read_setting(Path(path))) for path in request.projects]
        self._own = {Pom([each], self._pom).artifact.key: each for each in projects}

    def fetch(self, wanted: Sequence[Artifact]) -> None:
        # First, as a parent may be in a repository that its child declares.
        for project in self._own.values():
            self.store.declared |= Pom([project], self._pom).repositories
        projects = [self._with_parents(project, 0) for project in self._own.values()]
        self._follow(_Need(each.artifact, each.exclusions, p.managed) for p in projects for each in p.dependencies)
        used = list(self._seen)
        # Maven names one missing plugin at a time, so these save a round each.
        wanted = [*wanted, *(each for project in projects for each in project.plugins if each.key in _USUAL_PLUGINS)]
        self._follow(map(_Need, wanted))
        if not self._for_gradle:
            self._follow(map(_Need, _for_surefire(wanted, used)))

    def _follow(self, first: Iterable[_Need]) -> None:
        needs = list(first)
        with ThreadPoolExecutor(_THREADS) as pool:
            while fresh := {n.artifact: n for n in reversed(needs) if n.artifact not in self._seen}:
                self._seen.update(fresh)
                needs = [need for found in pool.map(self._get, fresh.values()) for need in found]

    def _get(self, need: _Need) -> list[_Need]:
        """Fetches one artifact, and gives those that it depends on."""
        artifact = need.artifact
        if self._is_own(artifact) or not artifact.is_valid or not (pinned := self.store.pinned(artifact)):
            return []
        pom = self._pom(pinned.pom)
        if pom and (moved := pom.relocation(pinned)):
            return [need._replace(artifact=moved)]
        if not pom or pinned.classifier or pom.text(pom.lineage[0], "packaging") != "pom":
            self.store.get(pinned)
        if not pom:
            return []
        is_passed_on = (each for each in pom.dependencies if each.scope in ("", "compile", "runtime"))
        found = [*(each for each in is_passed_on if not each.optional), *map(Dependency, self._variants(pinned))]
        return [
            _Need(_as_managed(each.artifact, need.managed), need.exclusions | each.exclusions, need.managed)
            for each in found
            if not any(fnmatchcase(each.artifact.key, pattern) for pattern in need.exclusions)
        ]

    def _is_own(self, artifact: Artifact) -> bool:
        """A build may also use an earlier release of one of its modules."""
        if artifact.key not in self._own:
            return False
        version = Pom([self._own[artifact.key]], self._pom).artifact.version
        return version == artifact.version or "${" in version + artifact.version

    def _pom(self, artifact: Artifact, depth: int = 0) -> Pom | None:
        if artifact not in self._poms and depth < _DEEPEST:
            project = self._project(artifact)
            self._poms[artifact] = None if project is None else self._with_parents(project, depth)
        return self._poms.get(artifact)

    def _project(self, artifact: Artifact) -> Element | None:
        if self._is_own(artifact):
            return self._own[artifact.key]
        pinned = self.store.pinned(artifact) if artifact.is_valid else None
        file = self.store.get(pinned) if pinned else None
        return parse_pom(file.read_bytes()) if file else None

    def _with_parents(self, project: Element, depth: int) -> Pom:
        parent = parent_of(project)
        inherited = self._pom(parent, depth + 1) if parent else None
        pom = Pom([project, *(inherited.lineage if inherited else ())], self._pom)
        # Maven also uses the repositories that the build's parents declare.
        if self._is_own(pom.artifact):
            self.store.declared = pom.repositories | self.store.declared
        return pom

    def _variants(self, artifact: Artifact) -> list[Artifact]:
        """Fetches the files that Gradle's own metadata names, and gives the modules that it names."""
        pom = self.store.folder / artifact.pom.path
        if not self._for_gradle or b"published-with-gradle-metadata" not in read_setting(pom):
            return []
        found: list[Artifact] = []
        if module := self.store.get(artifact.pom._replace(extension="module")):
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                for variant in filter(_is_for_the_jvm, json.loads(module.read_bytes())["variants"]):
                    for name in filter(is_name, (file["url"] for file in variant.get("files", ()))):
                        self.store.get(artifact, f"{artifact.folder}/{name}")
                    found += _modules(variant)
        return found


def _as_managed(artifact: Artifact, managed: Mapping[str, Dependency]) -> Artifact:
    imposed = managed[artifact.key].artifact.version if artifact.key in managed else ""
    return artifact._replace(version=imposed or artifact.version)


def _is_for_the_jvm(variant: dict[str, Any]) -> bool:
    attributes = variant.get("attributes", {})
    is_code = attributes.get("org.gradle.category") != "documentation"
    return is_code and str(attributes.get("org.gradle.usage", "java")).startswith("java")


def _modules(variant: dict[str, Any]) -> Iterator[Artifact]:
    for each in (*variant.get("dependencies", ()), *filter(None, [variant.get("available-at")])):
        version = each.get("version", {})
        if chosen := version if isinstance(version, str) else version.get("prefers") or version.get("requires"):
            yield Artifact(str(each["group"]), str(each["module"]), str(chosen))


def _for_surefire(wanted: Sequence[Artifact], used: Sequence[Artifact]) -> Iterator[Artifact]:
    for plugin in (each for each in wanted if each.key == _TEST_PLUGIN):
        providers = {_PROVIDERS[each.key] for each in used if each.key in _PROVIDERS} or {"surefire-junit3"}
        yield from (Artifact(_SUREFIRE, name, plugin.version) for name in providers)
        yield from (Artifact(*_COMPANIONS[each.key], each.version) for each in used if each.key in _COMPANIONS)


def main(file: str) -> None:
    request = Request(*json.loads(Path(file).read_bytes()))
    request = request._replace(sources=Sources(*request.sources), wanted=[Artifact(*each) for each in request.wanted])
    # A `[registry.NAME]` table sets this.
    if central := os.environ.get("TOUCHSTONE_MAVEN_CENTRAL"):
        request.sources.mirrors.insert(0, ["central", central])
    walk = _Walk(request)
    walk.fetch(request.wanted)
    store = walk.store
    tried = [f"{each} ({store.failures[each]})" if each in store.failures else each for each in store.addresses]
    json.dump(Result(store.added, store.resolved, store.declared, tried), sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
