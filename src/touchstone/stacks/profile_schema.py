"""Checks a repository's own profiles."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version
from pydantic import AfterValidator, BaseModel

from touchstone.config.checks.faults import Fault, credential_faults, missing, quoted, settle
from touchstone.config.checks.typecheck import typecheck
from touchstone.config.toml.document import Document
from touchstone.config.values import Argv, InsidePath
from touchstone.core.catalog import ECOSYSTEMS
from touchstone.core.errors import Problem
from touchstone.core.tables import Positive, Table, Text

_KEYS_OF_KIND = {"file": ("path",), "dependency": ("ecosystem", "name"), "project": ("ecosystem",)}


def _version_range(text: str) -> str:
    try:
        for clause in SpecifierSet(text):
            Version(clause.version.removesuffix(".*"))
    except ValueError:
        raise ValueError(f'{quoted(text)} is not a range of versions; write it like ">=4,<6"') from None
    return text


class RuleTable(Table):
    kind: Literal["file", "dependency", "project", "python-project", "node-engine"]
    path: InsidePath | None = None
    name: Text | None = None
    ecosystem: Literal[*ECOSYSTEMS] | None = None  # type: ignore[valid-type]


class GateTable(Table):
    argv: Argv
    timeout_seconds: Positive = 300
    capability: Text = "source-read"
    preparation: Literal["none", "locked-install"] = "none"
    cwd: InsidePath = "."
    enabled: bool = True


class ProfileFile(BaseModel):
    model_config = Table.model_config

    name: Text
    version: Text
    category: Text
    supported: Annotated[str, AfterValidator(_version_range)] = ""
    audit_context: str = ""
    protected_paths: list[InsidePath] = []
    source_paths: list[InsidePath] = []
    naming: dict[str, str] = {}
    detect: list[RuleTable] = []
    validation: list[GateTable] = []


def check(documents: Sequence[Document]) -> list[Problem]:
    """Raise every fault in the files; with none, give their warnings."""
    faults = []
    defined_in: dict[str, str] = {}
    for document in documents:
        profile, found = typecheck(ProfileFile, document.data)
        if profile:
            found += _broken_rules(profile)
            if (first := defined_in.setdefault(profile.name, document.path)) != document.path:
                found.append(Fault("conflicting-keys", ("name",), f"{first} has this name too; rename one of them"))
        faults += [*credential_faults(document, by_name=False), *(fault.within(document) for fault in found)]
    return settle(faults)


def _broken_rules(profile: ProfileFile) -> Iterator[Fault]:
    for index, rule in enumerate(profile.detect):
        for key in _KEYS_OF_KIND.get(rule.kind, ()):
            if getattr(rule, key) is None:
                yield missing(("detect", index, key), f"a rule of kind {quoted(rule.kind)} needs it")
