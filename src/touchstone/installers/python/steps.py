"""Runs uv, downloads and build backends for one install, each in the sandbox that suits it.

A step with the network starts outside the repository and is given only files that the runner wrote. It never starts
the Python of an environment that has packages, since a package's `.pth` file runs at every start.
"""

import json
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path

import uv
from packaging.markers import Marker

from touchstone.core import limits
from touchstone.core.errors import Blocked
from touchstone.core.prepared import Step, Tools
from touchstone.installers.python.project import Backend
from touchstone.installers.python.requirements import CannotInstall, NeedsNetwork, Unreachable, without_password
from touchstone.ports.installer import FetchSite
from touchstone.system.process import Completed

UV_SETTINGS = {"UV_PYTHON_DOWNLOADS": "never", "UV_NO_PROGRESS": "1", "UV_NO_WRAP": "1"}
_DESCRIBE = (
    "import json, platform, sys; print(json.dumps([sys.executable, sys.implementation.name, "
    "platform.python_implementation(), platform.python_version()]))"
)
_NO_NETWORK = re.compile(
    r"name resolution|resolve host|Name or service not known|nodename nor servname|Network is unreachable|dns error"
    r"|urlopen error|Connection(?:Refused)?Error|Connection refused|gaierror|Failed to (?:connect|establish)"
    r"|\.(?:connect|create_connection)\(|No matching distribution",
    re.IGNORECASE,
)
_SHOWN_CHARACTERS = 2_000


def end_of(done: Completed) -> str:
    return "it ran out of time" if done.timed_out else without_password(done.output)[-_SHOWN_CHARACTERS:]


def build_failure(what: str, done: Completed, *, online: bool) -> CannotInstall:
    fix = "set allow_build_hooks = true on each gate of the target"
    if not online and _NO_NETWORK.search(done.output):
        cause = f"{what} could not be built, as it needs the network, which builds do not get"
        return NeedsNetwork(f"{cause}. To allow that, {fix}:\n{end_of(done)}")
    advice = "" if online else f". Builds get no network; if this one needs it, {fix}"
    return CannotInstall(f"{what} could not be built{advice}:\n{end_of(done)}")


def text_left(file: Path, folder: Path) -> str:
    """What untrusted code left in `folder`. Empty unless it is a regular file there, of a sensible size."""
    is_plain = file.is_file() and file.resolve().is_relative_to(folder.resolve())
    return file.read_text("utf-8-sig", "replace") if is_plain and file.stat().st_size < 16 * limits.MIB else ""


def _owned_like_parent(path: Path) -> Path:
    """In a container each kind of step is another user, who owns the folders that it may write."""
    os.chown(path, path.parent.stat().st_uid, -1)
    return path


def new_folder(parent: Path, prefix: str) -> Path:
    folder = next(each for number in count(1) if not (each := parent / f"{prefix}-{number}").exists())
    folder.mkdir()
    return _owned_like_parent(folder)


def write(file: Path, content: str) -> Path:
    file.write_text(content, "utf-8")
    return _owned_like_parent(file)


def copy(file: Path, folder: Path) -> Path:
    return _owned_like_parent(Path(shutil.copyfile(file, folder / file.name)))


class Steps:
    """`work` is removed after the install, and `kept` stays with it. With `builds_online`, builds get the network."""

    def __init__(self, site: FetchSite, tools: Tools, *, builds_online: bool) -> None:
        self.site, self.builds_online, self._tools = site, builds_online, tools
        self.work, self.kept = new_folder(site.downloads, "python"), new_folder(site.store, "python")
        self._backend = copy(Path(__file__).with_name("backend.py"), self.kept)

    @cached_property
    def _interpreter(self) -> list[str]:
        found = shutil.which("python3", path=os.pathsep.join([*self._tools.programs, *os.get_exec_path()]))
        if not found:
            raise Blocked("gate-unavailable", 'a Python project needs "python3", which is missing; install it')
        done = self.site.fetch(Step(argv=(found, "-I", "-c", _DESCRIBE), cwd=str(self.work)))
        return list(json.loads(done.stdout))

    @property
    def python(self) -> str:
        return self._interpreter[0]

    @property
    def python_version(self) -> str:
        return ".".join(self._interpreter[3].split(".")[:2])

    def applies(self, marker: str, extra: str = "") -> bool:
        _, name, title, version = self._interpreter
        values = {"implementation_name": name, "platform_python_implementation": title, "extra": extra}
        values |= {"python_version": self.python_version, "python_full_version": version}
        with suppress(ValueError, KeyError):
            return not marker or Marker(marker).evaluate(values | {"implementation_version": version})
        return True

    def uv(self, folder: Path, *arguments: str, env: Mapping[str, str] = {}) -> Completed:
        variables = {**UV_SETTINGS, "UV_CACHE_DIR": str(self.work / "cache"), **env}
        step = Step(argv=(uv.find_uv_bin(), "--quiet", *arguments), cwd=str(folder), env=variables)
        return self.site.fetch(step, check=False)

    def download(self, url: str, name: str) -> tuple[Path, str]:
        """The file, and its SHA-256."""
        folder = new_folder(self.work, "download")
        script, file = copy(Path(__file__).with_name("download.py"), folder), new_folder(folder, "file") / name
        argv = (sys.executable, "-I", "-S", str(script), url, str(file))
        done = self.site.fetch(Step(argv=argv, cwd=str(folder)), check=False)
        if not done.ok:
            raise Unreachable(f"{without_password(url)} could not be downloaded: {end_of(done)}")
        return file, done.stdout.decode().strip()

    def clone(self, url: str, ref: str) -> Path:
        """With its tags, from which a build may take its version. No step has a key for SSH, so HTTPS is used."""
        url = re.sub(r"^ssh://(?:[^/@]*@)?([^/:]+)(?::\d+)?[/:]", r"https://\1/", url)
        folder, env = new_folder(self.work, "git"), {"GIT_ALLOW_PROTOCOL": "https:http:git", "GIT_TERMINAL_PROMPT": "0"}

        def git(*arguments: str) -> Completed:
            return self.site.fetch(Step(argv=("git", *arguments), cwd=str(folder), env=env), check=False)

        done = git("clone", "--quiet", "--", url, ".")
        if done.ok and ref and (ref.startswith("-") or not git("checkout", "--quiet", ref, "--").ok):
            done = git("fetch", "--quiet", "--", "origin", ref)
            done = git("checkout", "--quiet", "FETCH_HEAD") if done.ok else done
        if done.ok and (folder / ".gitmodules").exists():
            done = git("submodule", "update", "--quiet", "--init", "--recursive")
        if not done.ok:
            raise Unreachable(f"{without_password(url)} could not be cloned:\n{end_of(done)}")
        return folder

    def unpacked(self, source: Path, what: str) -> Path:
        """A folder whose `source` holds a copy of an archive's or a folder's files, for a build to write in."""
        folder = new_folder(self.work, "apart")
        argv = (self.python, "-I", "-S", str(self._backend), "unpack", str(source), str(folder / "source"))
        done = self.site.run_apart(Step(argv=argv, cwd=str(folder)), folder, check=False)
        if not done.ok:
            raise CannotInstall(f"{what} could not be unpacked:\n{end_of(done)}")
        return folder

    def hook(self, action: str, environment: Path, source: Path, out: Path, backend: Backend) -> tuple[str, ...]:
        program: Sequence[object] = (environment / "bin/python", "-I", "-B", self._backend)
        return (*map(str, (*program, action, source, out)), backend.name, *backend.paths)

    def run_apart(self, argv: tuple[str, ...], folder: Path, what: str) -> None:
        done = self.site.run_apart(Step(argv=argv, cwd=str(folder)), folder, check=False, online=self.builds_online)
        if not done.ok:
            raise build_failure(what, done, online=self.builds_online)
