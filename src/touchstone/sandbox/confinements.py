"""The ways to confine a command: Landlock on Linux, Seatbelt on macOS, separate users in the image, or none."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from touchstone.config.logins import login_file
from touchstone.core.catalog import LOGINS
from touchstone.ports.sandbox import NOT_STARTED, Command, Role, SandboxSession
from touchstone.sandbox import services, toolchains, view, without_tmp
from touchstone.sandbox.launcher import TMP, kernel
from touchstone.sandbox.launcher.landlock import UNIX_SOCKET_ABI
from touchstone.sandbox.launcher.namespaces import PRIVATE_DEVICES
from touchstone.sandbox.launcher.request import LandlockRules, View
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
# A command starts with no terminal, so /dev/tty can only be one that it made through /dev/ptmx.
_HARMLESS_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/tty")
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
        is_installed = program.is_absolute() and not session.is_untrusted(program)
        programs = (*command.readable, *([program] if is_installed else []))
        private = (*self.private, *map(login_file, LOGINS))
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
        offline: services.Loopback = "private" if self.namespaces else "redirected"
        return _serving(session, command, "shared" if session.role.online else offline, self._run)

    def _run(self, session: SandboxSession, command: Command, plan: services.Plan) -> process.Completed:
        readable = [*self.paths.readable(session, command), *_KERNEL_FILES]
        seen = view.plan(session, readable) if self.namespaces else None
        readable += [] if seen else toolchains.node_settings(session.trusted_path(command))
        rules = LandlockRules(
            abi=self.abi,
            readable=readable,
            writable=[*map(str, session.writable), *([TMP] if seen else [])],
            devices=[*_HARMLESS_DEVICES, *(PRIVATE_DEVICES if seen else ())],
            online=session.role.online,
            port=command.port,
            redirects=plan.redirects,
            view=seen,
            shared_memory=str(session.out / "shared-memory"),
            unix_sockets=self._unix_sockets(session, seen),
        )
        # A Unix socket's path may have only 107 bytes, so TMPDIR is the short path of the temporary folder.
        own = {"TMPDIR": TMP, "USER": view.USER, "LOGNAME": view.USER}
        env = _unless_set(own, session, command) if seen else _without_tmp(session, command)
        return launch(session, command, landlock=rules, services=plan.services, env=env)

    def _unix_sockets(self, session: SandboxSession, seen: View | None) -> Literal["landlock", "launcher", "refused"]:
        if self.abi >= UNIX_SOCKET_ABI and not (seen and view.shares_from_tmp(seen)):
            return "landlock"
        # The launcher must make every connection. It has an offline command's TCP sockets, and must copy any other's.
        return "launcher" if not (seen or session.role.online) or kernel.can_copy_descriptors() else "refused"


def _serving(
    session: SandboxSession,
    command: Command,
    loopback: services.Loopback,
    run: Callable[[SandboxSession, Command, services.Plan], process.Completed],
) -> process.Completed:
    """Plans the command's services, and runs it with their variables and the right to read their programs."""
    try:
        plan = services.plan(session, command, loopback)
    except services.Unavailable as error:
        return process.Completed(NOT_STARTED, b"", str(error).encode(errors="replace"))
    env, readable = {**plan.variables, **command.env}, (*command.readable, *plan.programs)
    return run(session, replace(command, env=env, readable=readable), plan)


def _unless_set(variables: Mapping[str, str], session: SandboxSession, command: Command) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name not in {*command.env, *session.supplies.env}}


def _without_tmp(session: SandboxSession, command: Command) -> dict[str, str]:
    return without_tmp.variables(session, {**toolchains.variables(), **session.environment(command)})


@dataclass(frozen=True)
class Seatbelt:
    paths: ReadablePaths
    name: str = "seatbelt"
    ends_everything: bool = False

    def wrapper(self, session: SandboxSession, command: Command, netstat: str) -> list[str]:
        """The `sandbox-exec` command line. Paths are parameters, so no file name can be read as part of the profile."""
        readable, writable = self.paths.readable(session, command), session.writable
        readable += toolchains.node_settings(session.trusted_path(command))
        ports = sorted({int(port) for port in _SERVICE_PORT.findall(netstat)} - {command.port})
        profile = templates.render(
            "seatbelt.sb.j2",
            readable=len(readable),
            writable=len(writable),
            online=session.role.online,
            services=ports,
            postgresql="postgresql" in command.services,
        )
        parameters = [f"READ_{index}={path}" for index, path in enumerate(readable)]
        parameters += [f"WRITE_{index}={path}" for index, path in enumerate(writable)]
        return ["/usr/bin/sandbox-exec", "-p", profile, *(f"-D{value}" for value in parameters), "--"]

    def run(self, session: SandboxSession, command: Command) -> process.Completed:
        return _serving(session, command, "shared", self._run)

    def _run(self, session: SandboxSession, command: Command, plan: services.Plan) -> process.Completed:
        """Blocks the ports in use now, since a profile cannot tell the command's own servers from others."""
        netstat = process.run(["/usr/sbin/netstat", "-an"], env={}, timeout=_NETSTAT_SECONDS)
        wrapper = self.wrapper(session, command, netstat.output)
        return launch(session, command, wrapper=wrapper, services=plan.services, env=_without_tmp(session, command))


class SeparateUsers:
    """Runs each role as its own user in the image, whose entry point has set up a firewall by user."""

    name = "users"
    ends_everything = True

    def run(self, session: SandboxSession, command: Command) -> process.Completed:
        return _serving(session, command, "shared", self._run)

    def _run(self, session: SandboxSession, command: Command, plan: services.Plan) -> process.Completed:
        user = session.role.value
        for folder in (*session.writable, *(Path(service["folder"]) for service in plan.services)):
            # Between an install's steps, the runner adds folders that the next step must write.
            if folder.stat().st_uid != user or session.role is Role.INSTALLER:
                _chown_tree(folder, user)
        try:
            return launch(session, command, user=user, also_writable=[_SHARED_FOLDER], services=plan.services)
        finally:
            # What one role leaves here must not reach the next, or the next run.
            for entry in (entry for scratch in _SHARED_SCRATCH for entry in scratch.iterdir()):
                if entry.lstat().st_uid == user:
                    folders.remove(entry)


def _chown_tree(folder: Path, user: int) -> None:
    for _, subfolders, files, handle in os.fwalk(folder):
        for name in (*subfolders, *files):
            # Even a chown to the same owner counts as a change to a file that the copy has only borrowed.
            if os.lstat(name, dir_fd=handle).st_uid != user:
                os.chown(name, user, user, dir_fd=handle, follow_symlinks=False)
    os.chown(folder, user, user)


class Unconfined:
    """No isolation: only a clean environment, a temporary home, and cleanup of leftover processes."""

    name = "none"
    ends_everything = False

    def run(self, session: SandboxSession, command: Command) -> process.Completed:
        return _serving(session, command, "shared", self._run)

    def _run(self, session: SandboxSession, command: Command, plan: services.Plan) -> process.Completed:
        return launch(session, command, services=plan.services)
