"""Runs Gradle offline, with the store in place of each remote repository, and reads what it lacks."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from typing import ClassVar

from touchstone.installers.compiled import at_or_above
from touchstone.installers.java.artifacts import Artifact
from touchstone.installers.java.tool import Lacking, allows_build_hooks
from touchstone.ports.installer import InstallRequest, Site, SourceFiles

_PART = r"([\w.+~-]*[\w+])"
_MISSING = re.compile(
    r"(?:Could not find |any version that matches |any matches for |could not resolve plugin artifact ')"
    rf"{_PART}:{_PART}:([\w.+~-]*[\w+]|[\[(\]][\w., -]*[\])\[])"
)
_MISSING_FILE = re.compile(rf"Could not find (\S+)\.(\w+) \({_PART}:{_PART}:{_PART}\)")
_REPOSITORY = re.compile(r"^touchstone-repository (\S+) (.*)$", re.MULTILINE)
_PLUGIN_PORTAL = re.compile(r"^touchstone-plugin-portal (\S+)$", re.MULTILINE)
_NAME_OF_CENTRAL = "MavenRepo"
_INPUTS = (".gradle", ".gradle.kts", "gradle.properties", ".versions.toml", ".lockfile", "verification-metadata.xml")


@dataclass(frozen=True)
class Gradle:
    request: InstallRequest
    program: ClassVar[str] = "gradle"
    for_gradle: ClassVar[bool] = True
    written: ClassVar[str] = "home"
    signs_of_progress: ClassVar[tuple[str, ...]] = ("Compilation failed", "Compilation error")
    trial: ClassVar[tuple[str, ...]] = (
        *("--continue", "--stacktrace", "--no-configuration-cache", "-Dtouchstone.trial=true", "touchstoneTrial"),
    )

    @staticmethod
    def folder_of(target: str, files: SourceFiles) -> str:
        settings = ("settings.gradle", "settings.gradle.kts")
        return next((folder for folder in at_or_above(target) if files.has(folder, *settings)), target)

    def is_input(self, path: str) -> bool:
        return path.endswith(_INPUTS) or any(f"/{name}/" in f"/{path}" for name in ("buildSrc", "build-logic"))

    def projects(self) -> list[str]:
        return []

    def settings(self) -> dict[str, str]:
        return {"init.gradle": resources.files(__package__).joinpath("init.gradle").read_text()}

    def script(self, program: str, site: Site) -> str:
        home = site.store / "gradle"
        command = shlex.join([program, "--no-daemon", "--init-script", str(home / "init.gradle")])
        # What a build downloaded by itself is in Gradle's home, which must then be kept with the install.
        own = home / "home" if allows_build_hooks(self.request) else site.cache / "gradle"
        return (
            f"export GRADLE_USER_HOME={shlex.quote(str(own))}\n"
            '[ -z "$TOUCHSTONE_TRIAL" ] || GRADLE_USER_HOME=$TOUCHSTONE_TRIAL/home\n'
            '[ -n "$TOUCHSTONE_ONLINE" ] || set -- --offline "$@"\n'
            f'exec {command} "$@"'
        )

    def lacking(self, output: str) -> Lacking:
        found = {"central" if name == _NAME_OF_CENTRAL else url: url for url, name in _REPOSITORY.findall(output)}
        if "could not resolve plugin artifact" in output and "touchstone-own-plugin-repositories" not in output:
            found |= {url: url for url in _PLUGIN_PORTAL.findall(output)}
        return Lacking(list(dict.fromkeys(_artifacts(output))), {name: url.rstrip("/") for name, url in found.items()})

    def fatal(self, output: str) -> list[Artifact]:
        return list(_artifacts(output))


def _artifacts(output: str) -> Iterator[Artifact]:
    yield from (Artifact(*each) for each in _MISSING.findall(output))
    for stem, extension, group, name, version in _MISSING_FILE.findall(output):
        yield Artifact(group, name, version, extension, stem.partition(f"-{version}-")[2])
