"""Parses a tree's manifests. One that is absent reads as empty; one that is broken does too, with a warning."""

import ast
import configparser
import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar
from xml.etree import ElementTree

from touchstone.config.toml import document
from touchstone.config.toml.document import Data, array, table
from touchstone.core.errors import Problem
from touchstone.core.lazy import LazyModule
from touchstone.stacks.tree import LOCKFILE_BYTES, MANIFEST_BYTES, Tree, Unreadable

if TYPE_CHECKING:
    import yaml
else:
    yaml = LazyModule("yaml")

Parsed = TypeVar("Parsed")
_SYNTAX_ERRORS = (ValueError, SyntaxError, LookupError, RecursionError, MemoryError, configparser.Error)


def dig(data: object, *keys: str) -> Any:
    for key in keys:
        data = table(data).get(key)
    return data


def string(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def strings(value: object) -> list[str]:
    return [item.strip() for item in array(value) if isinstance(item, str)]


class Reader:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._parsed: dict[tuple[str, str], Any] = {}
        self.warnings: list[Problem] = []

    def warn(self, code: str, path: str, message: str, line: int | None = None) -> None:
        self.warnings.append(Problem(code, message, "warning", path, line))

    def text(self, path: str) -> str:
        return self._load(path, "text", _decode) or ""

    def lockfile(self, path: str) -> str:
        return self._load(path, "text", _decode, LOCKFILE_BYTES) or ""

    def source(self, path: str) -> bytes:
        """A file's bytes, for searching. One that cannot be read is empty, with no warning."""
        try:
            return self._tree.read(path) if path in self._tree.paths else b""
        except Unreadable:
            return b""

    def json(self, path: str, limit: int = MANIFEST_BYTES) -> Data:
        return self._table(path, "JSON", json.loads, limit)

    def toml(self, path: str) -> Data:
        return self._table(path, "TOML", document.loads)

    def yaml(self, path: str) -> Data:
        # The base loader leaves every value as text, so version 1.10 does not become 1.1.
        return self._table(path, "YAML", lambda text: yaml.load(text, yaml.BaseLoader) or {})

    def ini(self, path: str) -> Data:
        return self._table(path, "INI", _parse_ini)

    def xml(self, path: str) -> list[ElementTree.Element]:
        """Every element, without namespaces and with lower-case names, as MSBuild ignores case."""
        return self._load(path, "XML", _parse_xml) or []

    def python(self, path: str) -> list[ast.AST]:
        """Every node of the file's syntax."""
        return self._load(path, "Python", _parse_python) or []

    def _table(self, path: str, language: str, parse: Callable[[str], object], limit: int = MANIFEST_BYTES) -> Data:
        def parse_table(content: bytes) -> Data:
            data = parse(_decode(content))
            if not isinstance(data, dict):
                raise Unreadable(f"its {language} holds no keys and values; correct it")
            return data

        return self._load(path, language, parse_table, limit) or {}

    def _load(
        self, path: str, language: str, parse: Callable[[bytes], Parsed], limit: int = MANIFEST_BYTES
    ) -> Parsed | None:
        if path in self._tree.paths and (path, language) not in self._parsed:
            self._parsed[path, language] = None
            try:
                self._parsed[path, language] = parse(self._tree.read(path, limit))
            except Unreadable as error:
                self.warn("manifest-unreadable", path, f"skipped, as {error}")
            except document.OverLimit as error:
                self.warn("manifest-unreadable", path, f"skipped, as {error}", error.line)
            except (*_SYNTAX_ERRORS, yaml.YAMLError) as error:
                # The parser's own words may quote the line, and the line may hold a credential.
                message = f"skipped, as it is not valid {language}; correct its syntax"
                self.warn("manifest-broken", path, message, _line_of(error))
        return self._parsed.get((path, language))


def _decode(content: bytes) -> str:
    with suppress(UnicodeDecodeError):
        if b"\0" not in content:
            return content.decode("utf-8-sig").replace("\r\n", "\n")
    raise Unreadable("it is not UTF-8 text; save it as UTF-8")


def _line_of(error: Exception) -> int | None:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return error.problem_mark.line + 1
    found = re.search(r"\bline:? +(\d+)", str(error))
    return int(found[1]) if found else None


def _parse_ini(text: str) -> Data:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return {name: dict(section) for name, section in parser.items()}


def _parse_xml(content: bytes) -> list[ElementTree.Element]:
    elements = list(ElementTree.fromstring(content).iter())
    for element in elements:
        element.tag = element.tag.rpartition("}")[2].lower()
        element.attrib = {name.lower(): value for name, value in element.attrib.items()}
    return elements


def _parse_python(content: bytes) -> list[ast.AST]:
    with warnings.catch_warnings(action="ignore"):
        return list(ast.walk(ast.parse(content)))
