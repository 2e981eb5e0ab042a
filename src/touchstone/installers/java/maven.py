"""Runs Maven offline, and reads what it lacks from its messages."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

from touchstone.installers.compiled import at_or_above, join
from touchstone.installers.java.artifacts import Artifact
from touchstone.installers.java.pom import parse_pom
from touchstone.installers.java.tool import Lacking
from touchstone.ports.installer import InstallRequest, Site, SourceFiles

_POM = "pom.xml"
_PART = r"([\w.+~-]*\w)"
_COORDINATES = rf"{_PART}:{_PART}:{_PART}(?::{_PART})?:(\w[\w.+~-]*\w|\w|[\[(][\w.,\[\]() -]*?[\])](?!,))"
_MISSING = re.compile(
    rf"(?:the artifact|The POM for|No versions available for|Could not find artifact) {_COORDINATES}"
    rf"|{_COORDINATES} \(absent\)"
)
_LISTED = re.compile(r"The following artifacts could not be resolved: (.*?): (?:Cannot|Could) ")
_UNVERSIONED_PLUGIN = re.compile(rf"Error resolving version for plugin '{_PART}:{_PART}'")
# Surefire 2 has a message of its own.
_NUMBERED = re.compile(rf"\d+\) {_COORDINATES}")
_REPOSITORY = re.compile(r"Cannot access (\S+) \((https?://[^\s)]+)\) in offline mode")


@dataclass(frozen=True)
class Maven:
    request: InstallRequest
    program: ClassVar[str] = "mvn"
    for_gradle: ClassVar[bool] = False
    written: ClassVar[str] = "repository"
    signs_of_progress: ClassVar[tuple[str, ...]] = ("T E S T S", "COMPILATION ERROR", "Compilation failure")
    trial: ClassVar[tuple[str, ...]] = (
        *(
            "--batch-mode",
            "--fail-at-end",
            "--errors",
            "-DskipITs",
            "-Dtest=**/*#noSuchTest",
            "-Dmaven.test.failure.ignore=true",
        ),
        *("-DfailIfNoTests=false", "-Dsurefire.failIfNoSpecifiedTests=false"),
    )

    @staticmethod
    def folder_of(target: str, files: SourceFiles) -> str:
        """The outermost folder whose POM has the target among its modules."""
        own = next((folder for folder in at_or_above(target) if files.has(folder, _POM)), target)
        return next((up for up in reversed(at_or_above(own)) if join(own, _POM) in _reactor(up, files)), own)

    def is_input(self, path: str) -> bool:
        return posixpath.basename(path) == _POM or "/.mvn/" in f"/{path}"

    def projects(self) -> list[str]:
        return _reactor(self.request.folder, self.request.files)

    def settings(self) -> dict[str, str]:
        return {"settings.xml": "<settings><offline>true</offline></settings>\n"}

    def script(self, program: str, site: Site) -> str:
        home = site.store / "maven"
        # A `file:` repository needs no network.
        options = ("--offline", "--settings", str(home / "settings.xml"), "-Daether.offline.protocols=file")
        return (
            f"repository={shlex.quote(str(home / 'repository'))}\n"
            # Maven writes to its local repository, and a trial cannot write to the store.
            '[ -z "$TOUCHSTONE_TRIAL" ] || { cp -R "$repository" "$TOUCHSTONE_TRIAL" &&\n'
            "  repository=$TOUCHSTONE_TRIAL/repository; }\n"
            f'exec {shlex.join([program, *options])} -Dmaven.repo.local="$repository" "$@"'
        )

    def lacking(self, output: str) -> Lacking:
        return Lacking(list(dict.fromkeys(_artifacts(output))), dict(_REPOSITORY.findall(output)))

    def fatal(self, output: str) -> list[Artifact]:
        return list(_artifacts("\n".join(line for line in output.splitlines() if "WARNING" not in line)))


def _artifacts(output: str) -> Iterator[Artifact]:
    phrases = [each[0] for pattern in (_MISSING, _NUMBERED, _LISTED) for each in pattern.finditer(output)]
    for group, name, extension, classifier, version in re.findall(_COORDINATES, "\n".join(phrases)):
        yield Artifact(group, name, version, extension, classifier)
    yield from (Artifact(group, name, "") for group, name in _UNVERSIONED_PLUGIN.findall(output))


@lru_cache(maxsize=64)
def _reactor(folder: str, files: SourceFiles) -> list[str]:
    """The POM in a folder, and those of all its modules."""
    found = [path for path in [join(folder, _POM)] if path in files.paths]
    for path in found:
        for module in parse_pom(files.text(path).encode()).iterfind(".//modules/module"):
            place = join(posixpath.dirname(path), (module.text or "").strip().replace("\\", "/"))
            found += [each for each in (place, join(place, _POM)) if each in files.paths and each not in found]
    return found
