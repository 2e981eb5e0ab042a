"""The gates of a JavaScript package: its scripts, or the parts of them that check one thing offline and end."""

import re
import shlex
from collections.abc import Collection, Sequence

from touchstone.config.toml.document import Data
from touchstone.core.targets import BUILD, TEST
from touchstone.stacks.ecosystems.node_scripts import Kind, Scripts, Step, is_known_program
from touchstone.stacks.folders import join
from touchstone.stacks.scan import Scan

Argv = tuple[str, ...]
_TEST_SCRIPTS = ("test", "test:ci", "test:run", "test:once", "test:unit", "test:node", "test-unit", "test-node")
_OTHER_TEST_SCRIPTS = ("unit", "tests", "tests-only", "vitest", "jest", "mocha")
_TYPE_SCRIPTS = (
    *("typecheck", "type-check", "check-types", "check:types", "test:types", "test:typecheck", "check:type"),
    *("types:check", "typescript:check", "lint:types"),
)
_LINT_SCRIPTS = ("lint", "lint:check", "check:lint", "test:lint", "eslint")
_TESTS = (Kind.TEST, Kind.SETUP)
_CHECKS = (Kind.LINT, Kind.TYPES)
_EXECUTE = {"npm": ("npx",), "pnpm": ("pnpm", "exec"), "yarn": ("yarn", "run"), "bun": ("bun", "x")}
_IN_SHELL = {
    "npm": ("npm", "exec", "-c"),
    "pnpm": ("pnpm", "--shell-mode", "exec"),
    "yarn": ("yarn", "exec", "--", "sh", "-c"),
    "bun": ("sh", "-c"),
}
_PLAIN = re.compile(r"""(?:[\w@%+=:,./ -]|'[^']*'|"[^"$`\\]*")+""")
# Runners that watch unless they are told not to.
_RUN_ONCE = {r"(?:react-scripts|craco|react-app-rewired) test": "--watchAll=false", r"\bng test": "--watch=false"}
_CHECKS_NO_FILES = re.compile(rb'"files"\s*:\s*\[\s*\]')
_NO_EMIT = re.compile(rb'^[^/\n]*"(?:noEmit|emitDeclarationOnly)"\s*:\s*true', re.MULTILINE)
_BUN_TEST = re.compile(r"[._](?:test|spec)\.[cm]?[jt]sx?$")


class Gates:
    """The package in `folder` depends on `own`, and its workspace's root on `shared`."""

    def __init__(
        self, scan: Scan, folder: str, manager: str, *, own: Collection[str], shared: Collection[str], berry: bool
    ) -> None:
        self._scan, self._folder, self._manager, self._berry = scan, folder, manager, berry
        self._own, self._shared = own, shared
        self._tsconfig = scan.read.source(join(folder, "tsconfig.json"))
        manifest: Data = scan.read.json(join(folder, "package.json"))
        self._scripts = Scripts(manifest, manager, compiler_emits=not _NO_EMIT.search(self._tsconfig))

    def commands(self) -> dict[Argv, str]:
        """Each command with its capability."""
        tests, checks = self._tests(), self._checks()
        commands = {tests: TEST} if tests else {}
        if not any(Kind.TYPES in step.kinds for step in checks) and (compiler := self._compiler()):
            commands[compiler] = "package-executable"
        for step in checks:
            commands.setdefault(self._argv([step]), "package-script" if step.steps else "package-executable")
        if self._scripts.only_builds("build"):
            commands.setdefault((self._manager, "run", "build"), BUILD)
        return commands

    def _tests(self) -> Argv:
        steps = [self._scripts.step(name) for name in (*_TEST_SCRIPTS, *_OTHER_TEST_SCRIPTS)]
        first = steps[0]
        usable = [step for step in steps if Kind.TEST in step.kinds]
        # A script that the project wrote to run once is better than one that we edit.
        if usable and any(each.is_edited for each in usable[0].commands):
            usable = [step for step in steps[1:4] if step in usable and step.does_only(_TESTS)] or usable
        if usable:
            return self._once(usable[0], list(usable[0].parts(_TESTS)))
        if Kind.WAITS in first.kinds:
            message = 'its test script waits for changes, so it is no gate; add a "test:ci" script that runs once'
            self._scan.read.warn("test-script-watches", join(self._folder, "package.json"), message)
        elif Kind.ELSEWHERE in first.kinds:
            return self._argv(list(first.parts((Kind.ELSEWHERE, Kind.SETUP))))
        elif any(each.text.startswith(("tsd", "tstyche")) for each in first.commands):
            return self._argv(list(first.parts((Kind.TYPES, Kind.SETUP))))
        elif self._manager == "bun" and any(map(_BUN_TEST.search, self._scan.own_files(self._folder, ()))):
            return ("bun", "test")
        return ()

    def _once(self, script: Step, parts: Sequence[Step]) -> Argv:
        argv, last = self._argv(parts), script.commands[-1].text
        flags = [flag for runner, flag in _RUN_ONCE.items() if re.search(runner, last)]
        if not flags or re.search("--(?:no-)?watch", last) or parts != [script]:
            return argv
        return (*argv, *(["--"] if self._manager == "npm" else []), *flags)

    def _checks(self) -> list[Step]:
        """The scripts for types and lint, and the checks in the test script that those leave out."""
        found: list[Step] = []
        among_tests = self._apart(self._scripts.step("test"))
        for step in (*self._check(_TYPE_SCRIPTS), *self._check(_LINT_SCRIPTS), *among_tests):
            done = {each.text for other in found for each in other.commands}
            if not all(each.text in done for each in step.commands):
                found.append(step)
        return found

    def _check(self, names: Sequence[str]) -> list[Step]:
        fit = (*_CHECKS, *_TESTS)
        for step in map(self._scripts.step, names):
            if step.kinds.intersection(fit):
                return [step] if step.does_only(fit) else self._apart(step)
        return []

    def _apart(self, step: Step) -> list[Step]:
        changes_folder = any(each.text.startswith("cd ") for each in step.commands)
        return [] if changes_folder else list(step.parts(_CHECKS))

    def _argv(self, parts: Sequence[Step]) -> Argv:
        """The plainest command that runs these parts of a script as the script would."""
        manager, text = self._manager, " && ".join(part.text for part in parts)
        if len(parts) == 1 and _PLAIN.fullmatch(text) and "=" not in text.partition(" ")[0]:
            words = tuple(shlex.split(text))
            if words[0] == manager and len(words) == 2 and words[1] in self._scripts.named:
                return (manager, "run", words[1])
            if words[0] == manager or (words[0] in ("node", "npm", "npx") and not self._berry):
                return words
            # `yarn run` prefers a script to a program of the same name.
            is_hidden = manager == "yarn" and words[0] in self._scripts.named
            if is_known_program(text) and not (self._berry or is_hidden or manager == "bun"):
                return (*_EXECUTE[manager], *words)
        if manager == "npm" and any(re.search(r"\bnpx |npm exec ", script) for script in self._scripts.named.values()):
            # An npx inside would take this for its own -c.
            text = f"unset npm_config_call; {text}"
        return ("yarn", "exec", text) if self._berry else (*_IN_SHELL[manager], text)

    def _compiler(self) -> Argv:
        settings = self._tsconfig
        if "typescript" not in self._own and "typescript" not in self._shared:
            return ()
        if not settings or (_CHECKS_NO_FILES.search(settings) and b'"include"' not in settings):
            return ()
        # Yarn Berry shows a member only the programs that it depends on itself.
        borrowed = self._berry and "typescript" not in self._own
        return (*_EXECUTE[self._manager], *(["--top-level"] if borrowed else []), "tsc", "--noEmit")
