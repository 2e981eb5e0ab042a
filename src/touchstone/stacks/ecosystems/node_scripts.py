"""What the scripts of a package.json do, step by step, with the scripts that they call."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from fnmatch import fnmatchcase

from touchstone.config.toml.document import Data, table
from touchstone.stacks.reader import string


class Kind(Enum):
    TEST = auto()
    """A test runner, or a program that we do not know."""
    SETUP = auto()
    LINT = auto()
    TYPES = auto()
    REPORT = auto()
    """Prints something, such as the coverage."""
    ELSEWHERE = auto()
    """Tests that need a browser or another runtime."""
    WAITS = auto()
    UNFIT = auto()
    """Needs the network, rewrites files, or measures."""
    HOOKS = auto()
    """Sets up a developer's checkout."""


_PROGRAMS = {
    Kind.TEST: """
        jest vitest mocha _mocha ava tap tape uvu jasmine lab qunit borp bnt nodeunit vows react-scripts ts-mocha
    """,
    Kind.SETUP: """
        rimraf rm del del-cli premove mkdir mkdirp cp cpy shx cd export chmod touch rollup webpack esbuild tsup tsdown
        tshy unbuild babel swc microbundle pkgroll bunchee patch-package
    """,
    Kind.LINT: """
        eslint xo standard semistandard ts-standard standardx jshint jslint jscs tslint oxlint biome prettier oxfmt
        dprint stylelint markdownlint markdownlint-cli2 remark eclint editorconfig-checker knip publint cspell gts
        depcheck dependency-check lockfile-lint installed-check template-oss-check evalmd es-check ls-engines sherif
    """,
    Kind.TYPES: "tsd tstyche vue-tsc svelte-check attw flow dtslint type-coverage check-dts",
    Kind.REPORT: "echo exit true false : printf",
    Kind.ELSEWHERE: """
        karma playwright cypress wdio testcafe web-test-runner wtr zuul airtap testem mochify pw-test playwright-test
        mocha-chrome mocha-headless-chrome mocha-phantomjs phantomjs nightwatch protractor polendina deno
    """,
    Kind.WAITS: "nodemon",
    Kind.UNFIT: """
        size-limit bundlesize bundlewatch aud audit-ci snyk nsp coveralls codecov codeclimate-test-reporter licensee
        automd doctoc
    """,
    Kind.HOOKS: "husky simple-git-hooks lefthook only-allow is-ci in-publish not-in-publish safe-publish-latest",
}
_KIND_OF = {program: kind for kind, programs in _PROGRAMS.items() for program in programs.split()}
# What a script's name says of the steps that no program's name explains. The first that fits decides.
_NAMES = {
    Kind.UNFIT: "size audit bench benchmark coveralls codecov fix",
    Kind.TYPES: "types type typecheck typings typescript dts tsd tsc flow",
    Kind.LINT: "lint eslint prettier format fmt style spell spellcheck",
    Kind.ELSEWHERE: "browser browsers karma cypress playwright sauce deno",
    Kind.SETUP: "build compile clean bundle generate prepare",
}
_QUOTED = r""""(?:[^"\\]|\\.)*"|'[^']*'"""
_TOKEN = re.compile(rf"{_QUOTED}|\\.|&&|\|\||.", re.DOTALL)
_WORD = re.compile(rf"""(?:{_QUOTED}|\S)+""")
_VARIABLES = re.compile(rf"""(?:(?:cross-env|env)\s+)?(?:\w+=(?:{_QUOTED}|[^\s"'])*\s+)*""")
_STARTS_PROGRAM = re.compile(
    r"(?:(?:npx|bunx|(?:npm|pnpm|yarn) (?:exec|dlx)|bun x|(?:pnpm|yarn|bun)(?: run)?)(?: +-\S+)* +)?"
)
_COVERAGE = re.compile(r"(?:nyc|c8)\s.*?(?=\b(?:npm|pnpm|yarn) )")
_CALL = re.compile(
    r"(?:(?:npm|bun)(?: -s| --silent)? run(?:-script)?|npm(?= t(?:est)?\b)|(?:pnpm|yarn)(?: -s| --silent)?(?: run)?)"
    r"(?: -s| --silent| --if-present)* (\S+)(.*)|node --run[ =](\S+)(.*)",
    re.DOTALL,
)
_CALLS_SEVERAL = ("run-s", "run-p", "npm-run-all", "npm-run-all2", "concurrently", "conc")
_IN_MEMBERS = re.compile(
    r"(?<!\S)(?:turbo|nx|lerna|yarn workspaces?) "
    r"|^(?:npm|pnpm|bun) .*(?<!\S)(?:-r|-F|-ws?|--filter|--recursive|--workspaces?)\b"
)
_WATCHES = re.compile(r" --watch(?:All)?(?:=true)?(?!\S)(?! false)|(?<=vitest) (?:watch|dev|--ui)\b")
_UPDATES = re.compile(r" (?:-u|--update|--updateSnapshot|--update-snapshots)(?!\S)")
_REWRITES = re.compile(
    r"--(?:fix|write|apply)(?!\S)|\bprettier\b.* -w\b|\b(?:gts fix|dprint fmt)|oxfmt(?!.*--check)"
    r"|\bremark .* (?:--output|-[a-z]*o[a-z]*)(?!\S)"
)
_UPLOADS = re.compile(r"\s*\|\s*\S*(?:coveralls|codecov)\S*$")
_ONLINE = re.compile(r"^(?:npx \S*npm\S*|npm|pnpm|yarn(?: npm)?|bun) (?:audit|outdated|install|ci|i)\b")
_ONLY_TIDIES = re.compile(r"(?:shx )?(?:rimraf|rm|del|del-cli|premove|mkdirp?|cd) ")
_WRAPPED_RUNNER = re.compile(r"(?:nyc|c8|node|tsx|bun)(?: .*)? (?:--test|_?mocha|ava|tape?|jest|uvu)(?!\S)")
_MOST_CALLS = 100
_MOST_CHARACTERS = 4_000


@dataclass(frozen=True)
class Step:
    """A command. One that calls scripts has their `steps`. `is_edited` if `text` is not what the script says."""

    text: str
    kind: Kind = Kind.TEST
    steps: tuple["Step", ...] = ()
    is_edited: bool = False

    @property
    def commands(self) -> list["Step"]:
        return [each for step in self.steps for each in step.commands] if self.steps else [self]

    @property
    def kinds(self) -> set[Kind]:
        return {each.kind for each in self.commands}

    def does_only(self, kinds: Collection[Kind]) -> bool:
        """Whether it can be run as it is, for these kinds of step."""
        if not self.steps:
            return self.kind in kinds or self.kind is Kind.REPORT
        return all(step.does_only(kinds) and not step.is_edited for step in self.steps)

    def parts(self, kinds: Collection[Kind]) -> Iterator["Step"]:
        """The largest parts that do only these kinds of step."""
        if self.does_only(kinds):
            yield from [self] if self.kinds.intersection(kinds) else []
            return
        parts = [part for step in self.steps for part in step.parts(kinds)]
        if any(step.text.startswith("cd ") for step in self.steps) and parts:
            yield Step(f"({' && '.join(part.text for part in parts)})", steps=tuple(parts))
        else:
            yield from parts


class Scripts:
    def __init__(self, manifest: Data, manager: str = "npm", *, compiler_emits: bool = True) -> None:
        self.named = {name: string(script) for name, script in table(manifest.get("scripts")).items()}
        self._manager, self._compiler_emits = manager, compiler_emits
        self._calls_left = 0

    def step(self, name: str) -> Step:
        """The script as one step. One that is missing does nothing."""
        self._calls_left = _MOST_CALLS
        return self._script(name, f"{self._manager} run {name}", "", ())

    def only_builds(self, name: str) -> bool:
        step = self.step(name)
        waits = any(_WATCHES.search(each.text) or each.is_edited for each in step.commands)
        return not waits and not step.kinds <= {Kind.REPORT, Kind.HOOKS, Kind.LINT} and not _has_runner(step)

    def sets_up(self, name: str) -> bool:
        """Whether a script that an install runs could matter to a gate."""
        step = self.step(name)
        return not step.kinds <= {Kind.REPORT, Kind.HOOKS} and (name != "prepublish" or not _has_runner(step))

    def includes(self, argv: Sequence[str], name: str) -> bool:
        """Whether a gate's command runs the build script, or a part of it that makes something."""
        texts = {each.text for each in self._gate(argv).commands if each.kind is not Kind.REPORT}
        return any(each.text in texts and not _ONLY_TIDIES.match(each.text) for each in self.step(name).commands)

    def test_commands(self, argv: Sequence[str]) -> list[str]:
        return [each.text for each in self._gate(argv).commands if each.kind is Kind.TEST]

    def delegates(self, name: str) -> bool:
        return any(_IN_MEMBERS.search(each.text) for each in self.step(name).commands)

    def _gate(self, argv: Sequence[str]) -> Step:
        self._calls_left = _MOST_CALLS
        text = argv[-1] if " " in argv[-1] else " ".join(argv)
        return Step(text, steps=tuple(self._step(each, ("test",)) for each in _split(text)))

    def _script(self, name: str, text: str, arguments: str, callers: tuple[str, ...]) -> Step:
        self._calls_left -= 1
        if name in callers or self._calls_left < 0 or len(self.named.get(name, "")) > _MOST_CHARACTERS:
            return Step(text)
        steps = [
            self._step(command, (*callers, each))
            for each in ((f"pre{name}", name, f"post{name}") if name in self.named else ())
            for command in _split(self.named.get(each, "")[:_MOST_CHARACTERS] + (arguments if each == name else ""))
        ]
        return Step(text, Kind.REPORT, tuple(steps))

    def _step(self, text: str, callers: tuple[str, ...]) -> Step:
        variables = _matched(_VARIABLES, text)
        command = text.removeprefix(variables)
        if steps := self._calls(command.removeprefix(_matched(_COVERAGE, command)), callers):
            return Step(text, steps=tuple(_with_variables(variables, step) for step in steps))
        kind = self._kind(command, callers)
        if kind is not Kind.TEST:
            return Step(text, Kind.WAITS if _WATCHES.search(text) else kind)
        once = _UPLOADS.sub("", _WATCHES.sub("", text))
        once = _UPDATES.sub("", once) if re.search(r"\b(?:jest|vitest|ava)\b", once) else once
        return Step(once, kind, is_edited=once != text)

    def _calls(self, command: str, callers: tuple[str, ...]) -> list[Step]:
        """The package's scripts that the command runs, if that is all that it does."""
        if _IN_MEMBERS.search(command) or re.search(r"[|&<>`]", re.sub(_QUOTED, "", command)):
            return []
        program, *words = [word.strip("\"'") for word in _WORD.findall(command)] or [""]
        if program in _CALLS_SEVERAL:
            patterns = [re.sub(r"^(?:npm|pnpm|yarn|bun)(?::| run | )", "", w) for w in words if not w.startswith("-")]
            found = [self._matching(pattern) for pattern in patterns]
            names = [name for each in found for name in each] if all(found) else []
        elif call := _CALL.fullmatch(command):
            name = (call[1] or call[3]).strip("\"'")
            if name in self.named:
                arguments = re.sub(
                    r"^(?: +(?:-s|--silent|--if-present)\b)*(?: +--(?!\S))?", "", call[2] or call[4] or ""
                )
                return [self._script(name, command, arguments, callers)]
            starts = re.fullmatch(r"/\^([\w:-]+)(?:\.[*+])?/", name)
            names = self._matching(f"{starts[1]}**") if starts else []
        else:
            return []
        return [self._script(name, f"{self._manager} run {name}", "", callers) for name in names if name not in callers]

    def _matching(self, pattern: str) -> list[str]:
        """A single `*` stays between colons."""
        names = (name for name in self.named if fnmatchcase(name, pattern))
        return [name for name in names if "**" in pattern or name.count(":") == pattern.count(":")]

    def _kind(self, command: str, callers: tuple[str, ...]) -> Kind:
        program, words = _program(command), command.split()
        hints = [kind for kind in map(_kind_of_name, reversed(callers)) if kind]
        # A build that only serves a size check is left out with it.
        named = next((kind for kind in hints if kind in (Kind.UNFIT, Kind.ELSEWHERE)), hints[0] if hints else None)
        known = Kind.TEST if _WRAPPED_RUNNER.match(command) else _KIND_OF.get(program)
        if known is Kind.REPORT and re.search(r"[|>]", re.sub(_QUOTED, "", command)):
            known = None
        if _ONLINE.search(command) or (known is not Kind.TEST and _REWRITES.search(command)):
            return Kind.UNFIT
        needs_bun = words[:1] == ["bun"] and self._manager != "bun"
        if needs_bun or re.search(r" --browser\b(?!\S*[= ]false)", command):
            return Kind.ELSEWHERE
        if program in ("tsc", "tsgo"):
            checks = named in (Kind.TYPES, Kind.LINT) or self._only_checks(command, callers[-1])
            return Kind.TYPES if checks else Kind.SETUP
        if program in ("nyc", "c8", "istanbul") and words[1:2] in (["report"], ["check-coverage"]):
            return Kind.UNFIT if _UPLOADS.search(command) else Kind.REPORT
        if _IN_MEMBERS.search(command) and not any(word.startswith("test") for word in words):
            named = next(filter(None, map(_kind_of_name, words)), named)
        if program == "cat" and _UPLOADS.search(command):
            return Kind.UNFIT
        if known is Kind.SETUP:
            return named or known
        return known or named or (Kind.SETUP if callers[-1].startswith(("pre", "post")) else Kind.TEST)

    def _only_checks(self, compiler: str, script: str) -> bool:
        """Whether nothing needs what a call of tsc writes. Declarations may feed the next step of a build."""
        if re.search(r"--noEmit\b(?! false)", compiler, re.IGNORECASE):
            return True
        if self._compiler_emits or re.search(
            r" (?:-p|--project|--outDir|--noEmit|-b|--build) (?!-|\.(?: |$))", compiler
        ):
            return False
        programs = map(_program, _split(self.named.get(script, "")[:_MOST_CHARACTERS]))
        alone = all(program == "tsc" or _KIND_OF.get(program) is Kind.TYPES for program in programs)
        return alone or _kind_of_name(script) is not Kind.SETUP


def _kind_of_name(name: str) -> Kind | None:
    words = re.split(r"[^a-z]+", re.sub("^(?:pre|post)(?=lint|build)", "", name).lower())
    if words[0] in ("build", "compile", "bundle"):
        return Kind.SETUP
    return next((kind for kind, names in _NAMES.items() if any(word in names.split() for word in words)), None)


def _program(command: str) -> str:
    words = command.removeprefix(_matched(_STARTS_PROGRAM, command)).split()
    path = words[1] if words[:1] == ["node"] and "node_modules/" in "".join(words[1:2]) else "".join(words[:1])
    return re.sub(r"\.[cm]?js$|(?<=.)@.*", "", path.strip("()\"'").rpartition("/")[2])


def is_known_program(command: str) -> bool:
    """Whether the command starts with the bare name of a program that packages provide."""
    program = command.partition(" ")[0]
    return program in ("tsc", "nyc", "c8") or _KIND_OF.get(program) in (Kind.TEST, Kind.LINT, Kind.TYPES)


def _has_runner(step: Step) -> bool:
    return any(_KIND_OF.get(_program(each.text)) is Kind.TEST and " build" not in each.text for each in step.commands)


def _with_variables(variables: str, step: Step) -> Step:
    if not variables:
        return step
    return replace(step, text=variables + step.text, steps=tuple(_with_variables(variables, s) for s in step.steps))


def _matched(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.match(text)
    return found[0] if found else ""


def _split(script: str) -> list[str]:
    """The commands that `&&` and `;` join. A script with a condition or a loop stays whole."""
    if re.search(r"(?:^|[;&]\s*)(?:if|for|while|case|\{) |\$\?", script):
        return [script]
    commands, depth = [""], 0
    for token in _TOKEN.findall(script):
        depth += (token == "(") - (token == ")")
        if token in ("&&", ";", "\n") and depth <= 0:
            commands.append("")
        else:
            commands[-1] += token
    return [command.strip() for command in commands if command.strip()]
