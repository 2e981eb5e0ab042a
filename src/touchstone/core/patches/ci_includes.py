"""Finds the files of a repository that GitLab's CI definition includes, or starts as child pipelines."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase

import yaml

_EVERY_FILE = "*"
_MOST_FILES, _LARGEST_BYTES = 1_000, 4_000_000
_VARIABLE = re.compile(r"\$\[\[.*?\]\]|\$\{\w+\}|\$\w+|%\w+%")
_WILDCARD = re.compile(r"\*+/?")
_RAW_FILE = re.compile(r"/raw/[^/]+/([^?]+)")


class _Unreadable(Exception):
    """What a file includes cannot be told."""


def can_be_included(path: str) -> bool:
    return path.lower().endswith((".yml", ".yaml"))


def included(roots: Collection[str], paths: Collection[str], read: Callable[[str], bytes]) -> Callable[[str], bool]:
    """A test of whether a path, new or among the `paths`, is one of the `roots` or is included from one."""
    waiting = {path for path in paths if can_be_included(path)}
    patterns: set[str] = set()
    fresh, count = {_pattern(root) for root in roots}, 0
    try:
        while fresh and _EVERY_FILE not in patterns:
            patterns |= fresh
            files = {path for path in waiting if _matches(fresh, path)}
            waiting -= files
            if (count := count + len(files)) > _MOST_FILES:
                raise _Unreadable
            fresh = {_pattern(name) for path in files for name in _names_in(read(path))} - patterns
    except _Unreadable:
        patterns = {_EVERY_FILE}
    return lambda path: can_be_included(path) and _matches(patterns, path)


def _matches(patterns: Collection[str], path: str) -> bool:
    return any(fnmatchcase(path.casefold(), pattern) for pattern in patterns)


def _pattern(name: str) -> str:
    """A variable could hold anything. Every wildcard crosses folders, which is more than GitLab's single `*` does."""
    path = posixpath.normpath(f"/{_VARIABLE.sub('*', name.strip()).lstrip('/')}")[1:]
    return _WILDCARD.sub("*", re.sub(r"[\[?]", r"[\g<0>]", path)).casefold()


def _names_in(content: bytes) -> Iterator[str]:
    """Reads every `include`, wherever it is: a hidden job's can be reached by `extends`."""
    if len(content) > _LARGEST_BYTES:
        raise _Unreadable
    try:
        documents = list(yaml.compose_all(content, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        raise _Unreadable from None
    entries = [pair for node in _reached(documents, ()) if isinstance(node, yaml.MappingNode) for pair in node.value]
    includes = [value for key, value in entries if key.value == "include"]
    for node in _reached(includes, ("rules", "inputs")):
        if node.tag == "!reference":
            raise _Unreadable
        if isinstance(node, yaml.SequenceNode):
            yield from (name for item in node.value for name in _local_names("local", item))
        elif isinstance(node, yaml.MappingNode):
            yield from (name for key, value in node.value for name in _local_names(key.value, value))
    yield from (name for node in includes for name in _local_names("local", node))


def _local_names(kind: object, node: yaml.Node) -> Iterator[str]:
    """A `project`, a `component` or an address may lead back to this repository, so their files count too."""
    if not isinstance(node, yaml.ScalarNode):
        return
    name = node.value
    if kind == "component":
        component = name.partition("@")[0].rpartition("/")[2]
        yield from (f"templates/{component}.yml", f"templates/{component}/template.yml")
    elif kind == "remote" or (kind == "local" and "://" in name):
        yield from _RAW_FILE.findall(name)
    elif kind in ("local", "file"):
        yield name


def _reached(start: list[yaml.Node], but_under: Collection[str]) -> Iterator[yaml.Node]:
    """Each node once, however many aliases lead to it."""
    seen, waiting = set(), list(start)
    while waiting:
        if id(node := waiting.pop()) in seen:
            continue
        seen.add(id(node))
        yield node
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            waiting += (value for key, value in node.value if key.value not in but_under)
