"""The remote host: how `ssh` is started, what its failures mean, and how commits are pushed to its mirror."""

import re
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from touchstone.config.files import expand_home
from touchstone.config.schema import SshSettings
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.core.run_state import Admission
from touchstone.state.folder import StateFolder
from touchstone.system import mirror_repair, process
from touchstone.system.git import TIMEOUT_SECONDS, complaint
from touchstone.system.mirror import Mirror

# On the command line, these win over the user's own SSH configuration.
_OPTIONS = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "NoHostAuthenticationForLocalhost=no",
    "UpdateHostKeys=no",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
    "Tunnel=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "ControlPath=none",
    "ServerAliveInterval=15",
    "ServerAliveCountMax=4",
)
SSH_FAILED = 255
"""The exit code of `ssh` itself, as opposed to that of the command on the host."""
INIT_MIRROR = "git init -q --bare --template= --shared=0644"
_DENIED = re.compile(r"Permission denied \(|Too many authentication failures")
# With one date, the same files always make the same commit.
_FIXED_DATE = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Host:
    """Files that the settings name are relative to `folder`."""

    settings: SshSettings
    folder: Path

    @property
    def name(self) -> str:
        return self.settings.host

    @property
    def mirror(self) -> Path:
        """The folder of the mirror on the host."""
        return StateFolder(Path(self.settings.state_dir)).mirror

    @property
    def environment(self) -> dict[str, str]:
        """The environment for `ssh`. It is minimal, so that no `SendEnv` setting can pass on a credential."""
        return process.inherited("PATH", "HOME", "SSH_AUTH_SOCK")

    def argv(self, *command: str) -> list[str]:
        settings = self.settings
        options = [*_OPTIONS, f"ConnectTimeout={settings.connect_timeout}"]
        if settings.identity_file:
            options += [f"IdentityFile={self._file(settings.identity_file)}", "IdentitiesOnly=yes"]
        if settings.known_hosts_file:
            options += [f"UserKnownHostsFile={self._file(settings.known_hosts_file)}", "GlobalKnownHostsFile=/dev/null"]
        exports = "".join(f"export {name}={shlex.quote(value)}; " for name, value in settings.env.items())
        return [
            "ssh",
            "-T",
            *(f"-o{each}" for each in options),
            "--",
            self.name,
            f"{exports}exec {shlex.join(command)}",
        ]

    def failure(self, stderr: str) -> TouchstoneError:
        """Why a connection ended without an answer."""
        said = " ".join(stderr.split())[-400:] or "ssh said nothing"
        file = self.settings.known_hosts_file or "~/.ssh/known_hosts"
        if "IDENTIFICATION HAS CHANGED" in stderr:
            fix = f"ask its administrator why, and only then replace its line in {file}"
            return TouchstoneError("ssh-host-key", f"the host key of {self.name} has changed; {fix}")
        if "Host key verification failed" in stderr:
            fix = f"get it with `ssh-keyscan`, compare its fingerprint with the host's own, and add it to {file}"
            return TouchstoneError("ssh-host-key", f"the host key of {self.name} is unknown; {fix}")
        if _DENIED.search(stderr):
            if self.settings.identity_file and not (key := self._path(self.settings.identity_file)).is_file():
                cause = f"{self.name} refused the login, as there is no key file {key}"
                return TouchstoneError("ssh-denied", f"{cause}; correct execution.ssh.identity_file")
            fix = "set execution.ssh.identity_file to a key that it accepts, or load one into your SSH agent"
            return TouchstoneError("ssh-denied", f"{self.name} refused the login ({said}); {fix}")
        return Transient("ssh-unavailable", f"the connection to {self.name} failed or was dropped ({said})")

    def _path(self, path: str) -> Path:
        return self.folder / expand_home(path)

    def _file(self, path: str) -> str:
        """Quote a path for an option of `ssh`, which splits values at spaces and expands %."""
        escaped = re.sub(r'["\\]', r"\\\g<0>", str(self._path(path))).replace("%", "%%")
        return f'"{escaped}"'


def push_inputs(host: Host, mirror: Mirror, admission: Admission) -> str | None:
    """Push the commits and tags that a run needs to the host. Returns the commit of an external harness, if any."""
    commits = {"base": admission.base} | {f"rival-{n}": pull.head for n, pull in enumerate(admission.competing)}
    if admission.revision:
        commits["revision"] = mirror.commit(admission.revision.tree, admission.base, "Revision\n", _FIXED_DATE)
    if admission.harness and admission.harness.folder:
        commits["harness"] = mirror.commit(
            _tree_of(Path(admission.harness.folder), mirror), None, "Rules\n", _FIXED_DATE
        )
    refspecs = [f"+{commit}:refs/touchstone/sent/{name}" for name, commit in commits.items()]
    done = push_to(host, mirror, host.mirror, refspecs)
    # Some versions of git give the second complaint when the other mirror is empty.
    if b"hash algorithm" in done.stderr or b"unexpected capabilities" in done.stderr:
        _change_object_format(host, mirror_repair.object_format_of(mirror.folder))
        done = push_to(host, mirror, host.mirror, refspecs)
    if b"[remote rejected]" in done.stderr or b"protocol error" in done.stderr:
        fix = "check its disk, and that its login scripts print nothing"
        raise TouchstoneError("ssh-push-failed", f"{host.name} did not take the repository ({complaint(done)}); {fix}")
    if not done.ok:
        raise host.failure(done.stderr.decode(errors="replace"))
    return commits.get("harness")


def push_to(host: Host, mirror: Mirror, theirs: Path, refspecs: Sequence[str]) -> process.Completed:
    """Push to the mirror at `theirs` on the host, whose tags become those of ours."""
    git = replace(mirror.git.with_variables(**host.environment), settings={"protocol.ext.allow": "always"})
    return git.attempt(
        "push", "--quiet", "--prune", "--", _address(host, theirs), *refspecs, "+refs/tags/*:refs/tags/*"
    )


def _change_object_format(host: Host, object_format: str) -> None:
    """Make the host's mirror again with our hash algorithm. The worker made it before it knew the repository."""
    script = f'cd "$1" && rm -rf ./* && {INIT_MIRROR} --object-format="$2" && chmod 700 .'
    argv = host.argv("sh", "-c", script, "sh", str(host.mirror), object_format)
    done = process.run(argv, env=host.environment, timeout=TIMEOUT_SECONDS)
    if not done.ok:
        raise host.failure(done.stderr.decode(errors="replace"))


def _address(host: Host, theirs: Path) -> str:
    """Git's `ext` transport starts exactly this command, with no shell on our side."""
    settings = ("-c", "receive.shallowUpdate=true", "-c", "core.hooksPath=/dev/null", "-c", "gc.autoDetach=false")
    argv = host.argv("git", *settings, "receive-pack", str(theirs))
    return "ext::" + " ".join(word.replace("%", "%%").replace(" ", "% ") for word in argv)


def _tree_of(folder: Path, mirror: Mirror) -> str:
    with tempfile.TemporaryDirectory(dir=mirror.folder, prefix="tmp_index") as scratch:
        git = replace(mirror.git, folder=folder)
        git = git.with_variables(GIT_WORK_TREE=folder, GIT_INDEX_FILE=Path(scratch, "index"))
        git.raw("add", "--all", "--force")
        return git.text("write-tree")
