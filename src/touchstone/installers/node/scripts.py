"""Runs the install scripts of packages and of the project, after everything has been fetched."""

import re
import shlex

from touchstone.core.prepared import Step
from touchstone.installers.node import packages
from touchstone.ports.installer import BuildSite
from touchstone.system.process import Completed

ALLOW = "set allow_scripts = true on the target's gates"
# npm has a node-gyp of its own, and puts it on a script's PATH.
COMPILE = ("npm", "exec", "--force", "--loglevel=error", "--workspaces=false", "-c", "node-gyp rebuild")
_NOISE = re.compile(r"npm (?:error|ERR!|warn)|^(?:at |>|\$|[{}]|info |throw |Node\.js v)|ELIFECYCLE|Command failed")


class ScriptRunner:
    """Runs scripts one at a time, so that one that fails is a warning and stops no other."""

    def __init__(self, site: BuildSite, variables: dict[str, str], *, online: bool) -> None:
        self._site, self._variables, self._online = site, variables, online
        self.warnings: list[str] = []

    def run(self, step: Step, what: str) -> bool:
        done = self._site.run(self._with_variables(step), check=False, online=self._online)
        if not done.ok:
            fix = "" if self._online else f"; if it needs the network and the gates need it, {ALLOW}"
            self.warnings.append(f"{what} failed ({_cause(done)}){fix}")
        return done.ok

    def run_scripts_of(self, package: packages.Package, root: str) -> None:
        folder = package.path.relative_to(self._site.repo).as_posix()
        if package.compiles and not self.run(Step(argv=COMPILE, cwd=folder), f"compiling {package.name}"):
            return
        # From the project's folder, which scripts know as INIT_CWD. --force passes over the package's devEngines.
        run = ("npm", "run", f"--prefix={package.path}", "--force", "--loglevel=error")
        for name in ("install",) if "install" in package.scripts else package.scripts:
            self.run(Step(argv=(*run, name), cwd=root), f"the {name} script of {package.name} {package.version}")

    def run_own(self, step: Step) -> Step:
        """Runs a project's script, and gives the step that repeats it for a patch.

        That step ignores a failure if the script fails now, or works only with the network.
        """
        what = f"`{shlex.join(step.argv)}` in {step.cwd}"
        if self.run(step, what):
            if not self._online or self._site.run(self._with_variables(step), check=False).ok:
                return step
            self.warnings.append(f"{what} needs the network each time, so it cannot be repeated for a patch")
        return Step(argv=("sh", "-c", '"$@" || true', "sh", *step.argv), cwd=step.cwd)

    def untracked(self) -> set[str]:
        return self._files("--others", "--directory")

    def modified(self) -> set[str]:
        return self._files("--modified")

    def _with_variables(self, step: Step) -> Step:
        return step.model_copy(update={"env": self._variables | {"JOBS": "max"}})

    def _files(self, *options: str) -> set[str]:
        listing = Step(argv=("git", "-c", "safe.directory=*", "ls-files", "-z", *options))
        paths = self._site.run(listing).stdout.decode(errors="replace").split("\0")
        return {path.rstrip("/") for path in paths if path}


def _cause(done: Completed) -> str:
    if done.timed_out:
        return "it ran out of time"
    lines = [line.strip() for line in done.output.splitlines() if line.strip()]
    useful = [line for line in lines if not _NOISE.search(line)]
    errors = [line for line in useful if re.search(r"\berr(or)?\b|Error\b", line, re.IGNORECASE)]
    return (errors[:1] or useful[-1:] or [f"exit code {done.code}"])[0][:200]
