"""Git, and the isolation that this machine offers."""

import re
from collections.abc import Iterator

from touchstone.core.errors import Postponed
from touchstone.doctor.results import Result, failed, passed, warned
from touchstone.doctor.subject import Subject
from touchstone.system.git import Git

# Before this, git cannot be told to ignore the user's own configuration.
_OLDEST_GIT = (2, 32)
_CONTAINER = "run in the container that `touchstone sync --compose` describes"
_HELD = "a command could not read the runner's files or environment, write outside its copy, or use the network"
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
    if subject.sandbox_is_taken:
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
    summary = f"{confinement.name}: {_HELD}. Left open: {_LEFT_OPEN[confinement.name]}"
    if confinement.ends_everything:
        yield passed("isolation", summary)
    else:
        yield warned("isolation", summary, f"to close that, {_CONTAINER}")
