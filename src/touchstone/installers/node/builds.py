"""Which members must be built before the gates can run."""

import re
from collections.abc import Collection, Iterator, Mapping

from touchstone.config.gates import runs_tests
from touchstone.config.schema import Target
from touchstone.installers.node.project import Member, Project, in_order
from touchstone.stacks.folders import ROOT, at_or_above, follow, join, relative

_BUILD_SCRIPTS = ("build", "compile", "bundle", "dist", "transpile", "prepare", "prepack", "prepublishOnly")
OUTPUT_FOLDERS = ("dist", "build", "out", "lib", "es", "esm", "cjs")
_TEST_FILE = re.compile(
    r"(?:^|/)(?:(?:tests?|__tests__|specs?)/.*|(?:[^/]*[._-])?(?:test|spec)s?(?:-d)?)"
    r"\.[cm]?[jt]sx?$|(?:^|/)\.mocharc"
)
_MODULE_ENDINGS = ("", ".js", ".cjs", ".mjs", ".ts", ".tsx", ".json", "/index.js", "/index.ts")
_DECLARATIONS = re.compile(r"\.d\.[cm]?ts$")
_RUNNER_CONFIG = re.compile(r"vite(?:st)?\.config\.")
_IMPORTED = re.compile(r"""(?:\bfrom|\bimport|\brequire|Import|Require)\s*\(?\s*["']([^"'\n]{1,200})["']""")


def needed(project: Project, users: Mapping[str, Target], made: Collection[str]) -> list[tuple[Member, str]]:
    """Each member with the script that builds it, in order. `made` are the paths that install scripts have made."""
    outputs = {member.folder: _Output(project, member, made) for member in project.members}

    def needs(folder: str) -> list[str]:
        return [each.folder for each in project.needs(outputs[folder].member)]

    tests = _test_commands(users, outputs)
    # A gate at the root may run the members' tests.
    tested = outputs.keys() if project.folder in tests else tests.keys()
    imported = set(in_order([each for folder in tested for each in needs(folder)], needs))
    unbuilt = [
        output.member
        for folder, output in outputs.items()
        if (folder in imported and output.is_loaded_by_entry())
        or (folder in tested and output.is_missed_by(tests.get(folder, [("npm", "test")])))
    ]
    if any(not _build_script(member) for member in unbuilt) and _build_script(project.root):
        unbuilt = [project.root]
    return [(member, script) for member in unbuilt if (script := _build_script(member))]


def _test_commands(users: Mapping[str, Target], members: Collection[str]) -> dict[str, list[tuple[str, ...]]]:
    commands: dict[str, list[tuple[str, ...]]] = {}
    for target in users.values():
        if folder := next((at for at in at_or_above(follow(ROOT, target.path)) if at in members), None):
            commands.setdefault(folder, []).extend(tuple(gate.argv) for gate in target.validation if runs_tests(gate))
    return commands


def _build_script(member: Member) -> str:
    return next((name for name in _BUILD_SCRIPTS if member.scripts.only_builds(name)), "")


class _Output:
    """What a member's build would make, judged by its manifest and its files."""

    def __init__(self, project: Project, member: Member, made: Collection[str]) -> None:
        self.member, self._project, self._made = member, project, made
        keys = ("main", "module", "exports", "bin", "types", "typings")
        paths = _paths([member.manifest.get(key) for key in keys])
        self._entries = {follow(ROOT, path) for path in paths if "*" not in path.removeprefix("./").partition("/")[0]}
        self._built_entries = set(filter(self._is_built, self._entries))
        tops = {entry.partition("/")[0] for entry in self._built_entries}
        names = "|".join(map(re.escape, sorted(tops | set(filter(self._is_built, OUTPUT_FOLDERS))))) or "(?!)"
        self._in_source = re.compile(rf"""(?:\./|>/|,\s*["'])(?:{names})["'`/]""").search
        self._in_command = re.compile(rf"""(?:^|[\s"'=])(?:\./)?(?:{names})(?:/|\s|$)""").search

    def is_loaded_by_entry(self, *, types: bool = True) -> bool:
        entries = {entry for entry in self._entries if types or not _DECLARATIONS.search(entry)}
        return any(entry in self._built_entries or self._in_source(self._text(entry)) for entry in entries)

    def is_missed_by(self, commands: Collection[tuple[str, ...]]) -> bool:
        """Whether the tests that these commands run need it, and one of the commands does not build it."""
        scripts, build = self.member.scripts, _build_script(self.member)
        unbuilt = [argv for argv in commands if not scripts.includes(argv, build)]
        if not unbuilt or not (build or _build_script(self._project.root)):
            return False
        if any(self._in_command(text) for argv in unbuilt for text in scripts.test_commands(argv)):
            return True
        folder, others = self.member.folder, {each.folder for each in self._project.members}
        paths = (relative(path, folder) for path in self._project.tree.walk(folder, others.__contains__))
        tests = [path for path in paths if _TEST_FILE.search(path) and "node_modules/" not in path]
        self._project.tree.preload(join(folder, path) for path in tests)
        by_entry = self.is_loaded_by_entry(types=False) and not self._has_aliases()
        return any(self._in_source(self._text(path)) or (by_entry and self._imports_entry(path)) for path in tests)

    def _has_aliases(self) -> bool:
        """Whether the test runner maps the package's own name to its source."""
        configs = map(self._text, filter(_RUNNER_CONFIG.match, self._project.tree.names_in(self.member.folder)))
        return any("alias" in text and "src" in text and self.member.name in text for text in configs)

    def _imports_entry(self, path: str) -> bool:
        own = {ROOT, *self._entries, *(entry.rpartition(".")[0] for entry in self._entries)}
        return any(
            follow(f"{path}/..", name) in own if name.startswith(".") else f"{name}/".startswith(f"{self.member.name}/")
            for name in _IMPORTED.findall(self._text(path))
        )

    def _is_built(self, entry: str) -> bool:
        """A `dist` counts although it is committed, since it would hide a change to the source."""
        tree, path = self._project.tree, follow(self.member.folder, entry.partition("*")[0])
        if any(each in self._made for each in at_or_above(path.lstrip("/"))):
            return False
        is_tracked = path in tree.folders or any(path + ending in tree.paths for ending in _MODULE_ENDINGS)
        return not is_tracked or entry.partition("/")[0] == "dist"

    def _text(self, path: str) -> str:
        return self._project.read.source(join(self.member.folder, path)).decode(errors="replace")


def _paths(value: object) -> Iterator[str]:
    waiting = [value]
    for each in waiting:
        if isinstance(each, str) and each:
            yield each
        elif isinstance(each, dict | list):
            waiting += each.values() if isinstance(each, dict) else each
