"""Confinement on a host, where a command runs as the operator: Landlock on Linux, Seatbelt on macOS."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from touchstone.config.logins import login_file
from touchstone.core.catalog import AGENTS
from touchstone.ports.sandbox import Command, SandboxSession
from touchstone.sandbox import toolchains
from touchstone.sandbox.launch import launch
from touchstone.sandbox.launcher.launch_request import LandlockRules
from touchstone.sandbox.launcher.namespaces import PRIVATE_DEVICES
from touchstone.system import process, templates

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


@dataclass(frozen=True)
class Reach:
    """`shared` may be read although it is no toolchain; `private` may not, although it is inside one."""

    shared: Sequence[Path]
    private: Sequence[Path]
    _toolchains: dict[tuple[Path, ...], set[Path]] = field(default_factory=dict, compare=False)

    def readable(self, session: SandboxSession, command: Command) -> list[str]:
        program = Path(command.argv[0])
        programs = (*command.readable, *([program] if program.is_absolute() else []))
        private = (*self.private, *map(login_file, AGENTS))
        if programs not in self._toolchains:
            self._toolchains[programs] = toolchains.readable(programs, private)
        shared = toolchains.around(self.shared, private)
        return sorted(map(str, {*self._toolchains[programs], *shared, session.repo}))


@dataclass(frozen=True)
class Landlock:
    """Landlock guards the content of files. The network, other processes, and files' modes and times are guarded by
    `namespaces` or, without them, by the launcher, which then answers the command's system calls about those.
    """

    reach: Reach
    abi: int
    namespaces: bool
    ends_everything: bool = True

    @property
    def name(self) -> str:
        return "landlock+namespaces" if self.namespaces else "landlock"

    def run(self, session: SandboxSession, command: Command) -> process.Completed:
        rules = LandlockRules(
            abi=self.abi,
            readable=[*self.reach.readable(session, command), *_KERNEL_FILES],
            writable=[*map(str, session.writable)],
            devices=[*_HARMLESS_DEVICES, *(PRIVATE_DEVICES if self.namespaces else ())],
            scratch=str(session.scratch),
            not_writable=[*map(str, toolchains.around([session.scratch], session.writable))],
            online=session.role.online,
            port=command.port,
            namespaces=self.namespaces,
        )
        return launch(session, command, landlock=rules)


@dataclass(frozen=True)
class Seatbelt:
    reach: Reach
    name: str = "seatbelt"
    ends_everything: bool = False

    def wrapper(self, session: SandboxSession, command: Command, netstat: str) -> list[str]:
        """Paths travel as parameters, so that no file name can be read as part of the profile."""
        readable, writable = self.reach.readable(session, command), session.writable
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
        """A profile cannot tell the command's own servers from others, so it closes the ports that are in use now."""
        netstat = process.run(["/usr/sbin/netstat", "-an"], env={}, timeout=_NETSTAT_SECONDS)
        return launch(session, command, wrapper=self.wrapper(session, command, netstat.output))
