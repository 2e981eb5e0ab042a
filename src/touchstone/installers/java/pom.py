"""Reads what a POM depends on. The reading is approximate: Maven or Gradle asks for whatever it leaves out."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from html.entities import name2codepoint
from typing import NamedTuple
from xml.etree.ElementTree import Element

from touchstone.installers.compiled import parse_xml
from touchstone.installers.java.artifacts import Artifact

PLUGINS = "org.apache.maven.plugins"
_PROPERTY = re.compile(r"\$\{([^${}]+)\}")
_LONGEST_VALUE = 1_000
_JAR_TYPES = ("", "test-jar", "maven-plugin", "bundle", "ejb", "ejb-client")


class Dependency(NamedTuple):
    artifact: Artifact
    scope: str = ""
    optional: bool = False
    exclusions: frozenset[str] = frozenset()


def parse_pom(content: bytes) -> Element:
    """Maven also accepts HTML's entities, and space before the declaration."""

    def numbered(entity: re.Match[bytes]) -> bytes:
        return b"&#%d;" % name2codepoint.get(entity[1].decode(), ord("?"))

    return parse_xml(re.sub(rb"&(?!apos;)([A-Za-z]\w*);", numbered, content.lstrip()))


def parent_of(project: Element) -> Artifact | None:
    parts = [(project.findtext(f"parent/{name}") or "").strip() for name in ("groupId", "artifactId", "version")]
    return Artifact(parts[0], parts[1], parts[2], "pom") if all(parts) else None


@dataclass
class Pom:
    """`lineage` is the project and then its parents. `imported` reads a bill of materials."""

    lineage: Sequence[Element]
    imported: Callable[[Artifact], "Pom | None"]

    @cached_property
    def _properties(self) -> dict[str, str]:
        found = {
            each.tag: each.text or "" for project in reversed(self.lineage) for each in project.findall("properties/*")
        }
        for name in ("groupId", "artifactId", "version"):
            inherited = self.lineage[0].findtext(f"parent/{name}") or ""
            own = self.lineage[0].findtext(name) or inherited
            found |= {f"project.{name}": own, f"pom.{name}": own, f"project.parent.{name}": inherited}
        return found

    def text(self, element: Element, path: str) -> str:
        value = (element.findtext(path) or "").strip()
        for _ in range(10):
            if "${" in value:
                value = _PROPERTY.sub(lambda each: self._properties.get(each[1], each[0]).strip(), value)
                value = value[:_LONGEST_VALUE]
        return value

    def all(self, path: str) -> Iterator[Element]:
        return (element for project in self.lineage for element in project.findall(path))

    @property
    def artifact(self) -> Artifact:
        names = ("groupId", "artifactId", "version")
        group, name, version = (
            self.text(self.lineage[0], n) or self.text(self.lineage[0], f"parent/{n}") for n in names
        )
        return Artifact(group, name, version)

    @cached_property
    def managed(self) -> dict[str, Dependency]:
        declared = [self._dependency(each) for each in self.all("dependencyManagement/dependencies/dependency")]
        found: dict[str, Dependency] = {}
        for each in reversed(declared):
            if each.scope == "import" and (bill := self.imported(each.artifact.pom)):
                found |= bill.managed
        return found | {each.artifact.key: each for each in reversed(declared) if each.scope != "import"}

    @property
    def dependencies(self) -> list[Dependency]:
        found: dict[Artifact, Dependency] = {}
        for own in map(self._dependency, self.all("dependencies/dependency")):
            managed = self.managed.get(own.artifact.key, own)
            artifact = own.artifact._replace(version=own.artifact.version or managed.artifact.version)
            whole = Dependency(artifact, own.scope or managed.scope, own.optional, own.exclusions | managed.exclusions)
            found.setdefault(artifact._replace(version=""), whole)
        return [each for each in found.values() if each.artifact.version and each.scope != "system"]

    @property
    def plugins(self) -> list[Artifact]:
        """Those that have a version, each at the one that the nearest POM gives."""
        found: dict[str, Artifact] = {}
        for each in (*self.all("build/plugins/plugin"), *self.all("build/pluginManagement/plugins/plugin")):
            names = (self.text(each, "groupId") or PLUGINS, self.text(each, "artifactId"))
            if (plugin := Artifact(*names, self.text(each, "version"))).version:
                found.setdefault(plugin.key, plugin)
        return list(found.values())

    @property
    def repositories(self) -> dict[str, str]:
        paths = ("repositories/repository", "pluginRepositories/pluginRepository")
        return {self.text(each, "id"): self.text(each, "url") for path in paths for each in self.all(path)}

    def relocation(self, artifact: Artifact) -> Artifact | None:
        """The artifact's new name, if the POM only says that it has moved."""
        fields = {"group": "groupId", "name": "artifactId", "version": "version"}
        new = {
            key: self.text(self.lineage[0], f"distributionManagement/relocation/{tag}") for key, tag in fields.items()
        }
        moved = artifact._replace(**{key: value for key, value in new.items() if value})
        return None if moved == artifact else moved

    def _dependency(self, element: Element) -> Dependency:
        def text(path: str) -> str:
            return self.text(element, path)

        kind = text("type")
        classifier = text("classifier") or ("tests" if kind == "test-jar" else "")
        extension = "jar" if kind in _JAR_TYPES else kind
        excluded = element.findall("exclusions/exclusion")
        return Dependency(
            Artifact(text("groupId"), text("artifactId"), text("version"), extension, classifier),
            text("scope"),
            text("optional") == "true",
            frozenset(f"{self.text(each, 'groupId')}:{self.text(each, 'artifactId')}" for each in excluded),
        )
