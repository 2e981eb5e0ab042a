"""Finds a repository's targets, and the profiles, dependencies and gates of each."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from types import MappingProxyType

from touchstone.config.checks.faults import quoted, suggest
from touchstone.core.catalog import ECOSYSTEMS, PACKAGE_MANAGERS
from touchstone.core.errors import ConfigError, Problem
from touchstone.stacks.folders import ROOT, basename, top_down
from touchstone.stacks.model import (
    CHOSEN,
    WHITESPACE_GATE,
    Candidate,
    DetectedTarget,
    Detection,
    Evidence,
    KnownTarget,
    Match,
    Package,
    ProposedGate,
)
from touchstone.stacks.profiles import GENERIC, Profile, TargetFolder, load_profiles, match
from touchstone.stacks.scan import Scan
from touchstone.stacks.tree import Tree


def detect(
    tree: Tree,
    *,
    profiles: Collection[str] = (),
    package_managers: Collection[str] = (),
    existing: Mapping[str, KnownTarget] = MappingProxyType({}),
) -> Detection:
    """Detects the targets in `tree`. The root is always the first.

    `profiles` are applied wherever there is evidence for them, or else to the root. `package_managers` decide between
    rival lockfiles, and are the default where nothing names a manager. `existing` holds the configured targets, by id.
    """
    scan = Scan(tree, package_managers, existing.values())
    catalog = load_profiles(scan)
    _check_choices("profile", profiles, catalog)
    _check_choices("package manager", package_managers, PACKAGE_MANAGERS)
    locations = _target_folders(scan)
    names = {
        location.folder: next((each.name for each in location.packages if each.name), "") for location in locations
    }
    ids = assign_ids(names, {known.path: name for name, known in existing.items()})
    found = {
        location.folder: list(filter(None, (match(profile, location) for profile in catalog.values())))
        for location in locations
    }
    unmatched = set(profiles) - {each.profile for matches in found.values() for each in matches}
    needs = _needs([package for location in locations for package in location.packages])
    targets = []
    for location in locations:
        known = scan.known.get(location.folder, KnownTarget(location.folder))
        declared = {*known.declared_profiles, *(unmatched if location.folder == ROOT else ())}
        matches = _with_declared(found[location.folder], declared & catalog.keys(), location.folder)
        confirmed = {GENERIC, *profiles, *known.profiles, *declared}
        applied = {GENERIC, *(m.profile for m in matches if m.verdict == "confirmed" or m.profile in confirmed)}
        dependencies = sorted(ids[folder] for folder in needs.get(location.folder, ()) if folder != location.folder)
        in_order = [profile for name, profile in catalog.items() if name in applied]
        targets.append(_target(ids[location.folder], location, in_order, matches, dependencies))
    return _detection(targets, scan, catalog)


def _check_choices(kind: str, chosen: Iterable[str], choices: Collection[str]) -> None:
    code = f"unknown-{kind.replace(' ', '-')}"
    if unknown := [name for name in chosen if name not in choices]:
        raise ConfigError(Problem(code, f"unknown {kind} {quoted(name)}{suggest(name, choices)}") for name in unknown)


def _target_folders(scan: Scan) -> list[TargetFolder]:
    packages: dict[str, list[Package]] = {ROOT: []}
    packages |= {folder: [] for folder in scan.known if scan.is_named(folder) and folder in scan.tree.folders}
    for name in ECOSYSTEMS:
        for package in import_module(f"touchstone.stacks.ecosystems.{name}").packages(scan):
            packages.setdefault(package.folder, []).append(package)
    return [TargetFolder(scan, folder, packages[folder], packages.keys()) for folder in top_down(packages)]


def _needs(packages: Sequence[Package]) -> dict[str, set[str]]:
    """The folders that each folder depends on, within its own ecosystem."""
    present = {(package.ecosystem, package.folder) for package in packages}
    tested = {(each.ecosystem, each.folder) for each in packages if each.has_tests and not each.delegates_tests}
    needs: dict[str, set[str]] = {package.folder: set() for package in packages}
    for package in packages:
        needs[package.folder] |= {folder for folder in package.needs if (package.ecosystem, folder) in present}
        # Without this edge, no test would run on a change to a member whose tests are run from the top.
        if package.workspace and not package.has_tests and (package.ecosystem, package.workspace) in tested:
            needs[package.workspace].add(package.folder)
    return needs


def _with_declared(matches: list[Match], declared: set[str], folder: str) -> list[Match]:
    evidence = (Evidence(CHOSEN, folder, "was chosen by a maintainer"),)
    unseen = declared - {GENERIC, *(each.profile for each in matches)}
    return matches + [Match(name, "confirmed", evidence) for name in sorted(unseen)]


def _target(
    name: str,
    location: TargetFolder,
    profiles: Sequence[Profile],
    matches: Sequence[Match],
    dependencies: Sequence[str],
) -> DetectedTarget:
    conventions = ((profile.name, ", ".join(map(" ".join, profile.naming.items()))) for profile in profiles)
    return DetectedTarget(
        id=name,
        path=location.folder,
        profiles=tuple(profile.name for profile in profiles),
        dependencies=tuple(dependencies),
        package_managers=_distinct(package.manager or "" for package in location.packages),
        matches=tuple(matches),
        validation=_gates(location.packages, profiles),
        audit_context=_distinct(profile.audit_context for profile in profiles),
        protected_paths=_distinct(path for profile in profiles for path in profile.protected_paths),
        source_paths=_distinct(path for profile in profiles for path in profile.source_paths),
        naming=" ".join(f"{profile}: {rules}." for profile, rules in conventions if rules),
    )


def _distinct(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, values)))


def _gates(packages: Iterable[Package], profiles: Iterable[Profile]) -> tuple[ProposedGate, ...]:
    gates = {WHITESPACE_GATE.argv: WHITESPACE_GATE}
    gates |= {gate.argv: gate for package in packages for gate in package.gates}
    for gate in (gate for profile in profiles for gate in profile.validation if gate.argv != WHITESPACE_GATE.argv):
        # A profile may override a detected gate's timeout, but the gate still needs its install.
        needs_install = gates.get(gate.argv, gate).preparation != "none"
        gates[gate.argv] = replace(gate, preparation="locked-install") if needs_install else gate
    return tuple(gates.values())


def _detection(targets: Sequence[DetectedTarget], scan: Scan, catalog: Mapping[str, Profile]) -> Detection:
    folders = {target.path for target in targets}
    candidates = (
        Candidate(target.id, each.profile, each.warning or "")
        for target in targets
        for each in target.matches
        if each.verdict == "candidate" and each.profile not in target.profiles
    )
    used = sorted({name for target in targets for name in target.profiles})
    return Detection(
        targets=tuple(targets),
        candidates=tuple(candidates),
        excluded=tuple(sorted(each for each in scan.excluded if each.path not in folders)),
        warnings=tuple(dict.fromkeys([*scan.read.warnings, *_version_warnings(targets)])),
        rivals=tuple(scan.rivals.values()),
        profile_versions={name: catalog[name].version for name in used},
    )


def _version_warnings(targets: Iterable[DetectedTarget]) -> Iterator[Problem]:
    """Warns once about each unsupported or newer version, however many targets share it."""
    seen = set()
    for each in (each for target in targets for each in target.matches):
        if each.warning and each.verdict != "candidate" and each.warning not in seen:
            seen.add(each.warning)
            code = "version-unsupported" if each.verdict == "unsupported" else "version-newer"
            yield Problem(code, each.warning, "warning", each.evidence[0].path)


def assign_ids(names: Mapping[str, str], existing: Mapping[str, str]) -> dict[str, str]:
    """Gives each folder a target id from its package's name. Folders in `existing` keep the id that they have."""
    wanted = {
        folder: _slug(name) or ("root" if folder == ROOT else _slug(basename(folder)))
        for folder, name in names.items()
        if folder not in existing
    }
    if ROOT in wanted and [*wanted.values(), *existing.values()].count(wanted[ROOT]) > 1:
        wanted[ROOT] = "root"  # A workspace is often named after its main package, which keeps the name.
    claims = Counter([*wanted.values(), *existing.values()])
    ids = {folder: existing[folder] for folder in names if folder in existing}
    return ids | {folder: name if name and claims[name] == 1 else _from_path(folder) for folder, name in wanted.items()}


def _slug(text: str) -> str:
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
    return re.sub("[^a-z0-9]+", "-", unaccented.lower()).strip("-")


def _from_path(folder: str) -> str:
    return f"{_slug(folder) or 'target'}-{hashlib.sha256(folder.encode()).hexdigest()[:8]}"
