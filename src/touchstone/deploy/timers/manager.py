"""What the commands need of a service manager."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from touchstone.core.errors import TouchstoneError
from touchstone.deploy.timers.job import STOP_SECONDS, Job
from touchstone.system import process

_SESSION = ("PATH", "HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")


@dataclass(frozen=True)
class Activity:
    """`last_exit` is None before the first wake."""

    active: bool = False
    running: bool = False
    last_exit: int | None = None


class Manager(Protocol):
    kind: str
    advice: str

    def folder(self) -> Path: ...

    def file_names(self, name: str) -> list[str]: ...

    def render(self, job: Job) -> list[str]:
        """The text of each of `file_names`."""

    def argument(self, word: str) -> str:
        """One of the job's arguments, as the first of its files spells it."""

    def logs(self, name: str) -> str:
        """The command that shows them."""

    def activity(self, name: str) -> Activity: ...

    def activate(self, name: str, *, changed: bool) -> None: ...

    def deactivate(self, name: str) -> None:
        """Stops the timer and any wake that is going on."""

    def forget(self, name: str) -> None:
        """Called once the files are gone."""


def call(*argv: str, check: bool = True) -> process.Completed:
    try:
        done = process.run(argv, env={**process.inherited(*_SESSION), "LC_ALL": "C"}, timeout=STOP_SECONDS + 30)
    except FileNotFoundError:
        message = f"{argv[0]} is not on PATH; write the files with --output DIR, or have cron call `touchstone run-due`"
        raise TouchstoneError("scheduler-unavailable", message) from None
    if check and not done.ok:
        cause = "it gave no answer in time" if done.timed_out else done.output or f"exit {done.code}"
        fix = f"run this again in a login session of user {os.getuid()}, not under su or sudo"
        fix += ". Where there is no such session, have cron call `touchstone run-due --secrets FILE`"
        raise TouchstoneError("scheduler-failed", f"`{' '.join(argv)}` failed: {cause}\nCorrect that, and {fix}")
    return done
