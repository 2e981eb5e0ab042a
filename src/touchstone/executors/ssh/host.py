"""How `ssh` is started, and what its failures mean."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from touchstone.config.files import expand_home
from touchstone.config.schema import SshSettings
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.system import process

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
_DENIED = re.compile(r"Permission denied \(|Too many authentication failures")


@dataclass(frozen=True)
class Host:
    """Files that the settings name are relative to `folder`."""

    settings: SshSettings
    folder: Path

    @property
    def name(self) -> str:
        return self.settings.host

    @property
    def environment(self) -> dict[str, str]:
        """So little that no `SendEnv` finds a credential."""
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

    def trouble(self, stderr: str) -> TouchstoneError:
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
        """An option's value is split at spaces, and has % expanded."""
        escaped = re.sub(r'["\\]', r"\\\g<0>", str(self._path(path))).replace("%", "%%")
        return f'"{escaped}"'
