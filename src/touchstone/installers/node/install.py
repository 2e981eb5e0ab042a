"""Fetches packages with no code running, then runs their scripts and the project's with no network."""

import json
import posixpath
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from touchstone.config.gates import is_detected, runs_tests
from touchstone.config.toml.document import table
from touchstone.core.errors import TouchstoneError
from touchstone.core.prepared import Installed, Step
from touchstone.installers.node import builds, packages, settings
from touchstone.installers.node.managers import Berry, Manager, manager_of
from touchstone.installers.node.project import Member, Project
from touchstone.installers.node.scripts import ALLOW, COMPILE, ScriptRunner
from touchstone.ports.installer import BuildSite, FetchSite, InstallRequest
from touchstone.stacks.ecosystems.node import LOCKFILES, MANIFEST
from touchstone.stacks.folders import at_or_above, basename, join, parent
from touchstone.system.process import Completed

_NO_PROGRAMS = Path(__file__).with_name("no_programs.cjs")
_SHOWN_CHARACTERS = 2_000
_FROM_GIT = re.compile(r"""["'\s@](?:git\+\w+://|git://|github:|exec:)|codeload\.github\.com|#commit=""")
_GIT_SPEC = re.compile(r"git[+:@]|(?:github|gitlab|bitbucket|exec):|\w[\w.-]*/[\w.-]+(?:#|$)|https://\S+\.git(?:#|$)")
_UNREACHABLE = re.compile(r"ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH|ETIMEDOUT|\bE(?:40[13]|502)\b")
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
        self._not_installed = ""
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
        try:
            self._fetch(site)
        except TouchstoneError as error:
            # A documentation site that cannot be installed must not stop the tests of the library beside it.
            gates = (gate for target in self._request.users.values() for gate in target.validation)
            if error.code != "install-failed" or not all(is_detected(gate) and not runs_tests(gate) for gate in gates):
                raise
            self._not_installed = f"{self._project.folder} has only lint and type gates, and is not installed: {error}"

    def _fetch(self, site: FetchSite) -> None:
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
            commands = manager.installs(site)
            for argv in commands:
                step = Step(argv=(*argv, *manager.without_scripts), cwd=project.folder, env=variables)
                done = site.fetch(step, check=False)
                if done.ok or done.timed_out or _UNREACHABLE.search(done.output):
                    break
            if not done.ok:
                raise self._failure(step, done)
            manager.keep_lockfile(site)
        self._is_fetched = True
        self._packages = packages.installed(project, site.repo)
        if not manager.is_locked or argv != commands[0]:
            self._resolved = packages.versions(project, site.repo)
        if self._builds_from_git():
            self._warnings.append(f"dependencies from git were not built; if the gates need that, {ALLOW}")

    def build(self, site: BuildSite) -> Installed:
        if self._not_installed:
            return Installed(
                manager=self._request.manager,
                folder=self._project.folder,
                warnings=(self._not_installed,),
                is_partial=bool(_UNREACHABLE.search(self._not_installed)),
            )
        variables = settings.unset_variables(self._project) | self._manager.offline(site)
        scripts = ScriptRunner(site, variables | self._headers, online=self._online)
        # A manager's own install also runs the project's scripts, so what it makes counts as theirs.
        by_manager = self._manager.dependency_scripts()
        if self._is_fetched and not by_manager:
            for package in packages.with_scripts(self._project, self._packages):
                scripts.run_scripts_of(package, self._project.folder)
        before = scripts.untracked()
        if not self._is_fetched:
            self._install_with_scripts(site, variables | self._headers)
        elif by_manager:
            scripts.run(by_manager, "an install script")
        members = () if packages.ignores_scripts(self._project) else self._project.members
        lifecycle = [step for member in members for step in self._own_scripts(member)]
        own = [scripts.run_own(step) for step in lifecycle]
        needed = builds.needed(self._project, self._request.users, scripts.untracked() - before if own else ())
        building = (self._script(member, script) for member, script in needed)
        own += [scripts.run_own(step) for step in building if step not in lifecycle]
        copies = list(self._copies())
        for step in copies if own else ():
            scripts.run(step, "copying a local dependency")
        rebuild = [*self._removal(scripts.untracked() - before), *copies, *own, *copies] if own else copies
        return Installed(
            manager=self._request.manager,
            folder=self._project.folder,
            programs="node_modules/.bin",
            variables=variables | (self._headers if self._project.tree.find("binding.gyp".__eq__) else {}),
            rebuild=tuple(rebuild),
            rebuild_on=("*",),
            rebuild_always=bool(own and scripts.modified() - self._rewritten()),
            resolved=self._resolved,
            warnings=(*self._warnings, *scripts.warnings),
        )

    @property
    def _headers(self) -> dict[str, str]:
        """Without this, node-gyp downloads them."""
        folder = self._manager.machine.headers
        return dict.fromkeys(("npm_config_nodedir", "npm_package_config_node_gyp_nodedir") if folder else (), folder)

    def _builds_from_git(self) -> bool:
        project = self._project
        paths = [join(project.folder, name) for name in self._manager.lockfiles]
        specs = (spec for member in project.members for spec in member.dependencies.values())
        return any(map(_GIT_SPEC.match, specs)) or any(_FROM_GIT.search(project.read.lockfile(p)) for p in paths)

    def _install_with_scripts(self, site: BuildSite, variables: dict[str, str]) -> None:
        """A dependency from git is built while it is fetched, so the two cannot be separate steps."""
        for argv in self._manager.installs(site):
            step = Step(argv=argv, cwd=self._project.folder, env=variables | self._manager.online(site))
            if (done := site.run(step, check=False, online=True)).ok:
                return
        raise self._failure(step, done)

    def _failure(self, step: Step, done: Completed) -> TouchstoneError:
        cause = "it ran out of time" if done.timed_out else done.output[-_SHOWN_CHARACTERS:].strip()
        if not self._online and self._builds_from_git():
            cause += f"\nIf a dependency from git must be built to be installed, {ALLOW}."
        return TouchstoneError("install-failed", f"`{shlex.join(step.argv)}` in {step.cwd}:\n{cause}")

    def _own_scripts(self, member: Member) -> Iterator[Step]:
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
            yield Step(argv=COMPILE, cwd=member.folder)

    def _script(self, member: Member, name: str) -> Step:
        return Step(argv=(self._manager.program, "run", name), cwd=member.folder)

    def _rewritten(self) -> set[str]:
        """The files that managers and build tools tidy, and that no gate needs in their new form."""
        return {join(each.folder, name) for each in self._project.members for name in (MANIFEST, *LOCKFILES)}

    def _removal(self, made: set[str]) -> Iterator[Step]:
        """Deletes the base's build output, which would otherwise be used after a patch breaks or removes its source."""
        caches = (join(each.folder, "node_modules/.tmp") for each in self._project.members)
        paths = [path for path in sorted(made) if "node_modules" not in path.split("/") and not _belongs_to_yarn(path)]
        if self._online:
            # The rest may be downloads, and a patch's scripts never get the network.
            paths = [path for path in paths if set(path.split("/")).intersection(builds.OUTPUT_FOLDERS)]
        if paths:
            yield Step(argv=("rm", "-rf", "--", *paths, *caches))

    def _copies(self) -> Iterator[Step]:
        project = self._project
        injects_all = settings.pnpm_settings(project).get("injectWorkspacePackages")
        for member in project.members:
            # pnpm can copy members too.
            marked = table(member.manifest.get("dependenciesMeta"))
            injected = {each.name: each.folder for each in project.needs(member) if injects_all or each.name in marked}
            for name, source in (member.copied | injected).items():
                if source in project.tree.folders:
                    places = (posixpath.join(at, "node_modules", name) for at in (member.folder, project.folder))
                    yield Step(argv=("node", "-e", _COPY_AGAIN, "--", source, *places))


def _belongs_to_yarn(path: str) -> bool:
    return path.endswith(".yarn") or basename(parent(path)) == ".yarn" or basename(path).startswith(".pnp.")
