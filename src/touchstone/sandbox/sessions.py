"""Creates sandbox sessions, and starts their commands through the launcher process."""

import marshal
import os
import pwd
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from touchstone.core import limits
from touchstone.core.errors import TouchstoneError
from touchstone.ports.sandbox import NOT_STARTED, Command, Confinement, Role, SandboxSession, Supplies
from touchstone.sandbox import toolchains, without_tmp
from touchstone.sandbox.launcher import DISK_FULL, TMP
from touchstone.sandbox.launcher.request import DiskRules, LandlockRules, LaunchRequest, Service
from touchstone.system import folders, process
from touchstone.system.resources import PACKAGE

_NO_SUPPLIES = Supplies()
# A read-only copy belongs to the runner, and git refuses to work in another user's repository.
_GIT_CONFIG = "[safe]\ndirectory = *\n[user]\nname = Touchstone\nemail = touchstone@noreply.invalid\n"
_START = (
    f"import sys; sys.path.append({str(PACKAGE.parent)!r}); from touchstone.sandbox.launcher.main import main; main()"
)
_REPORT_BYTES = 64
_NOBODY = 65534
_ROLES = {
    Role.AGENT: "the engine",
    Role.INSTALLER: "an installer",
    Role.GATE: "a gate or an attachment",
    Role.ONLINE_GATE: "a gate",
}


@dataclass(frozen=True)
class ConfinedSandbox:
    confinement: Confinement
    work: Path
    max_disk_mib: int = limits.DISK_MIB

    @property
    def is_independent(self) -> bool:
        return self.confinement.ends_everything

    @contextmanager
    def session(
        self, repo: Path, role: Role, *, writable: bool = True, supplies: Supplies = _NO_SUPPLIES
    ) -> Iterator[SandboxSession]:
        with folders.scratch(self.work, "cell") as folder:
            session = SandboxSession(self.confinement, role, repo, folder, writable, supplies, self.max_disk_mib)
            for private in (session.home, session.tmp, session.out):
                private.mkdir(mode=0o700)
            (session.home / ".gitconfig").write_text(_GIT_CONFIG)
            without_tmp.prepare_home(session)
            yield session


def launch(
    session: SandboxSession,
    command: Command,
    *,
    user: int | None = None,
    landlock: LandlockRules | None = None,
    wrapper: Sequence[str] = (),
    also_writable: Sequence[Path] = (),
    services: Sequence[Service] = (),
    env: Mapping[str, str] | None = None,
) -> process.Completed:
    """Runs the command. `env` has the variables that its confinement calls for."""
    has_own_user = user is not None or bool(landlock and landlock["view"])
    # PostgreSQL refuses to run as root.
    as_nobody = sys.platform == "linux" and os.geteuid() == 0 and bool(services) and not has_own_user
    for service in services if as_nobody else ():
        os.chown(service["folder"], _NOBODY, _NOBODY)
    request = LaunchRequest(
        argv=list(command.argv),
        wrapper=list(wrapper),
        setup=list(command.setup or ()),
        services=list(services),
        service_user=_NOBODY if as_nobody else None,
        cwd=str(session.repo / command.cwd),
        env={**toolchains.variables(), **_user_names(user), **session.environment(command), **(env or {})},
        user=user,
        landlock=landlock,
        not_started_code=NOT_STARTED,
        disk=DiskRules(
            folders=[str(folder) for folder in (*session.writable, *also_writable) if folder.is_dir()],
            other_names=[TMP] if landlock and landlock["view"] else [],
            max_bytes=session.max_disk_mib * limits.MIB,
        ),
    )
    with _modes_restored(session):
        done, report = _run_launcher(request, command)
    if report:
        # Free the space now, as the runner may need it to record this error.
        for folder in session.writable:
            _empty(folder)
        raise _disk_error(session, command, is_full=report.startswith(DISK_FULL))
    return done


def _user_names(user: int | None) -> dict[str, str]:
    try:
        name = pwd.getpwuid(os.getuid() if user is None else user).pw_name
    except KeyError:
        name = "touchstone"
    return {"USER": name, "LOGNAME": name}


def _run_launcher(request: LaunchRequest, command: Command) -> tuple[process.Completed, bytes]:
    (runner_alive, held_by_runner), (reports, report) = os.pipe(), os.pipe()
    try:
        with tempfile.TemporaryFile() as file:
            marshal.dump({**request}, file)
            file.seek(0)
            handles = (file.fileno(), runner_alive, report)
            done = process.run(
                [sys.executable, "-I", "-S", "-X", "utf8", "-c", _START, *map(str, handles)],
                env={},
                cwd=Path("/"),
                stdin=command.stdin,
                timeout=command.timeout,
                pass_fds=handles,
            )
        os.set_blocking(reports, False)
        try:
            return done, os.read(reports, _REPORT_BYTES)
        except BlockingIOError:
            return done, b""
    finally:
        for handle in (runner_alive, held_by_runner, reports, report):
            os.close(handle)


@contextmanager
def _modes_restored(session: SandboxSession) -> Iterator[None]:
    """Restores the modes of the session's parent folders, which a command in namespaces can change."""
    parents = {
        parent for folder in session.writable for parent in folder.parents if parent.is_relative_to(session.scratch)
    }
    modes = {parent: parent.stat().st_mode for parent in sorted(parents)}
    try:
        yield
    finally:
        for parent, mode in modes.items():
            with suppress(FileNotFoundError):
                if parent.stat().st_mode != mode:
                    parent.chmod(mode)


def _empty(folder: Path) -> None:
    if folder.is_dir() and not folder.is_symlink():
        folder.chmod(0o700)
        for entry in folder.iterdir():
            folders.remove(entry)


def _disk_error(session: SandboxSession, command: Command, *, is_full: bool) -> TouchstoneError:
    name, limit = f"{Path(command.argv[0]).name} ({_ROLES[session.role]})", f"{session.max_disk_mib:,} MiB"
    if is_full:
        cause = f"{name} was ended because the disk that it writes to was nearly full"
        fix = f"make it write less, or give {session.scratch.parent} more space"
        return TouchstoneError("disk-limit", f"{cause}, although sandbox.max_disk_mib allows {limit}; {fix}")
    fix = "make it write less, or raise sandbox.max_disk_mib in the repository's touchstone.toml"
    return TouchstoneError("disk-limit", f"{name} was ended because it added more than {limit} to the disk; {fix}")
