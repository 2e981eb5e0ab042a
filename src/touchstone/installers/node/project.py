"""What is installed from one folder: a package, or a workspace and its members."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from touchstone.config.toml.document import Data
from touchstone.ports.installer import SourceFiles
from touchstone.stacks.ecosystems.node import MANIFEST, PNPM_WORKSPACE, dependency_specs, linked_workspace
from touchstone.stacks.ecosystems.node_scripts import Scripts
from touchstone.stacks.folders import above, follow, join, matches, parent, relative
from touchstone.stacks.reader import Reader, string
from touchstone.stacks.tree import CommitTree


@dataclass(frozen=True)
class Member:
    folder: str
    manifest: Data

    @property
    def name(self) -> str:
        return string(self.manifest.get("name"))

    @cached_property
    def scripts(self) -> Scripts:
        return Scripts(self.manifest)

    @property
    def dependencies(self) -> dict[str, str]:
        return dependency_specs(self.manifest)

    @property
    def copied(self) -> dict[str, str]:
        """The paths of its `file:` dependencies, by name. A manager may copy such a folder and not link it."""
        specs = self.dependencies.items()
        local = ((name, spec) for name, spec in specs if spec.startswith(("file:", "./", "../")))
        return {name: follow(self.folder, spec.removeprefix("file:")) for name, spec in local}


class Project:
    def __init__(self, files: SourceFiles, folder: str) -> None:
        self.files, self.folder = files, folder
        self.tree, self.read = _opened(files)

    def has(self, *names: str) -> bool:
        return self.tree.has(self.folder, *names)

    @cached_property
    def root(self) -> Member:
        return self._member(self.folder)

    @cached_property
    def members(self) -> list[Member]:
        """Each after those that it depends on, and the root last unless a member needs it."""
        return [self._by_folder[folder] for folder in in_order(self._by_folder, self._needed_folders)]

    def needs(self, member: Member) -> list[Member]:
        return [self._by_folder[folder] for folder in self._needed_folders(member.folder)]

    def lists(self, folder: str) -> bool:
        """Whether the package in a folder below this one is a member."""
        workspace, path = linked_workspace(self.read, self.folder), relative(folder, self.folder)
        if not workspace or "node_modules" in path.split("/"):
            return False
        return matches(workspace.members, path) and not matches(workspace.excluded, path)

    @cached_property
    def _by_folder(self) -> dict[str, Member]:
        folders = map(parent, self.tree.find(MANIFEST.__eq__))
        listed = [each for each in folders if self.folder in above(each) and self.lists(each)]
        self.tree.preload(join(each, MANIFEST) for each in listed)
        members = {each: self._member(each) for each in [*listed, self.folder]}
        # A manager runs the scripts of a `file:` folder as it does a member's.
        local = (path for member in members.values() for path in member.copied.values())
        inside = [path for path in local if self.tree.has(path, MANIFEST) and self.folder in above(path)]
        return {each: self._member(each) for each in inside} | members

    @cached_property
    def _folders_by_name(self) -> dict[str, str]:
        return {member.name: folder for folder, member in reversed(self._by_folder.items())}

    def _needed_folders(self, folder: str) -> list[str]:
        names = self._by_folder[folder].dependencies
        return [found for name in names if (found := self._folders_by_name.get(name, folder)) != folder]

    def _member(self, folder: str) -> Member:
        return Member(folder, self.read.json(join(folder, MANIFEST)))


def folder_of(manager: str, target: str, files: SourceFiles) -> str:
    """The root of the workspace that lists the target, or else the nearest folder with a package."""
    tree, _ = _opened(files)
    folder = next((each for each in (target, *above(target)) if tree.has(each, MANIFEST, PNPM_WORKSPACE)), target)
    return next((each for each in above(folder) if Project(files, each).lists(folder)), folder)


def in_order(names: Iterable[str], needs: Callable[[str], Iterable[str]]) -> Iterator[str]:
    """The names and all that they need, each after what it needs. Packages may need each other, so cycles are fine."""
    seen: set[str] = set()
    stack: list[tuple[str | None, Iterator[str]]] = [(None, iter(names))]
    while stack:
        name, waiting = stack[-1]
        if (needed := next((each for each in waiting if each not in seen), None)) is not None:
            seen.add(needed)
            stack.append((needed, iter(needs(needed))))
        else:
            stack.pop()
            yield from [] if name is None else [name]


@lru_cache(maxsize=1)
def _opened(files: SourceFiles) -> tuple[CommitTree, Reader]:
    tree = CommitTree(files.mirror, files.commit)
    return tree, Reader(tree)
