"""Reads tox's environments, from tox.ini, setup.cfg, tox.toml or pyproject.toml."""

import configparser
import re
import shlex
import textwrap
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, takewhile

from touchstone.config.toml.document import Data, array, table
from touchstone.stacks.folders import join
from touchstone.stacks.reader import Reader, dig, string, strings

_PYTHON_FACTOR = re.compile(r"(?:py|python)?(?:[23]\.?\d*)?")
_UNUSUAL_FACTOR = re.compile(
    r"pypy.*|jython|no.+|.*(?:min|minimal|minimum|mindeps|lowest|oldest|main|master|dev|devel|pre|nightly|latest)"
    r"|.*(?:docs?|lint|typing|mypy|flake8|style|stress|bench.*|integration|e2e)|win.*"
)
_CONDITION = re.compile(r"([\w!{},.\- ]+):\s+(.*)")
_REFERENCE = re.compile(r"\{\[([^\]]+)\](\w+)\}")
_SHELL_SIGN = re.compile(r"[|&;<]|\d?>")
_MOST_NAMES = 500
_MOST_ROWS = 1_000


@dataclass
class Task:
    """Commands that a project runs, with what it installs for them. `lines` are as in a requirements file."""

    path: str
    name: str
    commands: list[list[str]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    services: list[str] = field(default_factory=list)
    is_for_tests: bool = False

    def arguments_of(self, program: str) -> list[str] | None:
        """What follows `program` in the first command that runs it."""
        for words in self.commands:
            at = words.index(program) if program in words else -1
            if at == 0 or (at > 0 and words[at - 1] not in ("-e", "-s") and {"-m", "run"} & set(words[:at])):
                return words[at + 1 :]
        return None


def words_of(command: str) -> list[str]:
    """The words of its first command, up to a pipe or a redirection."""
    try:
        return list(takewhile(lambda word: not _SHELL_SIGN.match(word), shlex.split(command, comments=True)))
    except ValueError:
        return []


def tox_tasks(read: Reader, folder: str, python: str) -> Iterator[Task]:
    """The environment that tests on `python`, such as "3.12", and then those that have a name of their own."""
    pyproject = join(folder, "pyproject.toml")
    for path in (join(folder, "tox.ini"), join(folder, "setup.cfg")):
        if any(name.startswith("testenv") for name in read.ini(path)):
            yield from _ini_tasks(path, read.ini(path), python)
            return
    native = table(dig(read.toml(pyproject), "tool", "tox"))
    if isinstance(legacy := native.get("legacy_tox_ini"), str):
        yield from _ini_tasks(pyproject, _embedded(legacy), python)
    elif native:
        yield from _toml_tasks(pyproject, native, python)
    elif data := read.toml(join(folder, "tox.toml")):
        yield from _toml_tasks(join(folder, "tox.toml"), data, python)


def _embedded(text: str) -> Data:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        parser.read_string(textwrap.dedent(text))
    return {name: dict(section) for name, section in parser.items()}


def _expanded(text: str) -> Iterator[str]:
    """`py{310-311},docs` gives py310, py311 and docs."""
    pending = [each.strip() for each in re.findall(r"(?:[^,\n{]|\{[^}]*\})+", text)][::-1]
    while pending:
        name = pending.pop()
        if braces := re.search(r"\{([^{}]*)\}", name):
            choices = [each for part in braces[1].split(",") for each in _counted(part.strip())]
            pending += [name[: braces.start()] + each + name[braces.end() :] for each in reversed(choices)]
        elif name and not name.startswith("#"):
            yield name


def _counted(part: str) -> list[str]:
    span = re.fullmatch(r"(\d{1,3})-(\d{1,3})", part)
    return [str(number) for number in range(int(span[1]), int(span[2]) + 1)] if span else [part]


def _names(text: str) -> list[str]:
    return list(islice(_expanded(text), _MOST_NAMES))


def _test_environment(listed: Sequence[str], python: str) -> tuple[str, set[str]]:
    """The name and factors of the plainest environment for this Python. Of equals, the last is newest."""
    own = {"py", "py3", python, f"py{python}", f"py{python.replace('.', '')}"}
    usual = [name for name in listed if not any(map(_UNUSUAL_FACTOR.fullmatch, name.split("-")))]
    tests = [name for name in usual if any(map(_PYTHON_FACTOR.fullmatch, name.split("-")))]
    tests = tests or [name for name in usual if re.fullmatch(r"(?:py|unit)?tests?|unit", name)]
    matching = [name for name in tests if own & set(name.split("-"))] or tests or ["py"]
    name = min(reversed(matching), key=lambda each: each.count("-"))
    return name, own | {factor for factor in name.split("-") if not _PYTHON_FACTOR.fullmatch(factor)}


def _applies(condition: str, factors: Collection[str]) -> bool:
    return any(
        all((factor.lstrip("!") in factors) != factor.startswith("!") for factor in choice.split("-"))
        for choice in _names(condition)
    )


def _plain(text: str) -> str:
    """Fills in the substitutions whose values are known."""
    text = re.sub(r"\{(?:toxinidir|tox_root)\}", ".", text).replace("{/}", "/").replace("{:}", ":")
    text = re.sub(r"\{env_?python\}", "python", re.sub(r"\{env_?bin_?dir\}/", "", text))
    return re.sub(r"\{(?:posargs|env:\w+)(?::([^{}]*))?\}", lambda found: found[1] or "", text)


def _ini_tasks(path: str, data: Data, python: str) -> Iterator[Task]:
    core = table(data.get("tox") or data.get("tox:tox"))
    sections = {
        name: table(section)
        for title, section in data.items()
        if title.startswith("testenv:")
        for name in _names(title.removeprefix("testenv:"))
    }

    def task(name: str, factors: Collection[str]) -> Task:
        def rows(*keys: str) -> list[str]:
            places = (sections.get(name, {}), table(data.get("testenv")))
            text = next((string(place[key]) for place in places for key in keys if key in place), "")
            return list(islice(_rows(text, factors, data), _MOST_ROWS))

        settings = (row.partition("=") for row in rows("setenv", "set_env"))
        return Task(
            path,
            name,
            commands=[words_of(row.removeprefix("- ")) for row in rows("commands")],
            lines=rows("deps"),
            extras=re.findall(r"[\w.-]+", " ".join(rows("extras"))),
            groups=re.findall(r"[\w.-]+", " ".join(rows("dependency_groups"))),
            variables={key.strip(): value.strip() for key, _, value in settings},
        )

    listed = _names(string(core.get("envlist") or core.get("env_list")))
    tests = task(*_test_environment(listed or list(sections), python))
    tests.is_for_tests = True
    yield tests
    yield from (task(name, name.split("-")) for name in dict.fromkeys([*sections, *listed]) if name != tests.name)


def _rows(text: str, factors: Collection[str], data: Data, depth: int = 3) -> Iterator[str]:
    for line in text.replace("\\\n", " ").splitlines():
        row = re.split(r"(?:^|\s)#", line)[0].strip()
        if conditional := _CONDITION.fullmatch(row):
            row = conditional[2] if _applies(conditional[1], factors) else ""
        if depth and (reference := _REFERENCE.search(row)):
            filled = row.replace(reference[0], string(dig(data, reference[1], reference[2])), 1)
            yield from _rows(filled, factors, data, depth - 1)
        elif row := _plain(row):
            yield row


def _toml_tasks(path: str, data: Data, python: str) -> Iterator[Task]:
    def task(name: str) -> Task:
        own = table(data.get("env_run_base")) | table(dig(data, "env", name))
        return Task(
            path,
            name,
            commands=[list(map(_plain, _items(command, data))) for command in array(own.get("commands"))],
            lines=list(map(_plain, _items(own.get("deps"), data))),
            extras=_items(own.get("extras"), data),
            groups=_items(own.get("dependency_groups"), data),
            variables={key: _plain(string(value)) for key, value in table(own.get("set_env")).items()},
        )

    named = list(table(data.get("env")))
    tests = task(_test_environment(strings(data.get("env_list")) or named, python)[0])
    tests.is_for_tests = True
    yield tests
    yield from (task(name) for name in named if name != tests.name)


def _items(value: object, data: Data) -> list[str]:
    """An array's strings, with the defaults and references that tox would put in."""
    found = []
    for item in array(value) or [value]:
        place = strings(dig(item, "of")) or ["env", string(dig(item, "env")), string(dig(item, "key"))]
        referred = dig(data, *(place[2:] if place[:2] == ["tool", "tox"] else place))
        found += [item] if isinstance(item, str) else strings(dig(item, "default") or referred)
    return found
