"""What a target needs, from its package managers, its enabled gates and its files."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from touchstone.config.schema import Gate, Target
from touchstone.stacks.reader import Reader
from touchstone.stacks.tree import Tree
from touchstone.toolchains.catalog import TOOL_OF_PROGRAM, TOOLS, TOOLS_OF_MANAGER
from touchstone.toolchains.declared import compiled, node, python
from touchstone.toolchains.declared.native import native
from touchstone.toolchains.declared.place import Place
from touchstone.toolchains.need import Need
from touchstone.toolchains.ranges import parse

_SHELLS = ("sh", "bash", "dash", "zsh")
_STARTED_BY_SHELL = re.compile(r"(?:^|[;&|(\n])[ \t]*(?:\w+=\S* +|exec +|env +)*([\w.+/-]+)")
_ONE_PYTHON = re.compile(r"python(3\.\d{1,2})")
_DECLARED = {
    "python": python.python,
    "uv": python.uv,
    "poetry": python.poetry,
    "pdm": python.pdm,
    "go": compiled.go,
    "rust": compiled.rust,
    "maven": compiled.maven,
    "gradle": compiled.gradle,
    "dotnet": compiled.dotnet,
}


class Needs(NamedTuple):
    tools: tuple[Need, ...]
    """In the catalog's order."""
    libraries: frozenset[str]
    """Debian's names for the libraries that its dependencies are compiled against."""


def tools_of(target: Target) -> set[str]:
    """The tools that the target's settings call for. Its files may add a compiler and libraries."""
    gates = [gate for gate in target.validation if gate.enabled]
    names = {service for gate in gates for service in gate.services}
    for program in (program for gate in gates for program in _programs(gate)):
        names.add("python" if _ONE_PYTHON.fullmatch(program) else TOOL_OF_PROGRAM.get(program, ""))
    if _installs(target):
        names.update(*(TOOLS_OF_MANAGER[manager] for manager in target.package_managers))
    names &= TOOLS.keys()
    return names | {host for name in names if (host := TOOLS[name].runs_on)}


def provided_programs(target: Target) -> set[str]:
    """The programs that its gates get even where the machine lacks them. It reads nothing."""
    names = tools_of(target)
    started = {program for gate in target.validation if gate.enabled for program in _programs(gate)}
    listed = {program for name in names for program in (*TOOLS[name].programs, *TOOLS[name].also)}
    return listed | set(filter(_ONE_PYTHON.fullmatch, started))


def needs_of(target: Target, tree: Tree, read: Reader) -> Needs:
    place, certain = Place(tree, read, posixpath.normpath(target.path)), tools_of(target)
    built = native(place, certain if _installs(target) else certain & {"rust", "go"})
    words = (word for gate in target.validation if gate.enabled for word in gate.argv)
    scripts = node.scripts_started(place, words) if "node" in certain else []
    guessed = {
        *({"pnpm", "yarn", "bun", "make"} & {each for text in scripts for each in _STARTED_BY_SHELL.findall(text)}),
        *(("cc", "make") if built.compiling else ()),
        *(("cc",) if any(gate.enabled and "-race" in gate.argv for gate in target.validation) else ()),
        *(("python",) if "node" in built.compiling else ()),
        *(("rust",) if built.builds_rust else ()),
        *(("libpq",) if "libpq-dev" in built.libraries else ()),
    }
    names = certain | guessed
    needs = {name: _need(name, place, names)._replace(optional=name not in certain) for name in TOOLS if name in names}
    if "python" in built.compiling:
        needs["python"] = needs["python"]._replace(variant="headers")
    for program in (program for gate in target.validation if gate.enabled for program in _programs(gate)):
        if named := _ONE_PYTHON.fullmatch(program):
            line = parse(named[1])
            needs["python"] = needs["python"]._replace(wanted=line.narrowed(needs["python"].wanted), tolerated=line)
    return Needs(tuple(needs.values()), built.libraries)


def _need(name: str, place: Place, names: set[str]) -> Need:
    if name in _DECLARED:
        return _DECLARED[name](place)
    if name == "node":
        return node.node(place, names)
    if name == "java":
        return compiled.java(place, names)
    if TOOLS[name].runs_on == "node":
        return node.manager(place, name)
    return Need(name)


def _installs(target: Target) -> bool:
    return any(gate.enabled and gate.preparation == "locked-install" for gate in target.validation)


def _programs(gate: Gate) -> Iterator[str]:
    """The programs that a gate is seen to start from PATH, and the wrappers that stand for one."""
    for argv in filter(None, (gate.argv, gate.setup)):
        is_script = posixpath.basename(argv[0]) in _SHELLS and len(argv) > 2 and argv[1].endswith("c")
        for program in _STARTED_BY_SHELL.findall(argv[2]) if is_script else argv[:1]:
            yield posixpath.basename(program) if program.endswith(("/gradlew", "/mvnw")) else program
