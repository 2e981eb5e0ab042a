"""Loads profiles and matches them to folders. A profile is a TOML file: how to recognise a stack, and audit it."""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from touchstone.config.toml.document import Data, Document, parse
from touchstone.core.errors import ConfigError, Problem
from touchstone.core.lazy import LazyModule
from touchstone.stacks.folders import follow, join, matches
from touchstone.stacks.model import Evidence, Match, Package, ProposedGate, Verdict
from touchstone.stacks.scan import Scan
from touchstone.stacks.tree import Unreadable
from touchstone.stacks.versions import series, spans, standing
from touchstone.system.resources import resource

if TYPE_CHECKING:
    from touchstone.stacks import profile_schema
else:
    profile_schema = LazyModule("touchstone.stacks.profile_schema")

LOCAL_FOLDER = ".touchstone/profiles"
GENERIC = "generic"
_CATEGORIES = ("base", "language", "runtime", "framework")
_ECOSYSTEM_OF_KIND = {"python-project": "python", "node-engine": "node"}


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


def load_profiles(scan: Scan) -> dict[str, Profile]:
    """Every profile by name, the most general first. A repository's own replaces a built-in one of that name."""
    built_in = [tomllib.loads(file.read_text("utf-8")) for file in resource("profiles").glob("*.toml")]
    named = {data["name"]: _profile(data) for data in (*built_in, *_local(scan))}
    return {profile.name: profile for profile in sorted(named.values(), key=_generality)}


def _local(scan: Scan) -> list[Data]:
    paths = [join(LOCAL_FOLDER, name) for name in scan.tree.names_in(LOCAL_FOLDER) if name.endswith(".toml")]
    if not paths:
        return []
    scan.tree.preload(paths)
    documents = [_document(scan, path) for path in paths]
    scan.read.warnings += profile_schema.check(documents)
    return [document.data for document in documents]


def _document(scan: Scan, path: str) -> Document:
    try:
        return parse(scan.tree.read(path), path)
    except Unreadable as error:
        raise ConfigError([Problem("config-unreadable", str(error), path=path)]) from None


def _profile(data: Data) -> Profile:
    rules = [Rule(**rule) for rule in data.get("detect", ())]
    gates = [ProposedGate(**gate | {"argv": tuple(gate["argv"])}) for gate in data.get("validation", ())]
    return replace(Profile(**data), detect=rules, validation=gates)


def _generality(profile: Profile) -> tuple[int, str]:
    return (*_CATEGORIES, profile.category).index(profile.category), profile.name


@dataclass(frozen=True)
class TargetFolder:
    """A target's folder, with its packages. `others` holds the folder of every target."""

    scan: Scan
    folder: str
    packages: Sequence[Package]
    others: Collection[str]


def match(profile: Profile, location: TargetFolder) -> Match | None:
    """Applies a profile's rules. Returns the first definite match, or else the first candidate."""
    candidate = None
    for rule in profile.detect:
        found = _apply(rule, profile, location)
        if found and found.verdict != "candidate":
            return found
        candidate = candidate or found
    return candidate


def _apply(rule: Rule, profile: Profile, location: TargetFolder) -> Match | None:
    if rule.kind == "file":
        if not _has_file(rule.path, location):
            return None
        # Record the pattern, not the files, so that adding another such file causes no drift.
        return Match(profile.name, "confirmed", (Evidence("file", follow(location.folder, rule.path), "is present"),))
    ecosystem = _ECOSYSTEM_OF_KIND.get(rule.kind, rule.ecosystem)
    found = (_apply_to_package(rule, profile, each) for each in location.packages if each.ecosystem == ecosystem)
    return next(filter(None, found), None)


def _has_file(pattern: str, location: TargetFolder) -> bool:
    tree = location.scan.tree
    if not set("*?[") & set(pattern):
        return follow(location.folder, pattern) in tree.paths
    if "/" not in pattern:
        return any(fnmatchcase(name, pattern) for name in tree.names_in(location.folder))
    return any(matches([pattern], path) for path in location.scan.own_files(location.folder, location.others))


def _apply_to_package(rule: Rule, profile: Profile, package: Package) -> Match | None:
    if rule.kind == "node-engine":
        evidence = Evidence(rule.kind, package.manifest, "names a Node.js version")
        return _match_version(profile, evidence, package.node_engine) if spans(package.node_engine) else None
    if rule.kind != "dependency":
        return Match(profile.name, "confirmed", (Evidence(rule.kind, package.manifest, "defines the project"),))
    name = canonicalize_name(rule.name) if package.ecosystem == "python" else rule.name
    if name not in package.requirements:
        return None
    requirement, locked = package.requirements[name], package.locked(name) or ""
    evidence = Evidence(rule.kind, requirement.path, f"depends on {name}")
    return _match_version(profile, evidence, locked if spans(locked) else requirement.versions)


def _match_version(profile: Profile, evidence: Evidence, versions: str) -> Match:
    name, supported = profile.name, profile.supported
    if not spans(versions):
        if not supported:
            return Match(name, "confirmed", (evidence,))
        return Match(name, "candidate", (evidence,), warning=f"no lockfile or range gives the version of {name}")
    newest = spans(versions)[-1]
    position = standing(newest, supported)
    warning = f"{name} {series(str(newest))} is {position} than the versions that its profile knows ({supported})"
    verdict: Verdict = "unsupported" if position == "older" else "confirmed"
    return Match(name, verdict, (evidence,), str(newest), None if position == "within" else warning)
