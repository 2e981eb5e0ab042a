"""The ways to confine a command: Landlock on Linux, Seatbelt on macOS, separate users in the image, or none."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from touchstone.config.logins import login_file
from touchstone.core.catalog import AGENTS
from touchstone.ports.sandbox import Command, SandboxSession
from touchstone.sandbox import toolchains
from touchstone.sandbox.launcher.namespaces import PRIVATE_DEVICES
from touchstone.sandbox.launcher.request import LandlockRules
from touchstone.sandbox.sessions import launch
from touchstone.system import folders, process, templates

_KERNEL_FILES = (
    "/proc",
    "/sys/devices/system",
    "/sys/fs/cgroup",
    "/sys/kernel/mm",
    "/dev/random",
    "/dev/urandom",
)
_HARMLESS_DEVICES = ("/dev/null", "/dev/zero", "/dev/full")
# In a row of `netstat -an`, the port of a TCP socket that listens or of a UDP socket with no peer.
_SERVICE_PORT = re.compile(r"^(?:tcp|udp)\S* +\d+ +\d+ +\S+\.(\d+) +\*\.\*", re.MULTILINE)
_NETSTAT_SECONDS = 30
_SHARED_FOLDER = Path("/tmp")
_SHARED_SCRATCH = (_SHARED_FOLDER, Path("/dev/shm"))


@dataclass(frozen=True)
class ReadablePaths:
    """What a command may read on a host: the toolchains and `shared`, except for anything `private`."""

    shared: Sequence[Path]
    private: Sequence[Path]
    _toolchains: dict[tuple[Path, ...], set[Path]] = field(default_factory=dict, compare=False)

    def readable(self, session: SandboxSession, command: Command) -> list[str]:
        program = Path(command.argv[0])
        programs = (*command.readable, *([program] if program.is_absolute() else []))
        private = (*self.private, *map(login_file, AGENTS))
        if programs not in self._toolchains:
            self._toolchains[programs] = toolchains.readable(programs, private)
        shared = toolchains.excluding(self.shared, private)
        return sorted(map(str, {*self._toolchains[programs], *shared, session.repo}))


@dataclass(frozen=True)
class Landlock:
    """Restricts file contents with Landlock.

    The network, other processes, and files' modes and times are restricted by `namespaces` or, without them, by the
    launcher, which then decides the command's system calls.
    """

    paths: ReadablePaths
    abi: int
    namespaces: bool
    ends_everything: bool = True

    @property
    def name(self) -> str:
        return "landlock+namespaces" if self.namespaces else "landlock"

    def run(self, session: SandboxSession, command: Command) -> process.Completed:
        rules = LandlockRules(
            abi=self.abi,
            readable=[*self.paths.readable(session, command), *_KERNEL_FILES],
            writable=[*map(str, session.writable)],
            devices=[*_HARMLESS_DEVICES, *(PRIVATE_DEVICES if self.namespaces else ())],
            scratch=str(session.scratch),
            not_writable=[*map(str, toolchains.excluding([session.scratch], session.writable))],
            online=session.role.online,
            port=command.port,
            namespaces=self.namespaces,
        )
        return launch(session, command, landlock=rules)


@dataclass(frozen=True)
class Seatbelt:
    paths: ReadablePaths
    name: str = "seatbelt"
    ends_everything: bool = False

    def wrapper(self, session: SandboxSession, command: Command, netstat: str) -> list[str]:
        """The `sandbox-exec` command line. Paths are parameters, so no file name can be read as part of the profile."""
        readable, writable = self.paths.readable(session, command), session.writable
        services = sorted({int(port) for port in _SERVICE_PORT.findall(netstat)} - {command.port})
        profile = templates.render(
            "seatbelt.sb.j2",
            readable=len(readable),
            writable=len(writable),
            online=session.role.online,
            services=services,
        )
        parameters = [f"READ_{index}={path}" for index, path in enumerate(readable)]
        parameters += [f"WRITE_{index}={path}" for index, path in enumerate(writable)]
        return ["/usr/bin/sandbox-exec", "-p", profile, *(f"-D{value}" for value in parameters), "--"]

    def run(self, session: SandboxSession, command: Command) -> process.Completed:
        """Blocks the ports in use now, since a profile cannot tell the command's own servers from others."""
        netstat = process.run(["/usr/sbin/netstat", "-an"], env={}, timeout=_NETSTAT_SECONDS)
        return launch(session, command, wrapper=self.wrapper(session, command, netstat.output))


class SeparateUsers:
    """Runs each role as its own user in the image, whose entry point has set up a firewall by user."""

    name = "users"
    ends_everything = True

    def run(self, session: SandboxSession, command: Command) -> process.Completed:
        user = session.role.value
        for folder in session.writable:
            if folder.stat().st_uid != user:
                _chown_tree(folder, user)
        try:
            return launch(session, command, user=user, also_writable=[_SHARED_FOLDER])
        finally:
            # What one role leaves here must not reach the next, or the next run.
            for entry in (entry for scratch in _SHARED_SCRATCH for entry in scratch.iterdir()):
                if entry.lstat().st_uid == user:
                    folders.remove(entry)


def _chown_tree(folder: Path, user: int) -> None:
    for _, subfolders, files, handle in os.fwalk(folder):
        for name in (*subfolders, *files):
            os.chown(name, user, user, dir_fd=handle, follow_symlinks=False)
    os.chown(folder, user, user)


class Unconfined:
    """No isolation: only a clean environment, a temporary home, and cleanup of leftover processes."""

    name = "none"
    ends_everything = False

    def run(self, session: SandboxSession, command: Command) -> process.Completed:
        return launch(session, command)
