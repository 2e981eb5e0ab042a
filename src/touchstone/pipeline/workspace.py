"""Makes working copies from the mirror, and sandbox sessions in which untrusted code runs on them."""

import hashlib
import logging
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.core import limits
from touchstone.core.lazy import LazyModule
from touchstone.core.paths import is_under
from touchstone.core.prepared import Installed, Prepared, Step
from touchstone.ports.sandbox import Command, Role, Sandbox, SandboxSession, Supplies
from touchstone.system.copies.working_copy import WorkingCopy, working_copy
from touchstone.system.mirror import Mirror
from touchstone.system.process import Completed

if TYPE_CHECKING:
    import pathspec
else:
    pathspec = LazyModule("pathspec")

log = logging.getLogger(__name__)
_SEPARATE_USERS = "users"


@dataclass(frozen=True)
class Workspace:
    """`prepared` are the installed dependencies, and `rules` is a harness's folder that every session may read."""

    mirror: Mirror
    sandbox: Sandbox
    prepared: Prepared = field(default_factory=Prepared)
    rules: Path | None = None
    spare: Path | None = None
    """The folder that keeps tracked files from one copy to the next."""

    @contextmanager
    def copy(
        self, base: str, tree: str | None = None, *, installed: bool = True, keep_cache: bool = False
    ) -> Iterator[WorkingCopy]:
        """With `keep_cache`, later copies get this one's build cache. So no agent or patch may touch such a copy."""
        store, paths = self.prepared.store if installed else None, self.prepared.paths
        # A process that outlived its command could still write to the kept files.
        spare = self.spare if self.sandbox.is_independent else None
        with (
            working_copy(self.mirror, self.sandbox.work, base, tree, spare) as copy,
            copy.installed_from(Path(store), paths, keep_cache=keep_cache) if store else copy.without_install(),
        ):
            yield copy

    @contextmanager
    def built_copy(self, base: str, tree: str | None = None) -> Iterator[WorkingCopy]:
        """A copy for an agent, with the project built. The build's output cannot join the patch."""
        with self.copy(base, tree) as copy:
            if failed := self.rebuild(copy, tree or base):
                log.info("`%s` failed, so the agent starts without a finished build", shlex.join(failed[0].argv))
            if any(install.rebuild for install in self.prepared.installs):
                copy.exclude_build()
            yield copy

    def is_unpatched(self, base: str, tree: str) -> bool:
        """Whether `tree` is the base itself, or the files of the owner's checkout."""
        return tree == base or bool(self.mirror.uncommitted and self.mirror.uncommitted.tree == tree)

    def rebuild(self, copy: WorkingCopy, tree: str) -> tuple[Step, Completed] | None:
        """Build the projects whose source in `tree` is not what was installed. Gives the step that failed, if any."""
        for install in self.prepared.installs:
            for step in install.rebuild if install.rebuild and self._is_stale(install, tree) else ():
                with self.session(copy, Role.GATE, folder=install.folder) as session:
                    done = session.run(Command(step.argv, limits.INSTALL_SECONDS, step.cwd, step.env))
                if not done.ok:
                    return step, done
        return None

    @contextmanager
    def session(
        self, copy: WorkingCopy, role: Role, *, folder: str = ".", writable: bool = True
    ) -> Iterator[SandboxSession]:
        with self.sandbox.session(copy.path, role, writable=writable, supplies=self.supplies(copy, folder)) as session:
            if session.confinement.name == _SEPARATE_USERS:
                copy.give_to(role.value)
            yield session

    def supplies(self, copy: WorkingCopy, folder: str) -> Supplies:
        """The dependencies and toolchains of the nearest folder around `folder` come first on PATH."""

        def distance(place: str) -> tuple[bool, int]:
            return not is_under(folder, place), -len(place)

        installs = sorted(self.prepared.installs, key=lambda install: distance(install.folder))
        toolchains = [self.prepared.tools[place] for place in sorted(self.prepared.tools, key=distance)]
        variables: dict[str, str] = {}
        for each in reversed([*(each.variables for each in installs), *(each.variables for each in toolchains)]):
            variables |= each
        programs = [
            *(
                str(copy.path / at / each.programs)
                for each in installs
                if each.programs
                for at in (folder, each.folder)
            ),
            *(place for tools in toolchains for place in tools.programs),
        ]
        if programs:
            variables["PATH"] = os.pathsep.join(dict.fromkeys([*programs, *os.get_exec_path()]))
        shared = dict.fromkeys(Path(place) for tools in toolchains for place in tools.readable)
        readable = [*copy.borrowed_objects, *filter(None, [self.rules]), *shared]
        return Supplies(variables, readable, [copy.tools, copy.cache])

    def digest_of_sources(self, install: Installed, tree: str) -> str:
        files = self.mirror.files(tree)
        matching = _sources_of(install).match_files(files) if install.rebuild_on else ()
        return hashlib.sha256(ascii(sorted((path, files[str(path)]) for path in matching)).encode()).hexdigest()

    def _is_stale(self, install: Installed, tree: str) -> bool:
        commit = self.prepared.commit
        if install.rebuild_always or tree == commit:
            return install.rebuild_always
        # `validate` installs uncommitted files, from a mirror of its own.
        if self.mirror.lacks([commit]):
            return install.built_from != self.digest_of_sources(install, tree)
        return any(map(_sources_of(install).match_file, self.mirror.changed_paths(commit, tree)))


def _sources_of(install: Installed) -> "pathspec.GitIgnoreSpec":
    return pathspec.GitIgnoreSpec.from_lines(install.rebuild_on)
