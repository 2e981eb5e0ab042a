"""Alternates offline runs of Maven or Gradle with downloads of what they lack."""

import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import touchstone
from touchstone.config.gates import runs_tests
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.core.prepared import Installed, Step
from touchstone.installers.compiled import folder_at, join
from touchstone.installers.java import download
from touchstone.installers.java.gradle import Gradle
from touchstone.installers.java.maven import Maven
from touchstone.installers.java.settings import operators_sources
from touchstone.installers.java.tool import Lacking, Tool, allows_build_hooks
from touchstone.ports.installer import BuildSite, FetchSite, InstallRequest, Site
from touchstone.system import folders
from touchstone.system.process import Completed

TOOLS: dict[str, type[Tool]] = {"maven": Maven, "gradle": Gradle}
MOST_ROUNDS = 40
# A trial is too short to gain from the optimising compiler.
_QUICK_START = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}
_MOST_SHOWN = 5
_SHOWN_CHARACTERS = 1_500
_WANTS_NETWORK = re.compile(
    r"java\.net\.(?:UnknownHost|Connect|Socket|NoRouteToHost)Exception.*|No cached .{,300} for offline mode"
)
_STACK_FRAME = re.compile(r"^[ \t]+(?:at |\.\.\. \d).*\n?", re.MULTILINE)


class _Trial(NamedTuple):
    arguments: Sequence[str]
    folder: str
    env: dict[str, str]
    runs_tests: bool


@dataclass
class JavaInstaller:
    request: InstallRequest
    tool: Tool
    _repositories: dict[str, str] = field(default_factory=dict)
    _resolved: dict[str, str] = field(default_factory=dict)
    _is_partial: bool = False
    _central: str = ""

    def inputs(self) -> list[str]:
        return [path for path in self.request.files.paths if self.tool.is_input(path)]

    def fetch(self, site: FetchSite) -> None:
        self._write_launcher(site)
        self._apart(site).mkdir()
        folders.copy(site.repo, self._apart(site) / "repo")
        if self.tool.projects():
            self._central = self._ask_for_central(site)
            self._download(site, Lacking([], {}))
        for trial in self._trials():
            self._complete(site, trial)

    def build(self, site: BuildSite) -> Installed:
        if allows_build_hooks(self.request):
            # What the build downloaded by itself is where the trial wrote.
            site.run(Step(argv=("cp", "-R", str(self._apart(site) / self.tool.written), str(self._home(site)))))
        return Installed(
            manager=self.request.manager,
            folder=self.request.folder,
            programs=str(self._launcher(site).parent),
            resolved=self._resolved,
            is_partial=self._is_partial,
        )

    @property
    def _name(self) -> str:
        return f"`{self.tool.program}` in {self.request.folder}"

    def _home(self, site: Site) -> Path:
        return site.store / self.request.manager

    def _launcher(self, site: Site) -> Path:
        return self._home(site) / "bin" / self.tool.program

    def _write_launcher(self, site: Site) -> None:
        """A script of the tool's name, first on PATH, makes any gate's or agent's command use the store."""
        path = os.pathsep.join([*self.request.tools.programs, *os.get_exec_path()])
        if not (program := shutil.which(self.tool.program, path=path)):
            raise Blocked("gate-unavailable", f'{self.request.folder} needs "{self.tool.program}"; install it')
        home, launcher = self._home(site), self._launcher(site)
        for folder in (launcher.parent, home / "repository"):
            folder.mkdir(parents=True, exist_ok=True)
        for name, text in self.tool.settings().items():
            (home / name).write_text(text)
        launcher.write_text(f"#!/bin/sh\n{self.tool.script(program, site)}\n")
        launcher.chmod(0o755)

    def _apart(self, site: Site) -> Path:
        return (
            site.downloads
            / f"{self.request.manager}-{hashlib.sha256(os.fsencode(self.request.folder)).hexdigest()[:8]}"
        )

    def _ask_for_central(self, site: FetchSite) -> str:
        """With no project, Maven names its default repository as the place where it would look for a plugin."""
        done = self._try(site, _Trial(["no.such:plugin:1:goal"], "..", {}, runs_tests=False))
        return self.tool.lacking(done.output).repositories.get("central", "")

    def _trials(self) -> list[_Trial]:
        """A trial for each gate, as its goals and profiles decide what is needed. A script is taken to run `test`."""
        found = [
            _Trial(gate.argv[1:], join(target.path, gate.cwd), gate.env, runs_tests(gate))
            for target in self.request.users.values()
            for gate in target.validation
            if gate.argv[0] == self.tool.program
        ]
        return found or [_Trial(["test"], self.request.folder, {}, runs_tests=False)]

    def _complete(self, site: FetchSite, trial: _Trial) -> None:
        for _ in range(MOST_ROUNDS):
            done = self._try(site, trial)
            lacking = self.tool.lacking(done.output)
            result = self._download(site, lacking) if lacking.artifacts else None
            if not result or not result.added:
                return None if done.ok else self._judge(trial, done, result.tried if result else [])
        cause = f"it still asked for more after {MOST_ROUNDS} rounds of downloads"
        raise TouchstoneError("install-failed", f"{self._name}: {cause}; give each dependency a fixed version")

    def _try(self, site: FetchSite, trial: _Trial) -> Completed:
        apart, online = self._apart(site), allows_build_hooks(self.request)
        env = {"TOUCHSTONE_TRIAL": str(apart), "TOUCHSTONE_ONLINE": "1" if online else "", **_QUICK_START}
        argv = (str(self._launcher(site)), *self.tool.trial, *trial.arguments)
        step = Step(argv=argv, cwd=str(apart / "repo" / trial.folder), env=env | trial.env)
        return site.run_apart(step, apart, check=False, online=online)

    def _download(self, site: FetchSite, lacking: Lacking) -> download.Result:
        sources = operators_sources()._replace(central=self._central)
        wanted = download.Request(
            str(self._home(site) / "repository"),
            sources,
            {**lacking.repositories, **self._repositories},
            lacking.artifacts,
            [str(site.repo / path) for path in self.tool.projects()],
            self.tool.for_gradle,
        )
        (file := site.downloads / "java-request.json").write_text(json.dumps(wanted))
        addresses = [*sources.addresses({}), *(mirror for _, mirror in sources.mirrors)]
        readable = [Path(touchstone.__file__).parents[1], *filter(None, map(folder_at, addresses))]
        step = Step(argv=(sys.executable, "-I", "-m", download.__name__, str(file)), cwd="/")
        done = site.fetch(step, readable=[path for path in readable if os.access(path, os.R_OK)])
        result = download.Result(*json.loads(done.stdout))
        self._repositories = result.repositories
        self._resolved |= result.resolved
        return result

    def _judge(self, trial: _Trial, done: Completed, tried: Sequence[str]) -> None:
        """Raise unless the last run failed for the repository's own reasons, which its gates then show."""
        if done.timed_out:
            raise TouchstoneError("install-failed", f"{self._name} ran out of time")
        if missing := self.tool.fatal(done.output):
            names = ", ".join(list(dict.fromkeys(map(str, missing)))[:_MOST_SHOWN])
            cause = f"{self._name} needs {names}, which none of these has: {'; '.join(tried)}"
            fix = "Correct the name, add a mirror to ~/.m2/settings.xml, or give a [registry.NAME] table its token"
            raise TouchstoneError("install-failed", f"{cause}. {fix}")
        if (wanted := _WANTS_NETWORK.search(done.output)) and not allows_build_hooks(self.request):
            cause = f"{self._name} downloads by itself, so fetching cannot be split from running the build's code"
            fix = "to let that code use the network during the install, set allow_build_hooks = true on its gates"
            raise Blocked("policy-unsupported", f"{cause} ({wanted[0].strip()[:200]}); {fix}")
        self._is_partial = True
        if trial.runs_tests and not any(words in done.output for words in self.tool.signs_of_progress):
            ending = _STACK_FRAME.sub("", done.output)[-_SHOWN_CHARACTERS:]
            raise TouchstoneError("install-failed", f"{self._name} failed before it reached the tests:\n{ending}")
