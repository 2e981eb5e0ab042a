"""A launch agent, for macOS."""

import html
import os
import plistlib
import re
import shlex
import time
from pathlib import Path

from touchstone.deploy.timers.manager import MARK, STOP_SECONDS, Activity, WakeCommand, call

_POLL_SECONDS = 0.5


class Launchd:
    kind = "launchd"
    advice = "A launch agent runs only while you are logged in."

    def folder(self) -> Path:
        return Path.home() / "Library/LaunchAgents"

    def file_names(self, name: str) -> list[str]:
        return [f"{name}.plist"]

    def render(self, wake: WakeCommand) -> list[str]:
        log = str(_log_file(wake.name))
        agent = {
            "Label": wake.name,
            "ProgramArguments": [*wake.argv, "--rotate-log", log],
            "EnvironmentVariables": wake.environment,
            # Unlike StartInterval, this makes up for a wake that was missed in sleep.
            "StartCalendarInterval": [{"Minute": minute} for minute in wake.minutes],
            "ExitTimeOut": STOP_SECONDS,
            "StandardOutPath": log,
            "StandardErrorPath": log,
        }
        declaration, _, rest = plistlib.dumps(agent).decode().partition("\n")
        return [f"{declaration}\n<!-- {MARK} -->\n{rest}"]

    def argument(self, word: str) -> str:
        return f"<string>{html.escape(word, quote=False)}</string>"

    def logs(self, name: str) -> str:
        return shlex.join(["tail", str(_log_file(name))])

    def leftover_files(self, name: str) -> list[Path]:
        return [_log_file(name), Path(f"{_log_file(name)}.1")]

    def activity(self, name: str) -> Activity:
        shown = call("launchctl", "print", _target(name), check=False)
        code = re.search(r"last exit code = (\d+)", shown.output)
        return Activity(shown.ok, "state = running" in shown.output, int(code[1]) if code else None)

    def activate(self, name: str, *, changed: bool) -> None:
        _log_file(name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if changed:
            self.deactivate(name)
        elif self.activity(name).active:
            return
        call("launchctl", "enable", _target(name))
        call("launchctl", "bootstrap", f"gui/{os.getuid()}", str(self.folder() / f"{name}.plist"))

    def deactivate(self, name: str) -> None:
        found = self.activity(name)
        if not found.active:
            return
        # bootout may return, even with an error, while the wake is still cleaning up.
        call("launchctl", "bootout", _target(name), check=not found.running)
        deadline = time.monotonic() + STOP_SECONDS
        while self.activity(name).active:
            if time.monotonic() > deadline:
                call("launchctl", "bootout", _target(name))
                return
            time.sleep(_POLL_SECONDS)

    def forget(self, name: str) -> None:
        """launchd keeps nothing of an agent that is booted out."""


def _log_file(name: str) -> Path:
    return Path.home() / f"Library/Logs/touchstone/{name}.log"


def _target(name: str) -> str:
    return f"gui/{os.getuid()}/{name}"
