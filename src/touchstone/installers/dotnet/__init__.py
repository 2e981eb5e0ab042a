"""Installs for .NET.

A project file is code, so MSBuild evaluates it offline, and writes down the packages that it needs. Projects that are
generated from that list are then restored with the network, and the real ones offline.
"""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from touchstone.config.gates import runs_tests
from touchstone.config.toml.document import Data, table
from touchstone.core import limits
from touchstone.core.prepared import Installed, Step
from touchstone.installers.compiled import at_or_above, join
from touchstone.installers.dotnet import feeds, projects
from touchstone.ports.installer import BuildSite, FetchSite, InstallRequest, Site, SourceFiles
from touchstone.stacks.ecosystems.dotnet import PROJECTS, SOLUTIONS
from touchstone.system import folders

_LOCKFILE = "packages.lock.json"
_BUILD_FILES = (*PROJECTS, ".props", ".targets")
_INPUTS = (*_BUILD_FILES, *SOLUTIONS, _LOCKFILE, "nuget.config", "global.json", ".nupkg")
_SDK = re.compile(r'Sdk="([\w.-]+)/([\w.+-]+)"|(?:<Sdk\s+Name|Sdk)="([\w.-]+)"\s+Version="([\w.+-]+)"')
_SHOWN_CHARACTERS = 1_000
# The audit asks a server about vulnerabilities, and a build may count its failure as an error.
_RESTORE = ("dotnet", "restore", "-p:NuGetAudit=false")


def folder_of(manager: str, target: str, files: SourceFiles) -> str:
    """The nearest folder with a solution, so that its projects share one install."""
    solutions = {posixpath.dirname(path) or "." for path in files.paths if path.endswith(SOLUTIONS)}
    return next((folder for folder in at_or_above(target) if folder in solutions), target)


@dataclass
class DotnetInstaller:
    request: InstallRequest
    _graph: dict[str, Data] = field(default_factory=dict)
    """What MSBuild said of each project, by its absolute path."""
    _restored: list[str] = field(default_factory=list)
    """The projects to restore. Each brings those that it refers to."""
    _warnings: list[str] = field(default_factory=list)

    def inputs(self) -> list[str]:
        return [path for path in self.request.files.paths if path.lower().endswith(_INPUTS)]

    def fetch(self, site: FetchSite) -> None:
        (site.store / "nuget").mkdir(exist_ok=True)
        (site.store / "nuget.config").write_text(feeds.only(site.store / "nuget"))
        if sdks := list(self._sdks()):
            self._restore(site, projects.downloading(sdks))
        for project, is_needed in self._projects().items():
            if str(site.repo / project) not in self._graph:
                self._evaluate(site, project, is_needed=is_needed)
        if generated := projects.restoring(self._graph, list(self._locked_versions())):
            self._restore(site, generated)

    def build(self, site: BuildSite) -> Installed:
        needed, steps = self._projects(), []
        for project in self._restored:
            step = self._step(site, project, *_RESTORE, "--configfile", str(site.store / "nuget.config"))
            if (done := site.run(step, check=needed[project])).ok:
                steps.append(step)
            else:
                self._warnings.append(f"{project} could not be restored:\n{done.output[-_SHOWN_CHARACTERS:]}")
        return Installed(
            manager=self.request.manager,
            folder=self.request.folder,
            variables=_variables(site),
            rebuild=tuple(steps),
            rebuild_on=tuple(f"*{ending}" for ending in _BUILD_FILES),
            resolved=projects.floating(self._graph, site.store / "nuget"),
            warnings=tuple(self._warnings),
        )

    def _projects(self) -> dict[str, bool]:
        """Each project that a gate uses, and whether the gate runs tests. Those come first: they refer to the rest."""
        every = [path for path in self.request.files.paths if path.endswith(PROJECTS)]
        found: dict[str, bool] = {}
        for target in self.request.users.values():
            for gate in target.validation:
                folder = join(target.path, gate.cwd)
                arguments = {join(folder, word) for word in gate.argv}
                named = [path for path in every if not arguments.isdisjoint({path, posixpath.dirname(path)})]
                own = [path for path in every if (posixpath.dirname(path) or ".") == folder]
                for path in named or own or [path for path in every if folder in at_or_above(path)]:
                    found[path] = found.get(path, False) or runs_tests(gate)
        return dict(sorted(found.items(), key=lambda each: (not each[1], each[0])))

    def _step(self, site: Site, project: str, *argv: str) -> Step:
        folder, name = posixpath.split(project)
        return Step(argv=(*argv, f"./{name}"), cwd=folder or ".", env=_variables(site))

    def _evaluate(self, site: FetchSite, project: str, *, is_needed: bool) -> None:
        (apart := site.downloads / "dotnet-graph").mkdir()
        options = ("-t:GenerateRestoreGraphFile", f"-p:RestoreGraphOutputPath={apart / 'graph.json'}")
        done = site.run_apart(self._step(site, project, "dotnet", "msbuild", *options), apart, check=is_needed)
        if done.ok:
            self._graph |= {
                path: table(each) for path, each in table(_read(apart / "graph.json").get("projects")).items()
            }
            self._restored.append(project)
        else:
            self._warnings.append(f"{project} could not be read:\n{done.output[-_SHOWN_CHARACTERS:]}")
        folders.remove(apart)

    def _restore(self, site: FetchSite, generated: dict[str, str]) -> None:
        top = site.downloads / "dotnet-restore"
        folder, readable = feeds.lay_out(top, self.request, site.repo)
        for name, text in generated.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        site.fetch(Step(argv=(*_RESTORE, projects.ALL), cwd=str(folder), env=_variables(site)), readable=readable)
        folders.remove(top)

    def _sdks(self) -> Iterator[tuple[str, str]]:
        """Project SDKs that come as packages. MSBuild needs them before it can read a project."""
        files = self.request.files
        for path in self.inputs():
            if path.endswith(_BUILD_FILES) and self._is_near(path):
                yield from ((a or c, b or d) for a, b, c, d in _SDK.findall(files.text(path)))
            elif posixpath.basename(path) == "global.json" and self._is_near(path):
                block = re.search(r'"msbuild-sdks"\s*:\s*\{([^}]*)', files.text(path))
                yield from re.findall(r'"([\w.-]+)"\s*:\s*"([\w.+-]+)"', block[1] if block else "")

    def _is_near(self, path: str) -> bool:
        """Whether a file lies beside or above a project that is used."""
        return (posixpath.dirname(path) or ".") in self._around

    @cached_property
    def _around(self) -> set[str]:
        return {folder for project in self._projects() for folder in at_or_above(project)}

    def _locked_versions(self) -> Iterator[tuple[str, str]]:
        """A lockfile may hold an older version than a floating one would now give."""
        for path in self.inputs():
            if posixpath.basename(path) == _LOCKFILE and self._is_near(path):
                for packages in table(_json(self.request.files.text(path)).get("dependencies")).values():
                    versions = ((name, table(each).get("resolved")) for name, each in table(packages).items())
                    yield from ((name, str(version)) for name, version in versions if version)


def _variables(site: Site) -> dict[str, str]:
    return {
        "NUGET_PACKAGES": str(site.store / "nuget"),
        "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
        "DOTNET_NOLOGO": "1",
        # Each command has a new home folder, and would make a certificate again.
        "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false",
    }


def _read(file: Path) -> Data:
    """A file that untrusted code wrote."""
    is_plain = not file.is_symlink() and file.is_file() and file.stat().st_size <= 64 * limits.MIB
    return _json(file.read_text("utf-8-sig", errors="replace")) if is_plain else {}


def _json(text: str) -> Data:
    with suppress(ValueError, RecursionError):
        return table(json.loads(text))
    return {}


installer = DotnetInstaller
