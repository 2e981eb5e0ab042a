"""Reads a Python project's name and dependencies from every file that may hold them. A setup.py is never run."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from touchstone.config.toml.document import Data, array, table
from touchstone.stacks.folders import follow, join, parent
from touchstone.stacks.model import Requirement
from touchstone.stacks.reader import dig, string, strings
from touchstone.stacks.scan import Scan

REQUIREMENTS_FILE = re.compile(r"(?:[\w.-]+[-_.])?requirements(?:[-_.][\w.-]+)?\.(?:txt|in)")
_NAMED = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?\s*(@.*|[(<>=!~][^;]*|)(?:;.*)?", re.ASCII)
_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(\S.*)")
_LOCAL = re.compile(r"(?:file:(?:///\$\{PROJECT_ROOT\}/|//(?=\.))?|\{root:uri\}/|(?=\.))([^#;\[]*).*")
_MOST_FILES = 200


@dataclass
class Metadata:
    name: str = ""
    requirements: dict[str, Requirement] = field(default_factory=dict)
    pins: dict[str, str] = field(default_factory=dict)
    """Exact versions from requirements and constraints files."""
    folders: set[str] = field(default_factory=set)
    """Where its dependencies by path are."""

    def add(self, name: str, path: str, versions: str) -> None:
        name = canonicalize_name(name)
        if name not in self.requirements or (versions and not self.requirements[name].versions):
            self.requirements[name] = Requirement(path, versions)

    def add_line(self, line: str, path: str, folder: str) -> bool:
        """Take a PEP 508 requirement, a path or an address; False if the line is none of them."""
        line = re.sub(r"^(?:-e|--editable)[\s=]*(.*)", lambda found: unquoted(found[1]), line.strip())
        named = _NAMED.fullmatch(line)
        if named:
            self.add(named[1], path, "" if named[2].startswith("@") else named[2].strip())
        place = named[2].lstrip("@ ") if named else line
        if local := _LOCAL.fullmatch(place):
            self.folders.add(follow(folder, unquote(local[1].strip())))
        elif not named and "/" in line and "://" not in line:
            self.folders.add(follow(folder, line.partition("[")[0]))
        return bool(named or local or "/" in line or line.startswith("-") or not line)


def requirements_files(scan: Scan, folder: str) -> list[str]:
    tree, nested = scan.tree, join(folder, "requirements")
    paths = [join(folder, name) for name in tree.names_in(folder) if REQUIREMENTS_FILE.fullmatch(name)]
    paths += [join(nested, name) for name in tree.names_in(nested) if name.endswith((".txt", ".in"))]
    return sorted(paths, key=lambda path: path != join(folder, "requirements.txt"))


def read_metadata(scan: Scan, folder: str) -> Metadata:
    metadata = Metadata()
    _read_pyproject(metadata, scan.read.toml(join(folder, "pyproject.toml")), folder)
    if "project" not in scan.read.toml(join(folder, "pyproject.toml")):
        _read_setuptools(metadata, scan, folder)
    pipfile = scan.read.toml(join(folder, "Pipfile"))
    _read_tables(metadata, [pipfile.get("packages"), pipfile.get("dev-packages")], join(folder, "Pipfile"))
    _read_files(metadata, scan, folder)
    return metadata


def source_folders(sources: object, folder: str) -> Iterator[str]:
    """The paths in a dependency's source: a table, or an array of them."""
    paths = (string(dig(source, "path")) for source in array(sources) or [sources])
    return (follow(folder, path) for path in paths if path)


def _read_pyproject(metadata: Metadata, data: Data, folder: str) -> None:
    path, poetry = join(folder, "pyproject.toml"), table(dig(data, "tool", "poetry"))
    metadata.name = string(dig(data, "project", "name")) or string(poetry.get("name"))
    grouped = (("project", "optional-dependencies"), ("dependency-groups",), ("tool", "pdm", "dev-dependencies"))
    lists = [dig(data, "project", "dependencies"), dig(data, "tool", "uv", "dev-dependencies")]
    lists += [group for key in grouped for group in table(dig(data, *key)).values()]
    # Hatch's hooks hold the dependencies that are filled in at build time.
    for hook in table(dig(data, "tool", "hatch", "metadata", "hooks")).values():
        lists += [dig(hook, "dependencies"), *table(dig(hook, "optional-dependencies")).values()]
    for line in (line for lines in lists for line in strings(lines)):
        metadata.add_line(line, path, folder)
    groups = [dig(group, "dependencies") for group in table(poetry.get("group")).values()]
    _read_tables(metadata, [poetry.get("dependencies"), poetry.get("dev-dependencies"), *groups], path)


def _read_tables(metadata: Metadata, tables: Iterable[object], path: str) -> None:
    for name, spec in (entry for each in tables for entry in table(each).items() if entry[0] != "python"):
        versions = (string(each) or string(dig(each, "version")) for each in array(spec) or [spec])
        metadata.add(name, path, "||".join(filter(None, versions)))
        metadata.folders.update(source_folders(spec, parent(path)))


def _read_setuptools(metadata: Metadata, scan: Scan, folder: str) -> None:
    path = join(folder, "setup.cfg")
    settings = scan.read.ini(path)
    metadata.name = metadata.name or string(dig(settings, "metadata", "name"))
    blocks = [dig(settings, "options", "install_requires"), *table(settings.get("options.extras_require")).values()]
    for line in (line for block in blocks for line in string(block).splitlines()):
        metadata.add_line(_without_comment(line), path, folder)
    path = join(folder, "setup.py")
    arguments = setup_arguments(scan.read.python(path))
    metadata.name = metadata.name or next(iter(arguments.get("name", ())), "")
    for key in ("install_requires", "extras_require", "tests_require"):
        for line in arguments.get(key, ()):
            metadata.add_line(line, path, folder)


def setup_arguments(nodes: list[ast.AST]) -> dict[str, list[str]]:
    """The text that is written out in each argument of `setup()`, or in the variable that it names."""
    variables = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}

    def texts(node: ast.AST) -> list[str]:
        node = variables.get(node.id, node) if isinstance(node, ast.Name) else node
        groups = node.values if isinstance(node, ast.Dict) else [node]
        items = [item for group in groups for item in getattr(group, "elts", [group])]
        return [item.value for item in items if isinstance(item, ast.Constant) and isinstance(item.value, str)]

    calls = [node for node in nodes if isinstance(node, ast.Call)]
    setups = [call for call in calls if getattr(call.func, "id", getattr(call.func, "attr", "")) == "setup"]
    return {argument.arg or "": texts(argument.value) for call in setups for argument in call.keywords}


def _read_files(metadata: Metadata, scan: Scan, folder: str) -> None:
    queue = [(path, True) for path in requirements_files(scan, folder)]
    for path, installs in queue:
        found = Metadata()
        for number, line in logical_lines(scan.read.text(path)):
            if include := _INCLUDE.fullmatch(line):
                entry = (
                    follow(parent(path), unquoted(include[2])),
                    installs and include[1] in ("-r", "--requirement"),
                )
                queue += [entry] if entry not in queue and len(queue) < _MOST_FILES else []
            elif not found.add_line(re.split(r"\s--?[a-zA-Z]", line)[0], path, folder):
                message = 'this line was skipped, as it is no requirement; write it like "name==1.2"'
                scan.read.warn("manifest-broken", path, message, number)
        for name, requirement in found.requirements.items():
            if requirement.versions.startswith("=="):
                metadata.pins.setdefault(name, requirement.versions)
            if installs:
                metadata.add(name, path, requirement.versions)
        metadata.folders |= found.folders


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    pending = ""
    for number, line in enumerate([*text.splitlines(), ""], 1):
        pending += _without_comment(line)
        if pending.endswith("\\"):
            pending = pending[:-1] + " "
        else:
            yield number, pending.strip()
            pending = ""


def unquoted(value: str) -> str:
    """pip splits an option's line as a shell does, so a path there may be in quotes."""
    return value[1:-1] if value[:1] in ("'", '"') and value.endswith(value[0]) else value


def _without_comment(line: str) -> str:
    return re.split(r"(?:^|\s)#", line)[0].strip()
