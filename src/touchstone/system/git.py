"""Starts git with our own configuration, no hooks and no secret in an argument, and explains its failures."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from touchstone.core import limits
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.system import process
from touchstone.system.process import Completed
from touchstone.system.resources import resource

TIMEOUT_SECONDS = 1800
MAX_OUTPUT = 512 * limits.MIB
_DISK_FULL = re.compile(rb"^(?!remote:).*(No space left on device|Out of diskspace)", re.MULTILINE)
_NEVER_RUN_REPOSITORY_CODE = {"core.hooksPath": os.devnull, "core.fsmonitor": "false"}
_SLUG_LINE = re.compile(r"""^[-+].*?\bslug["']?\s*=\s*["']([^"'\n]+)["']""", re.MULTILINE)
_RATE_LIMIT_SECONDS = 60
_REJECTED = re.compile(r"^ ! \[remote rejected\]|returned error: 413|HTTP 413|does not support --atomic", re.MULTILINE)
_SERVER_FAILED = re.compile(
    r"^ ! \[remote rejected\].*\((?:Internal Server Error|.*timed? ?out)\)|^remote: (?:error|fatal):.*No space left",
    re.MULTILINE,
)
_RATE_LIMITED = re.compile(r"(?:returned error:|HTTP) 429|^remote:.*rate limit", re.MULTILINE | re.IGNORECASE)
_DENIED = re.compile(
    r"Authentication failed|could not read (?:Username|Password)|(?:returned error:|HTTP) (?:40[134]|451)"
    r"|[Rr]epository (?:'.*' )?not found|does not appear to be a git repository|Permission denied \(|access denied"
)
_UNTRUSTED = re.compile(
    r"certificate (?:verification failed|problem|subject name|verify)|no alternative certificate"
    r"|error setting certificate|Problem with the SSL CA cert|Host key verification failed"
)
_LOCAL = re.compile(
    r"^(?:error|fatal): (?:.*(?:cannot lock ref|cannot update (?:the )?ref|insufficient permission for adding"
    r"|Read-only file system|Disk quota exceeded|Too many open files|Out of memory|: Permission denied$)"
    r"|(?:Unable to create|cannot fork|cannot run|cannot change to|not a git repository|unable to find remote helper"
    r"|bad object|src refspec|invalid refspec))",
    re.MULTILINE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Remote:
    """Where a repository is fetched from and pushed to. `authorization` is an HTTP header's value."""

    url: str
    authorization: str | None = field(default=None, repr=False)
    credential_name: str = "the token"
    may_push: bool = True
    site: str | None = None
    """The forge's web address. Unset, it is `url` without its last two parts, which is wrong in a subgroup."""
    ci_file: Callable[[], str] | None = field(default=None, repr=False, compare=False)
    """Asks the forge which file defines CI, where that is a setting there. It gives "" for the usual one."""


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

    def attempt(self, *args: str, stdin: bytes = b"", max_output: int = MAX_OUTPUT) -> Completed:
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
        """The command's output, or None if it fails."""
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


def complaint(done: Completed) -> str:
    return "it timed out" if done.timed_out else " ".join(done.stderr.decode(errors="replace").split())[-600:]


def origin_url(checkout: Path) -> str | None:
    return Git(checkout).optional("config", "--get", "remote.origin.url")


def work_tree_root(folder: Path) -> Path | None:
    root = Git(folder).optional("rev-parse", "--show-toplevel")
    return Path(root) if root else None


def first_commit(checkout: Path) -> str | None:
    """The root commit, which stays the same when a repository is renamed or cloned. None if there is no commit."""
    return Git(checkout).optional("rev-list", "--max-parents=0", "--first-parent", "HEAD", "--")


def committed_slugs(checkout: Path) -> set[str]:
    """Every `slug` that the checkout's configuration has had in its history, in lower case."""
    options = ("--format=", "--patch", "--unified=0", "--no-textconv", "--no-ext-diff", "--no-show-signature")
    changes = Git(checkout).optional("log", *options, "--", "touchstone.toml", ".touchstone/*.toml")
    return set(_SLUG_LINE.findall((changes or "").lower()))


def remote_error(done: Completed, remote: Remote) -> TouchstoneError:
    """The error for a failed fetch or push, by its cause: the token, the server, the network or this machine."""
    said, cause, url = done.stderr.decode(errors="replace"), complaint(done), remote.url
    if done.timed_out or _SERVER_FAILED.search(said) or "corruption on the remote side" in said:
        return Transient("forge-unavailable", f"{url} failed to serve git: {cause}")
    # A hook may say anything, so a rejection is looked for first.
    if _REJECTED.search(said):
        return TouchstoneError("push-rejected", f"{url} rejected the push: {cause}")
    if _RATE_LIMITED.search(said):
        message = f"{url} is rate-limiting git ({cause})"
        return Transient("forge-rate-limited", message, retry_after=_RATE_LIMIT_SECONDS)
    if _DENIED.search(said):
        fix = f"check that {remote.credential_name} is current and may read and write the repository, and forge.slug"
        return TouchstoneError("forge-denied", f"git was refused by {url}; {fix} ({cause})")
    if _UNTRUSTED.search(said):
        fix = "renew it, or name its authority's file in GIT_SSL_CAINFO and SSL_CERT_FILE"
        return TouchstoneError("forge-untrusted", f"git does not trust the certificate of {url}; {fix} ({cause})")
    if _LOCAL.search(said):
        return TouchstoneError("git-failed", f"git failed on this machine, not at {url}: {cause}")
    return Transient("forge-unavailable", f"git could not reach {url}: {cause}")
