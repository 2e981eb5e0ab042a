"""Requirements as values, read from lines and from requirements files."""

import posixpath
import re
from dataclasses import dataclass, field, replace
from datetime import datetime
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, canonicalize_version

from touchstone.core.errors import TouchstoneError
from touchstone.stacks.ecosystems.python_requirements import logical_lines, unquoted
from touchstone.stacks.folders import follow, parent
from touchstone.stacks.scan import Scan

_OPTION = re.compile(r"(--[a-z-]+|-[a-zA-Z])[\s=]*(.*)")
_PLACE = re.compile(r"(?:([\w.-]+)\s*(?:\[([^\]]*)\])?\s*@\s*)?(.+?)(?:\[([\w\s,.-]*)\])?\s*(?:;\s*(.*))?")
_OWN_FOLDER = re.compile(r"^(?:file:///\$\{PROJECT_ROOT\}|\{root:uri\})|^file:(?://)?(?=\.)|^file:(?!/)")
ARCHIVES = (".whl", ".tar.gz", ".zip", ".tgz", ".tar.bz2", ".tar.xz")
NEVER = "sys_platform == 'never'"
"""The marker of an override that keeps a package out."""


class CannotInstall(TouchstoneError):
    """These requirements cannot be met, although others may be."""

    def __init__(self, cause: str) -> None:
        super().__init__("install-failed", cause)


class NeedsNetwork(CannotInstall):
    """A build failed as it had no network."""


class Unreachable(CannotInstall):
    """An address did not answer, and may the next time."""


@dataclass(frozen=True)
class Need:
    """One requirement, from the file `origin`. It has a `url`, a `path` in the repository, or is in an index."""

    origin: str
    name: str = ""
    versions: str = ""
    extras: tuple[str, ...] = ()
    marker: str = ""
    url: str = ""
    path: str = ""
    index: str = ""
    fault: str = ""
    """Why its line cannot be read."""

    def __str__(self) -> str:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return f"{self.name or self.path or without_password(self.url)}{extras}{self.versions}"


@dataclass
class Indexes:
    """Where packages come from, and the hashes that the repository expects of them."""

    default: str = ""
    extra: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    """Addresses, or folders in the repository."""
    insecure_hosts: list[str] = field(default_factory=list)
    is_off: bool = False
    allows_prereleases: bool = False
    merges: bool = False
    """Whether the best version of any index wins, as with pip, and not the first index that has the name."""
    as_of: datetime | None = None
    """Releases up to then are preferred."""
    constraints: list[Need] = field(default_factory=list)
    overrides: list[Need] = field(default_factory=list)
    hashes: dict[tuple[str, str], set[str]] = field(default_factory=dict)

    def expect(self, name: str, version: str, hashes: list[str]) -> None:
        if digests := {each.removeprefix("sha256:") for each in hashes if each.startswith("sha256:")}:
            self.hashes.setdefault((canonicalize_name(name), canonicalize_version(version)), set()).update(digests)


def without_password(url: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", url)


def names_in(text: str) -> tuple[str, ...]:
    return tuple(map(canonicalize_name, re.findall(r"[\w.-]+", text)))


def parse(line: str, origin: str, folder: str) -> Need:
    """A requirement, an address, or a path from `folder`."""
    line = re.sub(r"^(?:-e|--editable)[\s=]*(.*)", lambda found: unquoted(found[1]), line.strip())
    try:
        named = Requirement(line)
        if not named.url and not line.endswith(ARCHIVES):
            extras, marker = names_in(" ".join(sorted(named.extras))), str(named.marker or "")
            return Need(origin, canonicalize_name(named.name), str(named.specifier), extras, marker)
    except InvalidRequirement:
        pass
    found = _PLACE.fullmatch(line)
    if not found or not ("/" in found[3] or found[3].startswith((".", "file:", "{")) or found[3].endswith(ARCHIVES)):
        shown = without_password(line)[:80]
        return Need(origin, shown, fault=f'{origin}: "{shown}" is no requirement; write it like "name==1.2"')
    place, egg = found[3], re.search(r"[#&]egg=([\w.-]+)", found[3])
    name = canonicalize_name(found[1] or (egg[1] if egg else ""))
    need = Need(origin, name, extras=names_in(found[2] or found[4] or ""), marker=found[5] or "")
    local = _OWN_FOLDER.sub("./", place)
    if "://" in local:
        return replace(need, url=place)
    return replace(need, path=follow(folder, unquote(local.partition("#")[0])))


@dataclass
class Lines:
    """Reads lines as pip does. Their options go to `indexes`, and the files that they name to `files`."""

    scan: Scan
    indexes: Indexes
    files: set[str] = field(default_factory=set)

    def of_file(self, path: str, folder: str, within: set[str] | None = None) -> list[Need]:
        within = set() if within is None else within
        self.files.add(path)
        if path not in self.scan.tree.paths:
            return [Need(path, posixpath.basename(path), fault=f"{path} is included, but is not in the repository")]
        if path in within:
            return []
        within.add(path)
        rows = logical_lines(self.scan.read.text(path))
        return [need for _, row in rows for need in self.of_line(row, path, folder, within)]

    def of_line(self, line: str, origin: str, folder: str, within: set[str] | None = None) -> list[Need]:
        """pip finds an included file from the file that names it, and any other path from `folder`."""
        option = _OPTION.fullmatch(line)
        if not option or option[1] in ("-e", "--editable"):
            return [self._requirement(line, origin, folder)] if line else []
        value, indexes = unquoted(option[2]), self.indexes
        included = follow(parent(origin) if within else folder, value)
        match option[1]:
            case "-r" | "--requirement" if "://" in value:
                fault = f"{origin} includes {without_password(value)}, which is not a file of the repository"
                return [Need(origin, "requirements", fault=f"{fault}; commit a copy of it")]
            case "-r" | "--requirement":
                return self.of_file(included, folder, within)
            case "-c" | "--constraint":
                indexes.constraints += self.of_file(included, folder, within)
            case "-i" | "--index-url":
                indexes.default = value
            case "--extra-index-url":
                indexes.extra.append(value)
            case "-f" | "--find-links":
                nearby = included if included in self.scan.tree.folders else follow(folder, value)
                indexes.links.append(value if "://" in value else nearby)
            case "--trusted-host":
                indexes.insecure_hosts.append(value)
            case "--no-index":
                indexes.is_off = True
            case "--pre":
                indexes.allows_prereleases = True
        return []

    def _requirement(self, line: str, origin: str, folder: str) -> Need:
        need = parse(re.split(r"\s--[a-z]", line)[0], origin, folder)
        if need.versions.startswith("=="):
            self.indexes.expect(need.name, need.versions.lstrip("="), re.findall(r"--hash[=\s]+(\S+)", line))
        return need
