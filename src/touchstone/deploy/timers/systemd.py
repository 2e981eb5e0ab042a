"""A service and its timer, for the user's systemd."""

import os
from pathlib import Path

from touchstone.deploy.timers.manager import MARK, STOP_SECONDS, Activity, WakeCommand, call
from touchstone.system import templates

_SYSTEMCTL = ("systemctl", "--user")


class Systemd:
    kind = "systemd"
    advice = "A user's timers stop at logout. To keep them going, run `loginctl enable-linger` once."

    def folder(self) -> Path:
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd/user").absolute()

    def file_names(self, name: str) -> list[str]:
        return [f"{name}.service", f"{name}.timer"]

    def render(self, wake: WakeCommand) -> list[str]:
        service = templates.render(
            "systemd.service.j2",
            mark=MARK,
            name=wake.name,
            command=" ".join(map(self.argument, wake.argv)),
            environment=[_quoted(f"{name}={value}") for name, value in wake.environment.items()],
            stop_seconds=STOP_SECONDS,
        )
        minutes = ",".join(f"{minute:02}" for minute in wake.minutes)
        return [service, templates.render("systemd.timer.j2", mark=MARK, name=wake.name, minutes=minutes)]

    def argument(self, word: str) -> str:
        # systemd expands $ in a command, and not in Environment=.
        return _quoted(word).replace("$", "$$")

    def logs(self, name: str) -> str:
        return f"journalctl --user-unit {name}.service"

    def leftover_files(self, name: str) -> list[Path]:
        data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
        return [data / f"systemd/timers/stamp-{name}.timer"]

    def activity(self, name: str) -> Activity:
        service, timer = map(_properties, self.file_names(name))
        exited = service.get("ExecMainCode", "0") != "0"
        return Activity(
            active=timer.get("ActiveState") == "active",
            running=service.get("ActiveState") in ("activating", "deactivating"),
            last_exit=int(service["ExecMainStatus"]) if exited else None,
        )

    def activate(self, name: str, *, changed: bool) -> None:
        # Neither stops a running wake, and repeating them completes an interrupted install.
        call(*_SYSTEMCTL, "daemon-reload")
        call(*_SYSTEMCTL, "enable", "--now", f"{name}.timer")

    def deactivate(self, name: str) -> None:
        if (self.folder() / f"{name}.timer").exists():
            call(*_SYSTEMCTL, "disable", "--now", f"{name}.timer")
        if (self.folder() / f"{name}.service").exists():
            call(*_SYSTEMCTL, "stop", f"{name}.service")

    def forget(self, name: str) -> None:
        call(*_SYSTEMCTL, "daemon-reload")
        call(*_SYSTEMCTL, "reset-failed", f"{name}.service", check=False)


def _properties(unit: str) -> dict[str, str]:
    shown = call(*_SYSTEMCTL, "show", "--property=ActiveState,ExecMainCode,ExecMainStatus", unit)
    return dict(line.partition("=")[::2] for line in shown.output.splitlines())


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
