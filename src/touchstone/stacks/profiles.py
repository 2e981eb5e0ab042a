"""Profiles are data: how to recognise a stack, and what an audit should know about it."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from touchstone.config.toml.document import Data, Document, parse
from touchstone.core.errors import ConfigError, Problem
from touchstone.core.lazy import LazyModule
from touchstone.stacks.folders import join
from touchstone.stacks.model import ProposedGate
from touchstone.stacks.survey import Survey
from touchstone.stacks.tree import Unreadable
from touchstone.system.resources import resource

if TYPE_CHECKING:
    from touchstone.stacks import profile_schema
else:
    profile_schema = LazyModule("touchstone.stacks.profile_schema")

LOCAL_FOLDER = ".touchstone/profiles"
GENERIC = "generic"
_CATEGORIES = ("base", "language", "runtime", "framework")


@dataclass(frozen=True)
class Rule:
    kind: str
    path: str = ""
    name: str = ""
    ecosystem: str = ""


@dataclass(frozen=True)
class Profile:
    name: str
    version: str
    category: str
    supported: str = ""
    audit_context: str = ""
    protected_paths: Sequence[str] = ()
    source_paths: Sequence[str] = ()
    naming: Mapping[str, str] = field(default_factory=dict)
    detect: Sequence[Rule] = ()
    validation: Sequence[ProposedGate] = ()


def load_profiles(survey: Survey) -> dict[str, Profile]:
    """By name, the most general first. A repository's own replaces the built-in one of the same name."""
    built_in = [tomllib.loads(file.read_text("utf-8")) for file in resource("profiles").glob("*.toml")]
    named = {data["name"]: _profile(data) for data in (*built_in, *_local(survey))}
    return {profile.name: profile for profile in sorted(named.values(), key=_generality)}


def _local(survey: Survey) -> list[Data]:
    paths = [join(LOCAL_FOLDER, name) for name in survey.tree.names_in(LOCAL_FOLDER) if name.endswith(".toml")]
    if not paths:
        return []
    survey.tree.preload(paths)
    documents = [_document(survey, path) for path in paths]
    survey.read.warnings += profile_schema.check(documents)
    return [document.data for document in documents]


def _document(survey: Survey, path: str) -> Document:
    try:
        return parse(survey.tree.read(path), path)
    except Unreadable as error:
        raise ConfigError([Problem("config-unreadable", str(error), path=path)]) from None


def _profile(data: Data) -> Profile:
    rules = [Rule(**rule) for rule in data.get("detect", ())]
    gates = [
        ProposedGate(**gate | {"argv": tuple(gate["argv"]), "enabled": False}) for gate in data.get("validation", ())
    ]
    return replace(Profile(**data), detect=rules, validation=gates)


def _generality(profile: Profile) -> tuple[int, str]:
    return (*_CATEGORIES, profile.category).index(profile.category), profile.name
