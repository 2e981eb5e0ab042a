"""What the ecosystems share during one detection: the files, the user's choices, and the excluded folders."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from touchstone.stacks.folders import (
    VENDORED,
    above,
    basename,
    join,
    kind_of,
    matches,
    reason_to_ignore,
    relative,
    top_down,
)
from touchstone.stacks.model import Exclusion, KnownTarget, RivalLockfiles
from touchstone.stacks.reader import Reader
from touchstone.stacks.tree import Tree

MOST_PACKAGES = 5_000
_NOT_IN_CONFIGURATION = re.compile(r"^~|^[A-Za-z]:|\\|^\s|\s$")


@dataclass(frozen=True)
class Workspace:
    """A workspace's members, as globs relative to its folder."""

    members: Sequence[str] = ()
    excluded: Sequence[str] = ()


class Scan:
    def __init__(self, tree: Tree, managers: Collection[str], known: Iterable[KnownTarget]) -> None:
        self.tree = tree
        self.read = Reader(tree)
        self.known = {target.path: target for target in known}
        self.excluded: set[Exclusion] = set()
        self.rivals: dict[tuple[str, ...], RivalLockfiles] = {}
        self._managers = managers

    def select_projects(
        self,
        folders: Iterable[str],
        workspace_at: Callable[[str], Workspace | None] = lambda _: None,
        *,
        declared: Collection[str] = (),
        tests_are_projects: bool = False,
    ) -> dict[str, str | None]:
        """Picks the folders that are projects, each with the workspace it belongs to. Records why others are not."""
        selected: dict[str, str | None] = {}
        workspaces: dict[str, Workspace] = {}
        for folder in top_down(folders):
            owner, reason = _membership(folder, workspaces)
            if owner or folder in declared or self.is_named(folder):
                reason = None
            else:
                reason = reason or reason_to_ignore(folder, tests_are_projects=tests_are_projects)
            if not folder.isprintable() or _NOT_IN_CONFIGURATION.search(folder):
                reason = "its name cannot be written in the configuration"
            if reason:
                self.exclude(folder, reason)
            elif len(selected) == MOST_PACKAGES:
                message = f"detection stopped here, after {MOST_PACKAGES} packages; declare the rest as targets"
                self.read.warn("too-many-packages", folder, message)
                break
            else:
                selected[folder] = owner
                if workspace := workspace_at(folder):
                    workspaces[folder] = workspace
        return selected

    def is_named(self, folder: str) -> bool:
        return folder in self.known and self.known[folder].declared

    def exclude(self, folder: str, reason: str) -> None:
        if reason == VENDORED:
            folder = next(each for each in top_down([folder, *above(folder)]) if kind_of(basename(each)) == VENDORED)
        self.excluded.add(Exclusion(folder, reason))

    def own_files(self, folder: str, others: Collection[str]) -> list[str]:
        """A package's files, relative to it, without those of other packages or of fixtures and the like."""
        paths = self.tree.walk(folder, lambda child: child in others or bool(kind_of(basename(child))))
        return [relative(path, folder) for path in paths]

    def chosen_manager(self, folder: str, among: Collection[str]) -> str | None:
        earlier = self.known[folder].package_managers if folder in self.known else ()
        return next((manager for manager in (*self._managers, *earlier) if manager in among), None)

    def locked_manager(self, folder: str, lockfiles: Mapping[str, str]) -> str | None:
        """The manager whose lockfile a folder has. With several, the user's choice, or else None."""
        found = {join(folder, name): manager for name, manager in lockfiles.items() if self.tree.has(folder, name)}
        managers = sorted(set(found.values()))
        if len(managers) == 1:
            return managers[0]
        chosen = self.chosen_manager(folder, managers)
        if not chosen:
            self.rivals[tuple(found)] = RivalLockfiles(folder, tuple(managers), tuple(sorted(found)))
        return chosen


def _membership(folder: str, workspaces: Mapping[str, Workspace]) -> tuple[str | None, str | None]:
    """The workspace that includes a folder, and the reason if a workspace excludes it instead."""
    for owner in above(folder):
        workspace, path = workspaces.get(owner), relative(folder, owner)
        if workspace and matches(workspace.excluded, path):
            return None, "its workspace excludes it"
        if workspace and matches(workspace.members, path) and "node_modules" not in path.split("/"):
            return owner, None
    return None, None
