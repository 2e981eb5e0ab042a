"""Opens the repositories that tasks come from. Their checkouts and their own state are only read."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from touchstone.app.repository import open_repository, remote_to_read
from touchstone.config.checks.faults import settle
from touchstone.config.files import CommitFiles, Files, FolderFiles, StagedFiles
from touchstone.config.loader import Config, load
from touchstone.config.locate import CONFIG_NAME
from touchstone.core.catalog import LOCAL_FORGE
from touchstone.core.container import in_container
from touchstone.evaluation.problems import Diagnostic, Refused
from touchstone.evaluation.repairs.tasks import Source, Task
from touchstone.fleet.project.loader import Project, load_project
from touchstone.fleet.project.member import Member, resolve_member
from touchstone.fleet.project.shared_files import DeliveredFiles
from touchstone.state.folder import StateFolder
from touchstone.state.repository import Repository
from touchstone.system import folders
from touchstone.system.changes import Changes
from touchstone.system.git import Git, Remote, work_tree_root
from touchstone.system.mirror import Mirror

_UNCONFIGURED = f'version = 2\n[forge]\nprovider = "{LOCAL_FORGE.name}"\n'.encode()
_TIP = "refs/touchstone/tip"


@dataclass
class History:
    """A repository's whole history, which no agent may see. `folder` is scratch space for this repository alone."""

    remote: Remote
    folder: Path

    @cached_property
    def mirror(self) -> Mirror:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        mirror, checkout = Mirror.create(self.folder / "history.git"), Path(self.remote.url)
        if checkout.is_dir() and Git(checkout).optional("config", "--get-regexp", r"^remote\..*\.promisor$"):
            message = "is a partial clone, which lacks old files; clone it again with no --filter"
            raise Refused(Diagnostic("repository_error", message, path=str(checkout)))
        if mirror.fetch(self.remote, "HEAD", into=_TIP, tags=True) is None:
            raise Refused(Diagnostic("repository_error", "has no commit", path=self.remote.url))
        return mirror

    @property
    def tip(self) -> str:
        return self.mirror.git.text("rev-parse", _TIP)

    def has(self, commit: str) -> bool:
        """Fetches a commit that is on another branch."""
        if self.mirror.lacks([commit]):
            self.mirror.git.signed_in(self.remote).attempt("fetch", "--no-tags", "--", self.remote.url, commit)
        return self.mirror.resolve(commit) == commit

    def oldest_first(self, tasks: Sequence[Task]) -> list[Task]:
        """In this order, a task can use the install of the one before. Refuses a task whose commits are missing."""
        for task in tasks:
            if missing := next((each for each in (task.base, task.commit) if each and not self.has(each)), None):
                message = f"has no commit {missing}; fetch it, or remove the task {task.id}"
                raise Refused(Diagnostic("commit_missing", message, path=self.remote.url, subject=task.id))
        return sorted(tasks, key=lambda task: int(self.mirror.git.text("rev-list", "--count", task.base)))

    def patch_of(self, task: Task) -> bytes:
        """The real fix, with its tests."""
        if task.commit:
            return Changes(self.mirror, task.base, task.commit).patch()
        return str(task.patch).encode()


@dataclass(frozen=True)
class Opened:
    """The repository's state folder is scratch."""

    name: str
    source: Source
    repository: Repository
    history: History
    warm: set[str] = field(default_factory=set)
    """The installs whose build cache mining has filled."""

    def clear_state(self) -> None:
        folders.remove(self.repository.state.path)


@dataclass
class Repositories:
    scratch: Path
    _projects: dict[Source, Project] = field(default_factory=dict)
    _opened: dict[tuple[Source, str | None], Opened] = field(default_factory=dict)

    def members_of(self, source: Source) -> list[str]:
        return [member.slug for member in self._project(source).members]

    def open(self, source: Source, name: str | None) -> Opened:
        """`source` is absolute. Only a fleet's member needs its `name`."""
        if (source, name) not in self._opened:
            folder = self.scratch / str(len(self._opened))
            state = StateFolder(folder / "state")
            if source.project:
                repository, history = _of_member(self._member(source, name), state, folder)
            else:
                repository = _of_checkout(source, state)
                history = History(Remote(str(repository.checkout), may_push=False), folder)
            self._opened[source, name] = Opened(name or repository.name, source, _confined(repository), history)
        return self._opened[source, name]

    def _member(self, source: Source, name: str | None) -> Member:
        if member := next((each for each in self._project(source).members if each.slug == name), None):
            return member
        message = f'has no member "{name}"; add it, or remove its tasks'
        raise Refused(Diagnostic("repository_error", message, path=source.project))

    def _project(self, source: Source) -> Project:
        if source not in self._projects:
            checkouts = Path(source.checkouts) if source.checkouts else None
            self._projects[source] = load_project(Path(str(source.project)), checkouts)
        return self._projects[source]


@contextmanager
def repositories_for(purpose: Path) -> Iterator[Repositories]:
    """The scratch folder is named after `purpose`, so that the same command removes what a killed one left."""
    if in_container():
        raise Refused(Diagnostic("in_container", "a member's container cannot run the benchmark; run it on a host"))
    name = hashlib.sha256(os.fsencode(purpose.resolve())).hexdigest()[:12]
    scratch = folders.user_cache() / "evaluations" / name
    scratch.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with StateFolder(scratch).locked():
        inside = scratch / "repositories"
        folders.remove(inside)
        inside.mkdir(mode=0o700)
        try:
            yield Repositories(inside)
        finally:
            folders.remove(scratch)


def _confined(repository: Repository) -> Repository:
    """Whatever the repository allows its own runs, an unconfined agent could read the answers."""
    settings = repository.settings
    confined = settings.model_copy(update={"sandbox": settings.sandbox.model_copy(update={"mode": "auto"})})
    return replace(repository, config=replace(repository.config, settings=confined))


def _of_checkout(source: Source, state: StateFolder) -> Repository:
    folder = Path(str(source.checkout))
    file = Path(source.config) if source.config else folder / CONFIG_NAME
    if source.config or file.exists():
        return replace(open_repository(file), state=state)
    if not folder.is_dir() or work_tree_root(folder) != folder:
        raise Refused(Diagnostic("repository_error", "is not the top of a git checkout", path=str(folder)))
    config = load(StagedFiles(FolderFiles(folder), {CONFIG_NAME: _UNCONFIGURED}), environment=os.environ)
    return Repository(config, config.settings.forge, folder, state, CONFIG_NAME)


def _of_member(member: Member, state: StateFolder, folder: Path) -> tuple[Repository, History]:
    """With the settings that it has once it is synced."""

    def with_files(files: Files | None) -> Repository:
        settings, stack, faults = resolve_member(member.layers, member.delivery, files)
        warnings = settle(faults)
        assert settings
        config = Config(settings, DeliveredFiles(files or FolderFiles(folder), member.delivery), warnings, stack)
        return Repository(config, settings.forge, member.checkout, state, CONFIG_NAME)

    if member.checkout:
        return with_files(member.files), History(Remote(str(member.checkout), may_push=False), folder)
    bare = with_files(None)
    history = History(remote_to_read(bare) if bare.forge_settings.spec.hosted else Remote(str(member.url)), folder)
    return with_files(CommitFiles(history.mirror, history.tip)), history
