"""Downloads Go modules. `go mod download` runs none of their code, once it may not switch to another toolchain."""

import os
import posixpath
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from touchstone.core.prepared import Installed, Step
from touchstone.installers.compiled import at_or_above, folder_at, join, read_setting, without_login
from touchstone.ports.installer import BuildSite, FetchSite, InstallRequest, Site, SourceFiles
from touchstone.system import process

_MANIFESTS = ("go.mod", "go.sum", "go.work", "go.work.sum", "modules.txt")
_SOURCES = ("GOPROXY", "GOPRIVATE", "GONOPROXY", "GOSUMDB", "GONOSUMDB", "GOINSECURE")
# The proxies of the registries' tables come before those that Go would use.
_DOWNLOAD = 'GOPROXY="$TOUCHSTONE_GO_PROXIES$(go env GOPROXY)" exec go mod download "$@"'
_USE = re.compile(r"^\s*use\s*(?:\(([^)]*)\)|(\S.*))", re.MULTILINE)
_SUM = re.compile(r"^(\S+) (v[^\s/]+) h1:", re.MULTILINE)


def folder_of(manager: str, target: str, files: SourceFiles) -> str:
    """The folder of the go.work that uses the module, or else the module's own."""
    module = next((folder for folder in at_or_above(target) if files.has(folder, "go.mod")), target)
    work = next((folder for folder in at_or_above(module) if files.has(folder, "go.work")), None)
    return work if work and module in _used(work, files) else module


def _used(work: str, files: SourceFiles) -> set[str]:
    text = re.sub("//.*", "", files.text(join(work, "go.work")))
    lines = (line.strip() for found in _USE.findall(text) for line in "".join(found).splitlines())
    return {join(work, line.strip('"`')) for line in lines if line}


@dataclass
class GoInstaller:
    request: InstallRequest
    _resolved: dict[str, str] = field(default_factory=dict)

    def inputs(self) -> list[str]:
        return [path for path in self.request.files.paths if posixpath.basename(path) in _MANIFESTS]

    def fetch(self, site: FetchSite) -> None:
        folder = self.request.folder
        if self.request.files.has(folder, "vendor/modules.txt"):
            return
        sources = _operators_sources()
        proxies = filter(None, map(folder_at, re.split("[,|]", sources.get("GOPROXY", ""))))
        # In a file, so that the variables of a private registry come first.
        (settings := site.downloads / "go.env").write_text("".join(f"{k}={v}\n" for k, v in sources.items()))
        # Without -modcacherw the folders are read-only, and cannot be moved or removed.
        env = self._variables(site) | {"GOFLAGS": "-modcacherw", "GOENV": str(settings)}
        # Only `all` writes a go.sum.
        argv = ("sh", "-c", _DOWNLOAD, "go", *(("all",) if self._lacks_sums else ()))
        site.fetch(Step(argv=argv, cwd=folder, env=env), readable=list(proxies))
        if self._lacks_sums:
            self._resolved = dict(_SUM.findall(read_setting(site.repo / folder / "go.sum").decode(errors="replace")))

    def build(self, site: BuildSite) -> Installed:
        # Go would reuse a test's result although a file that its child process reads has changed.
        offline = {"GOPROXY": "off", "GOFLAGS": "-modcacherw -count=1", "GOCACHE": str(site.cache / "go")}
        return Installed(
            manager=self.request.manager,
            folder=self.request.folder,
            variables=self._variables(site) | offline,
            resolved=self._resolved,
        )

    @property
    def _lacks_sums(self) -> bool:
        return not self.request.files.has(self.request.folder, "go.sum", "go.work")

    def _variables(self, site: Site) -> dict[str, str]:
        # Go refuses to build a module beneath a go.work that does not use it.
        folder, files = self.request.folder, self.request.files
        is_apart = not files.has(folder, "go.work") and any(files.has(up, "go.work") for up in at_or_above(folder))
        return {"GOMODCACHE": str(site.store / "go"), "GOTOOLCHAIN": "local", "GOWORK": "off" if is_apart else ""}


def _operators_sources() -> dict[str, str]:
    """Where the operator's Go gets modules, as set with `go env -w` or in the environment."""
    usual = "Library/Application Support" if sys.platform == "darwin" else ".config"
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / usual)
    written = read_setting(Path(os.environ.get("GOENV") or settings / "go/env")).decode(errors="replace")
    pairs = (line.partition("=") for line in written.splitlines())
    found = {name: value for name, _, value in pairs if name in _SOURCES} | process.inherited(*_SOURCES)
    return {name: re.sub("[^,|]+", lambda each: without_login(each[0]), value) for name, value in found.items()}


installer = GoInstaller
