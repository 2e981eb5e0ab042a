"""Git, this machine's isolation, and the SSH host if agents and gates run on one."""

import re
from collections.abc import Iterator
from functools import partial

from touchstone.core.errors import Postponed
from touchstone.doctor.results import Result, attempt, failed, passed, warned
from touchstone.doctor.subject import Subject
from touchstone.executors.ssh.executor import SshExecutor
from touchstone.ports.coordination import NoCalls
from touchstone.system.git import Git

# Before this, git cannot be told to ignore the user's own configuration.
_OLDEST_GIT = (2, 32)
_CONTAINER = "run in the container that `touchstone sync --compose` describes"
_PREVENTED = "a command could not read the runner's files or environment, write outside its copy, or use the network"
_LEFT_OPEN = {
    "users": "a command can write to /tmp, which is emptied after it",
    "landlock+namespaces": "a command runs as you, sees which files exist, and has no memory or CPU limit",
    "landlock": "without user namespaces, a command sees every process's command line and has no memory or CPU limit",
    "seatbelt": "a process that a command detaches is not ended, and can reach loopback services that start later",
}


def check_git(subject: Subject) -> Iterator[Result]:
    version = Git(subject.scratch).text("--version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        yield failed("git", f"{version} is too old", "install git {}.{} or newer".format(*_OLDEST_GIT))
    else:
        yield passed("git", version)


def check_isolation(subject: Subject) -> Iterator[Result]:
    if subject.sandbox_is_busy:
        yield passed("isolation", "a run is using the sandbox now, having probed it as it started")
        return
    try:
        confinement = subject.sandbox.confinement
    except Postponed as error:
        accept = 'accept the risk with sandbox.mode = "none" in touchstone.toml'
        yield failed("isolation", str(error).partition(". Run in")[0], f"{_CONTAINER}, or {accept}")
        return
    if confinement.name == "none":
        repair = 'remove sandbox.mode = "none"' if subject.settings.sandbox.mode == "none" else _CONTAINER
        yield warned("isolation", "none: agents and gates can read and change all that you can", repair)
        return
    summary = f"{confinement.name}: {_PREVENTED}. Left open: {_LEFT_OPEN[confinement.name]}"
    if confinement.ends_everything:
        yield passed("isolation", summary)
    else:
        yield warned("isolation", summary, f"to close that, {_CONTAINER}")


def check_ssh(subject: Subject) -> Iterator[Result]:
    ssh, repository = subject.settings.execution.remote, subject.repository
    if ssh is None:
        return
    if subject.offline:
        yield warned("ssh", f"{ssh.host} was not tried", "run doctor without --offline")
        return
    loops = {loop.engine: name for name, loop in subject.settings.loop.items()}
    for index, (engine, name) in enumerate(loops.items()):
        loop = repository.loop(name)
        executor = SshExecutor(loop, ssh, subject.mirror, NoCalls(loop.engine))
        if index == 0:
            yield _ssh_isolation(executor)
        yield from attempt(f"ssh.engine.{engine}", partial(_ssh_engine, executor, engine))


def _ssh_isolation(executor: SshExecutor) -> Result:
    reached = f"{executor.settings.host} is verified, and has this version of Touchstone"
    if executor.is_independent():
        return passed("ssh", f"{reached} and a sandbox that passed its probe")
    repair = "run `touchstone doctor` there to see what its sandbox leaves open"
    return warned("ssh", f"{reached}, but an agent could outlive its sandbox, so auto-merge is refused", repair)


def _ssh_engine(executor: SshExecutor, name: str) -> Result:
    executor.check_engine()
    return passed(f"ssh.engine.{name}", f"{executor.loop.engine.name} is ready on {executor.settings.host}")
