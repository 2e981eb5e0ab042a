"""Fetches packages with no code running, then runs their scripts and the project's with no network."""

import json
import posixpath
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from touchstone.core.errors import TouchstoneError
from touchstone.core.prepared import Installed, Step
from touchstone.installers.node import builds, packages, settings
from touchstone.installers.node.managers import Berry, Manager, manager_of
from touchstone.installers.node.project import Member, Project
from touchstone.ports.installer import BuildSite, FetchSite, InstallRequest
from touchstone.stacks.ecosystems.node import LOCKFILES, MANIFEST
from touchstone.stacks.folders import at_or_above, basename, join, parent
from touchstone.system.process import Completed

_NO_PROGRAMS = Path(__file__).with_name("no_programs.cjs")
_SHOWN_CHARACTERS = 2_000
_ALLOW = "set allow_scripts = true on the target's gates"
_FROM_GIT = re.compile(r"""["'\s@](?:git\+\w+://|git://|github:|exec:)|codeload\.github\.com|#commit=""")
_UNREACHABLE = re.compile(r"ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH|ETIMEDOUT|\bE40[13]\b")
_NOISE = re.compile(r"npm (?:error|ERR!|warn)|^\s*(?:at |>|\$|[{}]|info |Node\.js v)|ELIFECYCLE|Command failed")
_HEADERS = "const p = require('path').resolve(process.execPath, '../..'); fs.existsSync(p + '/include/node') ? p : ''"
# Replaces a manager's copy of a folder with what the folder holds now.
_COPY_AGAIN = """\
const [from, ...places] = process.argv.slice(1), found = places.find(fs.existsSync);
const to = found && fs.realpathSync(found), own = (name) => name !== 'node_modules' && name !== '.git';
if (to && to !== fs.realpathSync(from)) {
  for (const name of fs.readdirSync(to).filter(own)) fs.rmSync(path.join(to, name), { recursive: true });
  for (const name of fs.readdirSync(from).filter(own))
    fs.cpSync(path.join(from, name), path.join(to, name), { recursive: true });
}"""


class NodeInstaller:
    _manager: Manager

    def __init__(self, request: InstallRequest) -> None:
        self._request = request
        self._project = Project(request.files, request.folder)
        self._online = all(gate.allow_scripts for target in request.users.values() for gate in target.validation)
        self._is_fetched = False
        self._packages: list[packages.Package] = []
        self._resolved: dict[str, str] = {}
        self._warnings: list[str] = []

    def inputs(self) -> Iterator[str]:
        project = self._project
        places = {*at_or_above(project.folder), *(member.folder for member in project.members)}
        yield from (join(place, name) for place in places for name in (MANIFEST, *LOCKFILES, *settings.FILES))
        yield from project.tree.find(lambda name: name.endswith((".patch", ".tgz", ".tar.gz", ".gyp")))
        for path in (path for member in project.members for path in member.copied.values()):
            yield join(path, MANIFEST)
        # A new test may be the first to need a build.
        built = builds.needed(project, self._request.users, ())
        yield from (f"{member.folder} needs {script}" for member, script in built)

    def fetch(self, site: FetchSite) -> None:
        project = self._project
        if not project.has(MANIFEST, "pnpm-workspace.yaml"):
            fix = "correct the target's path or its package_managers"
            raise TouchstoneError("install-failed", f"there is no {join(project.folder, MANIFEST)}; {fix}")
        guard = site.downloads / _NO_PROGRAMS.name
        if not guard.exists():
            shutil.copyfile(_NO_PROGRAMS, guard)
        self._manager = manager = manager_of(self._request.manager, project, site)
        if self._online and self._builds_from_git():
            return
        variables = manager.online(site) | {"NODE_OPTIONS": f"--require {json.dumps(str(guard), ensure_ascii=False)}"}
        with settings.replaced(site.repo, manager.replacements()):
            for argv in manager.installs(site):
                step = Step(argv=(*argv, *manager.without_scripts), cwd=project.folder, env=variables)
                done = site.fetch(step, check=False)
                if done.ok or done.timed_out or _UNREACHABLE.search(done.output):
                    break
            if not done.ok:
                raise self._failure(step, done)
            manager.keep_lockfile(site)
        self._is_fetched = True
        self._packages = packages.installed(project, site.repo)
        if not manager.is_locked or argv != manager.installs(site)[0]:
            self._resolved = packages.versions(project, site.repo)
        if self._builds_from_git():
            self._warnings.append(f"dependencies from git were not built; if the gates need that, {_ALLOW}")

    def build(self, site: BuildSite) -> Installed:
        project = self._project
        variables = settings.unset_variables(project) | self._manager.offline(site)
        if headers := site.run(Step(argv=("node", "-p", _HEADERS)), check=False).stdout.decode().strip():
            variables["npm_config_nodedir"] = headers
        scripts = _Scripts(site, variables, self._warnings, online=self._online)
        own = [step for member in project.members for step in self._own_scripts(member)]
        before = scripts.untracked() if own else set()
        if not self._is_fetched:
            self._install_with_scripts(site, variables)
        elif step := self._manager.dependency_scripts():
            scripts.run(step, "an install script")
        else:
            for package in packages.with_scripts(project, self._packages):
                scripts.run_those_of(package, project.folder)
        rebuild = [scripts.run_own(step) for step in own]
        made = scripts.untracked() - before if own else set()
        if needed := builds.needed(project, self._request.users, made):
            before = before if own else scripts.untracked()
            rebuild += [scripts.run_own(self._script(member, script)) for member, script in needed]
            made = scripts.untracked() - before
        copies = list(self._copies())
        for step in copies if rebuild else ():
            scripts.run(step, "copying a local dependency")
        return Installed(
            manager=self._request.manager,
            folder=project.folder,
            programs="node_modules/.bin",
            variables=variables,
            rebuild=(*self._removal(made), *copies, *rebuild, *(copies if rebuild else ())),
            rebuild_on=("*",),
            rebuild_always=bool(rebuild and scripts.modified() - self._rewritten()),
            resolved=self._resolved,
            warnings=tuple(self._warnings),
        )

    def _builds_from_git(self) -> bool:
        project = self._project
        paths = [join(project.folder, name) for name in self._manager.lockfiles]
        texts = [project.read.lockfile(path) for path in paths]
        texts += (json.dumps(member.dependencies) for member in project.members)
        return any(map(_FROM_GIT.search, texts))

    def _install_with_scripts(self, site: BuildSite, variables: dict[str, str]) -> None:
        """A dependency from git is built while it is fetched, so the two cannot be parted."""
        for argv in self._manager.installs(site):
            step = Step(argv=argv, cwd=self._project.folder, env=variables | self._manager.online(site))
            if (done := site.run(step, check=False, online=True)).ok:
                return
        raise self._failure(step, done)

    def _failure(self, step: Step, done: Completed) -> TouchstoneError:
        cause = "it ran out of time" if done.timed_out else done.output[-_SHOWN_CHARACTERS:].strip()
        if not self._online and self._builds_from_git():
            cause += f"\nIf a dependency from git must be built to be installed, {_ALLOW}."
        return TouchstoneError("install-failed", f"`{shlex.join(step.argv)}` in {step.cwd}:\n{cause}")

    def _own_scripts(self, member: Member) -> Iterator[Step]:
        if packages.ignores_scripts(self._project):
            return
        scripts = member.scripts
        for name in self._manager.own_scripts:
            # A manager runs a script's `pre` and `post` with it, but Yarn 2 and later does not.
            whole = name in scripts.named and not isinstance(self._manager, Berry)
            for each in (name,) if whole else (f"pre{name}", name, f"post{name}"):
                if scripts.sets_up(each):
                    yield self._script(member, each)
        if (
            self._project.tree.has(member.folder, "binding.gyp")
            and not {"install", "preinstall"} & scripts.named.keys()
        ):
            yield Step(argv=_COMPILE, cwd=member.folder)

    def _script(self, member: Member, name: str) -> Step:
        return Step(argv=(self._manager.program, "run", name), cwd=member.folder)

    def _rewritten(self) -> set[str]:
        """The files that managers and build tools tidy, and that no gate needs in their new form."""
        return {join(each.folder, name) for each in self._project.members for name in (MANIFEST, *LOCKFILES)}

    def _removal(self, made: set[str]) -> Iterator[Step]:
        """Output of the base would outlive its source, and would stand in for that of a build that fails."""
        caches = (join(each.folder, "node_modules/.tmp") for each in self._project.members)
        if paths := [path for path in sorted(made) if "node_modules" not in path.split("/") and not _is_yarns(path)]:
            yield Step(argv=("rm", "-rf", "--", *paths, *caches))

    def _copies(self) -> Iterator[Step]:
        project = self._project
        for member in project.members:
            injected = {each.name: each.folder for each in project.needs(member)} if self._injects(member) else {}
            for name, source in (member.copied | injected).items():
                if source in project.tree.folders:
                    places = (posixpath.join(at, "node_modules", name) for at in (member.folder, project.folder))
                    yield Step(argv=("node", "-e", _COPY_AGAIN, "--", source, *places))

    def _injects(self, member: Member) -> bool:
        """pnpm can copy members too."""
        return "dependenciesMeta" in member.manifest or bool(
            settings.pnpm_settings(self._project).get("injectWorkspacePackages")
        )


_COMPILE = ("npm", "exec", "--force", "--loglevel=error", "--workspaces=false", "-c", "node-gyp rebuild")


def _is_yarns(path: str) -> bool:
    return path.endswith(".yarn") or basename(parent(path)) == ".yarn" or basename(path).startswith(".pnp.")


class _Scripts:
    """Runs scripts one at a time, so that one that fails is a warning and stops no other."""

    def __init__(self, site: BuildSite, variables: dict[str, str], warnings: list[str], *, online: bool) -> None:
        self._site, self._variables, self._warnings, self._online = site, variables, warnings, online

    def run(self, step: Step, what: str) -> bool:
        step = step.model_copy(update={"env": self._variables | {"JOBS": "max"}})
        done = self._site.run(step, check=False, online=self._online)
        if not done.ok:
            fix = "" if self._online else f"; if it needs the network and the gates need it, {_ALLOW}"
            self._warnings.append(f"{what} failed ({_cause(done)}){fix}")
        return done.ok

    def run_those_of(self, package: packages.Package, root: str) -> None:
        folder = package.path.relative_to(self._site.repo).as_posix()
        if package.compiles and not self.run(Step(argv=_COMPILE, cwd=folder), f"compiling {package.name}"):
            return
        # From the project's folder, which scripts know as INIT_CWD. --force passes over the package's devEngines.
        run = ("npm", "run", f"--prefix={package.path}", "--force", "--loglevel=error")
        for name in ("install",) if "install" in package.scripts else package.scripts:
            self.run(Step(argv=(*run, name), cwd=root), f"the {name} script of {package.name} {package.version}")

    def run_own(self, step: Step) -> Step:
        """Gives the step that does the same for a patch. That may fail, if it fails now or needs the network."""
        if self.run(step, f"`{shlex.join(step.argv)}` in {step.cwd}") and not self._online:
            return step
        return Step(argv=("sh", "-c", '"$@" || true', "sh", *step.argv), cwd=step.cwd)

    def untracked(self) -> set[str]:
        return self._files("--others", "--directory")

    def modified(self) -> set[str]:
        return self._files("--modified")

    def _files(self, *options: str) -> set[str]:
        listing = Step(argv=("git", "-c", "safe.directory=*", "ls-files", "-z", *options))
        paths = self._site.run(listing).stdout.decode(errors="replace").split("\0")
        return {path.rstrip("/") for path in paths if path}


def _cause(done: Completed) -> str:
    if done.timed_out:
        return "it ran out of time"
    lines: Sequence[str] = [line.strip() for line in done.output.splitlines() if line.strip()]
    telling = [line for line in lines if not _NOISE.search(line)]
    errors = [line for line in telling if re.search(r"\berr(or)?\b|Error\b", line, re.IGNORECASE)]
    return (errors[:1] or telling[-1:] or [f"exit code {done.code}"])[0][:200]
