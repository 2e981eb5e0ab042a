"""The gates that a JavaScript package really has."""

import re
from collections.abc import Collection, Iterator, Mapping

from touchstone.config.toml.document import Data, table
from touchstone.core.targets import TEST
from touchstone.stacks.folders import join
from touchstone.stacks.model import ProposedGate
from touchstone.stacks.package import gate
from touchstone.stacks.reader import string
from touchstone.stacks.survey import Survey

_TYPE_SCRIPTS = ("typecheck", "type-check", "check-types", "check:types", "test:types", "test:typecheck")
_EXECUTE = {"npm": ("npx",), "pnpm": ("pnpm", "exec"), "yarn": ("yarn", "run"), "bun": ("bun", "x")}
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_DOES_NOTHING = re.compile(r"\s*(?:(?:echo|exit|true|false|:)(?:\s.*)?)?", re.DOTALL)
_WAITS = re.compile(r"--watch(?:All)?(?:=true)?(?!\S)(?! false)|\b(?:vitest (?:watch|dev|--ui)|cypress open|nodemon)\b")
_CALLS_SCRIPT = re.compile(r"(?:(?:npm|bun) run|(?:pnpm|yarn)(?: run)?) ([\w:.-]+)(\s.*)?")
_IN_MEMBERS = re.compile(
    r"(?<!\S)(?:turbo|nx|lerna|yarn workspaces?) "
    r"|^(?:npm|pnpm|bun) .*(?<!\S)(?:-r|-F|-ws?|--filter|--recursive|--workspaces?)\b"
)
_REWRITES = re.compile(r"--(?:fix|write|apply)(?!\S)")
# Runners that watch unless they are told not to.
_RUN_ONCE = {r"(?:react-scripts|craco|react-app-rewired) test": "--watchAll=false", r"\bng test": "--watch=false"}
_CHECKS_NO_FILES = re.compile(rb'"files"\s*:\s*\[\s*\]')


def node_gates(
    survey: Survey, folder: str, top: str, manager: str | None, *, own: Collection[str], shared: Collection[str]
) -> list[ProposedGate]:
    """`own` are the package's dependencies, and `shared` are those of `top`, where it is installed from."""
    if manager is None:
        return []
    manifest = join(folder, "package.json")
    scripts = _scripts(survey.read.json(manifest))
    test = _script(scripts, manager, "test")
    if not test and any(map(_WAITS.search, _steps(scripts, "test"))):
        test = _script(scripts, manager, "test:ci", "test:run", "test:once")
        if not test:
            message = 'its test script waits for changes, so it is no gate; add a "test:ci" script that runs once'
            survey.read.warn("test-script-watches", manifest, message)
    compiler = _compiler(survey, folder, top, manager, own) if "typescript" in own or "typescript" in shared else ()
    types = _script(scripts, manager, *_TYPE_SCRIPTS)
    commands = (
        (test, TEST),
        (types, "package-script") if types else (compiler, "package-executable"),
        (_script(scripts, manager, "lint"), "package-script"),
        (_script(scripts, manager, "build"), "application-build"),
    )
    return [gate(argv, capability, install=bool(own or shared)) for argv, capability in commands if argv]


def delegates_tests(manifest: Data) -> bool:
    return any(map(_IN_MEMBERS.search, _steps(_scripts(manifest), "test")))


def _scripts(manifest: Data) -> dict[str, str]:
    return {name: string(script) for name, script in table(manifest.get("scripts")).items()}


def _script(scripts: Mapping[str, str], manager: str, *names: str) -> tuple[str, ...]:
    """The command for the first of the scripts that checks something and ends."""
    for name in names:
        steps = list(_steps(scripts, name))
        if steps and not any(_WAITS.search(step) or _REWRITES.search(step) for step in steps):
            flags = [flag for runner, flag in _RUN_ONCE.items() if re.search(runner, scripts[name])]
            flags = [] if re.search("--(?:no-)?watch", scripts[name]) else flags
            return (manager, "run", name, *(["--"] if flags and manager == "npm" else []), *flags)
    return ()


def _steps(scripts: Mapping[str, str], name: str) -> Iterator[str]:
    """The commands that a script runs, itself or through the package's other scripts."""
    names = [name]
    for each in names:
        for step in map(str.strip, re.split(r"&&|\|\||;", _QUOTED.sub("''", scripts.get(each, "")))):
            called = _CALLS_SCRIPT.fullmatch(step)
            if called and called[1] in scripts and called[1] not in names:
                names.append(called[1])
                yield from [step] if called[2] else []
            elif not _DOES_NOTHING.fullmatch(step):
                yield step


def _compiler(survey: Survey, folder: str, top: str, manager: str, own: Collection[str]) -> tuple[str, ...]:
    settings = survey.read.source(join(folder, "tsconfig.json"))
    if not settings or (_CHECKS_NO_FILES.search(settings) and b'"include"' not in settings):
        return ()
    # Yarn Berry shows a member only the programs that it depends on itself.
    borrowed = manager == "yarn" and "typescript" not in own and _is_berry(survey, top)
    return (*_EXECUTE[manager], *(["--top-level"] if borrowed else []), "tsc", "--noEmit")


def _is_berry(survey: Survey, folder: str) -> bool:
    named = string(survey.read.json(join(folder, "package.json")).get("packageManager"))
    return not named.startswith("yarn@1.") if named else survey.tree.has(folder, ".yarnrc.yml")
