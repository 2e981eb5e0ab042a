"""The one place that starts git: with our own configuration, no hooks, and no secret in an argument."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from touchstone.core import limits
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.system import process
from touchstone.system.resources import resource

TIMEOUT_SECONDS = 1800
MAX_OUTPUT = 512 * limits.MIB
_DISK_FULL = re.compile(rb"^(?!remote:).*(No space left on device|Out of diskspace)", re.MULTILINE)
_NEVER_RUN_REPOSITORY_CODE = {"core.hooksPath": os.devnull, "core.fsmonitor": "false"}


@dataclass(frozen=True)
class Remote:
    """Where a repository is fetched from and pushed to. `authorization` is an HTTP header's value."""

    url: str
    authorization: str | None = field(default=None, repr=False)
    credential_name: str = "the token"


@dataclass(frozen=True)
class Git:
    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: float = TIMEOUT_SECONDS

    def with_variables(self, **variables: str | Path) -> "Git":
        return replace(self, variables={**self.variables, **{k: str(v) for k, v in variables.items()}})

    def signed_in(self, remote: Remote) -> "Git":
        if remote.authorization is None:
            return self
        header = {f"http.{remote.url}.extraheader": f"Authorization: {remote.authorization}"}
        return replace(self, settings={**self.settings, **header})

    def attempt(self, *args: str, stdin: bytes = b"", max_output: int = MAX_OUTPUT) -> process.Completed:
        try:
            done = process.run(
                ["git", "-C", str(self.folder), *args],
                env=self.environment(),
                stdin=stdin,
                timeout=self.timeout,
                max_output=max_output,
            )
        except FileNotFoundError:
            raise TouchstoneError("git-missing", "git is not on PATH; install it") from None
        if not done.ok and _DISK_FULL.search(done.stderr):
            raise Transient("disk-full", f"the disk that holds {self.folder} is full; make room on it")
        return done

    def raw(self, *args: str, stdin: bytes = b"") -> bytes:
        done = self.attempt(*args, stdin=stdin)
        if not done.ok:
            raise TouchstoneError("git-failed", f"git {args[0]} failed in {self.folder}: {complaint(done)}")
        if done.truncated:
            raise TouchstoneError("git-failed", f"git {args[0]} gave more than {MAX_OUTPUT // limits.MIB} MiB")
        return done.stdout

    def text(self, *args: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.raw(*args, stdin=stdin)).rstrip("\n")

    def paths(self, *args: str) -> list[str]:
        """The fields that a command prints under `-z`."""
        return os.fsdecode(self.raw(*args)).split("\0")[:-1]

    def optional(self, *args: str) -> str | None:
        """The output of a question that git answers by failing."""
        done = self.attempt(*args)
        return os.fsdecode(done.stdout).rstrip("\n") if done.ok else None

    def environment(self) -> dict[str, str]:
        settings = {**_NEVER_RUN_REPOSITORY_CODE, **self.settings}
        environment = {
            **process.inherited("PATH", "TMPDIR", *process.NETWORK_VARIABLES),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "GIT_CONFIG_GLOBAL": str(resource("gitconfig")),
            "GIT_CONFIG_COUNT": str(len(settings)),
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_OPTIONAL_LOCKS": "0",
            "LC_ALL": "C",
            **self.variables,
        }
        for index, (key, value) in enumerate(settings.items()):
            environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return environment


def complaint(done: process.Completed) -> str:
    return "it timed out" if done.timed_out else " ".join(done.stderr.decode(errors="replace").split())[-600:]


def path_of(url: str) -> str:
    """Of a remote on this machine."""
    return unquote(url.removeprefix("file://")) if url.startswith("file://") else url


def origin_url(checkout: Path) -> str | None:
    return Git(checkout).optional("config", "--get", "remote.origin.url")


def work_tree_root(folder: Path) -> Path | None:
    root = Git(folder).optional("rev-parse", "--show-toplevel")
    return Path(root) if root else None
