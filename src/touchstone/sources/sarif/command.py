"""Runs a loop's SARIF command, or a common linter by its name, as a gate is run."""

import os
import posixpath
import shlex
import shutil
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from touchstone.config.schema import SourceSettings
from touchstone.core import limits, sanitize
from touchstone.core.errors import TouchstoneError
from touchstone.ports.sandbox import NOT_STARTED, Command, SandboxSession
from touchstone.ports.source import Scan, ScanFailed
from touchstone.sources.sarif.report import read_report
from touchstone.system.process import Completed
from touchstone.system.programs import own_program
from touchstone.system.resources import resource

_FORMATTER = "eslint-sarif.cjs"
_LINTERS = {
    # Without E902, a path that does not exist is only a warning.
    "ruff": [
        "ruff",
        "check",
        "--output-format=sarif",
        "--no-fix",
        "--no-fix-only",
        "--no-cache",
        "--extend-select=E902",
    ],
    "eslint": ["eslint", "--format"],
    "semgrep": ["semgrep", "scan", "--sarif", "--metrics=off", "--disable-version-check"],
    "ast-grep": ["ast-grep", "scan", "--format=sarif"],
}
_UNLESS_GIVEN = {"eslint": ["."], "semgrep": ["--config=.semgrep.yml"]}
_INSTALLED_WITH_US = ("ruff", "ast-grep")


@dataclass(frozen=True)
class SarifCommand:
    settings: SourceSettings
    env: dict[str, str]
    """The variables that every gate gets."""

    @property
    def folder(self) -> str:
        return posixpath.normpath(self.settings.cwd)

    @property
    def named_paths(self) -> set[str]:
        words = [*(self.settings.command or ()), *self.settings.args, self.settings.report or ""]
        parts = (part for word in words for part in (word, *word.replace("=", " ").split()))
        return {posixpath.normpath(posixpath.join(self.folder, part.strip("'\";"))) for part in parts}

    def scan(self, session: SandboxSession, tracked: Container[str]) -> Scan:
        settings, file = self.settings, session.out / "report.sarif"
        argv, readable = self._argv(session)
        # The report goes to a file, as a large one would exceed the limit on a command's output.
        script = (
            'rm -f -- "$TOUCHSTONE_REPORT"; "$@"; code=$?; cat -- "$TOUCHSTONE_REPORT" > "$0"; exit $code'
            if settings.report
            else 'exec "$@" > "$0"'
        )
        env = self.env | settings.env | ({"TOUCHSTONE_REPORT": settings.report} if settings.report else {})
        wrapped = ["/bin/sh", "-c", script, str(file), *argv]
        done = session.run(Command(wrapped, settings.timeout_seconds, self.folder, env, readable=readable))
        try:
            scan = read_report(self._report(session, file, done), str(session.repo.resolve()), self.folder, tracked)
            if done.code and not (scan.results or scan.elsewhere):
                raise ScanFailed(f"it ended with exit {done.code}, and reported nothing")
            lost = None if scan.results else next(iter(scan.elsewhere), None)
            if lost and not os.path.lexists(session.repo / lost.path):
                raise ScanFailed(f"it reports on {lost.path}, which is not in the repository: {lost.message}")
        except ScanFailed as failure:
            shown = shlex.join([*(settings.command or [settings.kind]), *settings.args])
            said = sanitize.printable(done.output).strip().splitlines()[-15:]
            raise ScanFailed("\n".join([f"`{shown}` gave no results: {failure}", *said])) from None
        return scan

    def _argv(self, session: SandboxSession) -> tuple[list[str], list[Path]]:
        """The repository's own copy of a linter comes first, as its version decides what is reported."""
        settings, kind = self.settings, self.settings.kind
        if settings.command:
            return [*settings.command, *settings.args], []
        argv, readable = [*_LINTERS[kind]], []
        if kind == "eslint":
            argv.append(str(shutil.copyfile(resource(f"formatters/{_FORMATTER}"), session.home / _FORMATTER)))
        if kind in _INSTALLED_WITH_US and (ours := own_program(kind)):
            argv[:1] = ["/bin/sh", "-c", 'exec "$(command -v "${0##*/}" || echo "$0")" "$@"', str(ours)]
            readable = [ours]
        return [*argv, *(settings.args or _UNLESS_GIVEN.get(kind, []))], readable

    def _report(self, session: SandboxSession, file: Path, done: Completed) -> bytes:
        if done.timed_out:
            raise ScanFailed(f"it did not end within {self.settings.timeout_seconds} seconds; raise timeout_seconds")
        if done.code == NOT_STARTED:
            raise ScanFailed(
                "its program is missing; add it to the repository's development dependencies, or the image"
            )
        try:
            content = session.read(file, limits.REPORT_BYTES)
        except TouchstoneError:
            most = limits.REPORT_BYTES // limits.MIB
            raise ScanFailed(f"its report is over the limit of {most} MiB; choose fewer rules or files") from None
        if not content:
            place = self.settings.report or "its standard output; if it writes a file, name that as `report`"
            raise ScanFailed(f"it ended with exit {done.code}, and wrote nothing to {place}")
        return content
