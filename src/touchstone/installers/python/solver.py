"""Follows requirements through the repository's own projects and direct addresses, and resolves the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from touchstone.installers.python.builder import Builder
from touchstone.installers.python.project import Project, read_project
from touchstone.installers.python.requirements import CannotInstall, Need, parse
from touchstone.installers.python.resolver import Metadata, Packages, Resolver, Wheel
from touchstone.installers.python.steps import Steps
from touchstone.stacks.ecosystems.python import MANIFESTS
from touchstone.stacks.folders import join
from touchstone.stacks.scan import Scan


@dataclass
class Solution:
    projects: dict[str, Project] = field(default_factory=dict)
    """By folder."""
    wheels: dict[str, Wheel] = field(default_factory=dict)
    packages: Packages = field(default_factory=dict)

    @property
    def versions(self) -> dict[str, str]:
        built = {name: wheel.metadata.version for name, wheel in self.wheels.items()}
        return built | {name: entry["version"] for name, entry in self.packages.items()}


@dataclass
class Solver:
    scan: Scan
    steps: Steps
    builder: Builder
    resolver: Resolver
    _projects: dict[str, Project] = field(default_factory=dict)

    def project(self, folder: str) -> Project:
        if folder not in self._projects:
            project = read_project(self.scan, folder)
            if project.is_dynamic:
                self._complete(project, self.builder.metadata_of(project))
            self._projects[folder] = project
        return self._projects[folder]

    def best(self, required: Sequence[Need], optional: Sequence[Need]) -> tuple[Solution, dict[Need, CannotInstall]]:
        """A solution with as many of `optional` as fit, and why each of the others does not."""
        try:
            return self._solve([*required, *optional]), {}
        except CannotInstall:
            if not optional:
                raise
        taken, left_out, solution = list(required), {}, self._solve(required)
        pending = [list(optional)]
        while pending:
            batch = pending.pop()
            try:
                solution = self._solve([*taken, *batch])
                taken += batch
            except CannotInstall as error:
                if len(batch) == 1:
                    left_out[batch[0]] = error
                else:
                    pending += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
        return solution, left_out

    def _complete(self, project: Project, metadata: Metadata) -> None:
        origin = join(project.folder, "setup.py" if self.scan.tree.has(project.folder, "setup.py") else MANIFESTS[0])
        project.name, project.needs = metadata.name, self._needs_of(metadata, "", origin)
        for extra in metadata.extras:
            project.extras[extra] = [k for k in self._needs_of(metadata, extra, origin) if k not in project.needs]

    def _needs_of(self, metadata: Metadata, extra: str, origin: str) -> list[Need]:
        needs = (parse(line, origin, ".") for line in metadata.requires)
        return [replace(need, marker="") for need in needs if self.steps.applies(need.marker, extra)]

    def _solve(self, needs: Sequence[Need]) -> Solution:
        solution, listed, queue = Solution(), list[Need](), list(needs)
        sources: dict[str, Need] = {}
        seen: set[tuple[object, str]] = set()
        while queue:
            need = queue.pop(0)
            if need.fault:
                raise CannotInstall(need.fault)
            if self.steps.applies(need.marker) and (need.path or need.url):
                queue += self._follow(need, solution, sources, seen)
            elif self.steps.applies(need.marker):
                listed.append(need)
            if not queue:
                # A name may turn out to mean a project or an address only after it was asked for.
                placed = {name: source for name, source in sources.items() if source.path or source.url}
                queue = [replace(placed[each.name], extras=each.extras) for each in listed if each.name in placed]
                listed = [each for each in listed if each.name not in placed]
        listed = [replace(need, index=sources[need.name].index) if need.name in sources else need for need in listed]
        own = [each.name for each in solution.projects.values() if each.name and each.backend]
        solution.packages, built = self.resolver.resolve(listed, {*own, *solution.wheels})
        solution.wheels |= {wheel.metadata.name: wheel for wheel in built}
        return solution

    def _follow(
        self, need: Need, solution: Solution, sources: dict[str, Need], seen: set[tuple[object, str]]
    ) -> list[Need]:
        """Adds what `need` points to, and gives those of its requirements that have not been `seen`."""
        if need.path and (self.scan.tree.has(need.path, *MANIFESTS) or need.path in self._projects):
            project = solution.projects[need.path] = self.project(need.path)
            name, known = project.name if project.backend else "", project.sources
            parts = {"": project.needs} | {extra: project.extras.get(extra, []) for extra in need.extras}
        else:
            # The first address for a name counts, as two copies cannot both be installed.
            wheel = solution.wheels.get(need.name) or self.builder.of_place(need)
            wheel = solution.wheels.setdefault(wheel.metadata.name, wheel)
            name, known = wheel.metadata.name, []
            parts = {extra: self._needs_of(wheel.metadata, extra, name) for extra in ("", *need.extras)}
        if name:
            sources[name] = replace(need, name=name, marker="")
        for source in known:
            if (source.path or source.url or source.index) and self.steps.applies(source.marker):
                sources.setdefault(source.name, source)
        new = [extra for extra in parts if (need.path or name, extra) not in seen]
        seen.update((need.path or name, extra) for extra in new)
        return [each for extra in new for each in parts[extra]]
