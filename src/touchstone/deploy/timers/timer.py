"""One repository's timer: its files, and installing and removing them."""

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from touchstone.app.repository import open_repository
from touchstone.config.locate import find_config
from touchstone.core import hub
from touchstone.core.container import in_container
from touchstone.core.errors import ConfigError, Problem, TouchstoneError, UsageError
from touchstone.deploy import secret_files
from touchstone.deploy.generated import read_text
from touchstone.deploy.timers.launchd import Launchd
from touchstone.deploy.timers.manager import MARK, Manager, WakeCommand, timer_name, wake_command
from touchstone.deploy.timers.systemd import Systemd
from touchstone.state.repository import Repository
from touchstone.system import folders

MANAGERS: dict[str, Manager] = {"systemd": Systemd(), "launchd": Launchd()}
NATIVE = "launchd" if sys.platform == "darwin" else "systemd"


@dataclass(frozen=True)
class Timer:
    """A repository's timer. If `output` is set, its files go there and the service manager is never called."""

    repository: Repository
    wake: WakeCommand
    manager: Manager
    output: Path | None

    @property
    def files(self) -> list[Path]:
        return [(self.output or self.manager.folder()) / name for name in self.manager.file_names(self.wake.name)]

    @property
    def installed(self) -> bool:
        return all(map(_is_generated, self.files))

    @property
    def variables(self) -> list[str]:
        joined = [hub.TOKEN_VARIABLE] if hub.URL_VARIABLE in self.wake.environment else []
        return [*secret_files.needed_variables(self.repository.settings), *joined, *self.wake.withheld]

    def texts(self) -> dict[Path, str]:
        for value in (*self.wake.argv, *self.wake.environment.values()):
            if any(character < " " or "\ud800" <= character <= "\udfff" for character in value):
                message = f"{value!a} holds a control character or a byte that is not UTF-8; rename it"
                raise TouchstoneError("scheduler-path-unusable", message)
        return dict(zip(self.files, self.manager.render(self.wake), strict=True))

    def outdated(self) -> dict[Path, str]:
        return {file: text for file, text in self.texts().items() if read_text(file) != text}

    def install(self, *, dry_run: bool) -> list[Path]:
        """Writes the files and starts the timer. Returns the files that changed, or would change."""
        self._refuse_foreign_files()
        self._refuse_secrets_in_checkout()
        changes = self.outdated()
        if dry_run:
            return list(changes)
        if not self.output:
            self.manager.activity(self.wake.name)  # Fails before any write if the service manager is unreachable.
        self.wake.secrets.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        secret_files.create(self.wake.secrets, self.wake.name, self.variables)
        for file, text in changes.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            folders.write_privately(file, text.encode())
        if not self.output:
            self.manager.activate(self.wake.name, changed=bool(changes))
        return list(changes)

    def uninstall(self, *, dry_run: bool) -> list[Path]:
        """Stops the timer, and deletes and returns its files. The secrets and the state are kept."""
        self._refuse_foreign_files()
        present = list(filter(_is_generated, self.files))
        if dry_run or not present:
            return present
        if not self.output:
            self.manager.deactivate(self.wake.name)
        for file in present:
            file.unlink()
        if not self.output:
            self.manager.forget(self.wake.name)
        return present

    def secret_problems(self) -> list[Problem]:
        try:
            lacking = secret_files.lacking(self.wake.secrets, self.variables)
        except ConfigError as error:
            return error.problems
        place = str(self.wake.secrets)
        return [
            Problem("secret-blank", f'{name} has no value; put it after "{name}="', "warning", place)
            for name in lacking
        ]

    def _refuse_foreign_files(self) -> None:
        for file in self.files:
            if os.path.lexists(file) and not _is_generated(file):
                message = "Touchstone did not generate this and will not touch it; move it, or unmask the unit"
                raise TouchstoneError("foreign-file", message, path=str(file))

    def _refuse_secrets_in_checkout(self) -> None:
        checkout = self.repository.checkout
        if checkout and self.wake.secrets.resolve().is_relative_to(checkout):
            message = "the secrets would be inside the checkout; set XDG_CONFIG_HOME to a folder outside it"
            raise TouchstoneError("secrets-in-checkout", message, path=str(self.wake.secrets))


def open_timer(config: Path | None, kind: str, output: Path | None = None) -> Timer:
    if in_container():
        raise UsageError("bad-arguments", "a member's container wakes itself; timers are for a checkout on a host")
    repository = open_repository(config)
    wake = wake_command(repository, find_config(config))
    manager, output = MANAGERS[kind], output and output.expanduser().absolute()
    name = _name_in_use(manager, output or manager.folder(), wake.name, wake.config)
    return Timer(repository, replace(wake, name=name), manager, output)


def _name_in_use(manager: Manager, folder: Path, name: str, config: Path) -> str:
    """The name of the timer already installed for `config`, or else `name`.

    A changed slug gives a new `name`. Using that would leave the old timer running, with no command to stop it.
    """
    usual = folder / manager.file_names(name)[0]
    files = () if os.path.lexists(usual) else sorted(folder.glob(f"touchstone-*{usual.suffix}"))
    argument = manager.argument(str(config.parent.resolve() / config.name))
    return next((file.stem for file in files if _is_generated(file) and argument in (read_text(file) or "")), name)


def timer_summary(repository: Repository) -> dict[str, object] | None:
    """The timer's name and whether its files exist, without asking the service manager. None in a container."""
    if in_container():
        return None
    manager, config = MANAGERS[NATIVE], Path(repository.config.own.document.path)
    name = _name_in_use(manager, manager.folder(), timer_name(repository), config)
    installed = all(_is_generated(manager.folder() / file) for file in manager.file_names(name))
    return {"scheduler": NATIVE, "name": name, "installed": installed}


def _is_generated(file: Path) -> bool:
    if not os.access(file, os.R_OK) or file.is_symlink():
        return False
    return any(MARK in line for line in (read_text(file) or "").splitlines()[:2])
