"""What the sources share."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from touchstone.toolchains.cache import Toolchain
from touchstone.toolchains.need import Need


class DownloadFailed(Exception):
    """The source could not be reached, or sent something wrong."""


class Unsolvable(Exception):
    """This version cannot be installed on this machine. Another may."""


@dataclass(frozen=True)
class Job:
    """`scratch` is on the cache's file system, and is removed afterwards. `lock` is the cache's open lock."""

    need: Need
    hosts: Sequence[Toolchain]
    scratch: Path
    lock: int

    def run(self, argv: Sequence[str], env: Mapping[str, str], stdin: str = "") -> str:
        # The program holds the lock too, so that no other install starts beside it if this process is killed.
        done = subprocess.run(
            argv,
            env={**os.environ, **env},
            cwd=self.scratch,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            pass_fds=[self.lock],
        )
        if done.returncode:
            raise DownloadFailed(done.stderr.strip() or done.stdout.strip())
        return done.stdout


class Source(Protocol):
    """A module of this package."""

    def published(self, job: Job) -> list[str]: ...

    def install(self, job: Job, version: str, folder: Path) -> Path:
        """Gives the tool's first program."""
