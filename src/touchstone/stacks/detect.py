"""From a tree of files to targets."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from touchstone.config.checks.faults import quoted, suggest
from touchstone.core.errors import ConfigError, Problem
from touchstone.stacks.ecosystems import cargo, dotnet, go, node, python
from touchstone.stacks.folders import ROOT, top_down
from touchstone.stacks.identity import assign_ids
from touchstone.stacks.matching import Site, match
from touchstone.stacks.model import (
    CHOSEN,
    WHITESPACE_GATE,
    Candidate,
    DetectedTarget,
    Detection,
    Evidence,
    KnownTarget,
    Match,
    ProposedGate,
)
from touchstone.stacks.package import Package
from touchstone.stacks.profiles import GENERIC, Profile, load_profiles
from touchstone.stacks.survey import Survey
from touchstone.stacks.tree import Tree

PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun", "uv", "poetry", "pdm", "pip", "cargo", "go", "dotnet")
# A folder that has several packages is named after the first.
_ECOSYSTEMS = (node.packages, python.packages, cargo.packages, go.packages, dotnet.packages)


def detect(
    tree: Tree,
    *,
    profiles: Collection[str] = (),
    package_managers: Collection[str] = (),
    existing: Mapping[str, KnownTarget] = MappingProxyType({}),
) -> Detection:
    """The root is always a target, and the first.

    `profiles` are confirmed wherever something points to them, or else on the root. `package_managers` settle
    rival lockfiles, and serve where nothing names a manager. `existing` holds the configured targets, by id.
    """
    survey = Survey(tree, package_managers, existing.values())
    catalog = load_profiles(survey)
    _check_choices("profile", profiles, catalog)
    _check_choices("package manager", package_managers, PACKAGE_MANAGERS)
    sites = _sites(survey)
    names = {site.folder: next((each.name for each in site.packages if each.name), "") for site in sites}
    ids = assign_ids(names, {known.path: name for name, known in existing.items()})
    found = {site.folder: list(filter(None, (match(profile, site) for profile in catalog.values()))) for site in sites}
    unmatched = set(profiles) - {each.profile for matches in found.values() for each in matches}
    needs = _needs([package for site in sites for package in site.packages])
    targets = []
    for site in sites:
        known = survey.known.get(site.folder, KnownTarget(site.folder))
        declared = {*known.declared_profiles, *(unmatched if site.folder == ROOT else ())}
        matches = _with_declared(found[site.folder], declared & catalog.keys(), site.folder)
        confirmed = {GENERIC, *profiles, *known.profiles, *declared}
        applied = {GENERIC, *(m.profile for m in matches if m.verdict == "confirmed" or m.profile in confirmed)}
        dependencies = sorted(ids[folder] for folder in needs.get(site.folder, ()) if folder != site.folder)
        in_order = [profile for name, profile in catalog.items() if name in applied]
        targets.append(_target(ids[site.folder], site, in_order, matches, dependencies))
    return _detection(targets, survey, catalog)


def _check_choices(kind: str, chosen: Iterable[str], choices: Collection[str]) -> None:
    code = f"unknown-{kind.replace(' ', '-')}"
    if unknown := [name for name in chosen if name not in choices]:
        raise ConfigError(Problem(code, f"unknown {kind} {quoted(name)}{suggest(name, choices)}") for name in unknown)


def _sites(survey: Survey) -> list[Site]:
    packages: dict[str, list[Package]] = {ROOT: []}
    packages |= {folder: [] for folder in survey.known if survey.is_named(folder) and folder in survey.tree.folders}
    for find in _ECOSYSTEMS:
        for package in find(survey):
            packages.setdefault(package.folder, []).append(package)
    return [Site(survey, folder, packages[folder], packages.keys()) for folder in top_down(packages)]


def _needs(packages: Sequence[Package]) -> dict[str, set[str]]:
    """The folders that each folder depends on. An edge never leaves its ecosystem."""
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
    name: str, site: Site, profiles: Sequence[Profile], matches: Sequence[Match], dependencies: Sequence[str]
) -> DetectedTarget:
    conventions = ((profile.name, ", ".join(map(" ".join, profile.naming.items()))) for profile in profiles)
    return DetectedTarget(
        id=name,
        path=site.folder,
        profiles=tuple(profile.name for profile in profiles),
        dependencies=tuple(dependencies),
        package_managers=_distinct(package.manager or "" for package in site.packages),
        matches=tuple(matches),
        validation=_gates(site.packages, profiles),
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
        # A profile may retime a detected gate, which still needs its dependencies.
        needs_install = gates.get(gate.argv, gate).preparation != "none"
        gates[gate.argv] = replace(gate, preparation="locked-install") if needs_install else gate
    return tuple(gates.values())


def _detection(targets: Sequence[DetectedTarget], survey: Survey, catalog: Mapping[str, Profile]) -> Detection:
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
        excluded=tuple(sorted(each for each in survey.excluded if each.path not in folders)),
        warnings=tuple(dict.fromkeys([*survey.read.warnings, *_version_warnings(targets)])),
        rivals=tuple(survey.rivals.values()),
        profile_versions={name: catalog[name].version for name in used},
    )


def _version_warnings(targets: Iterable[DetectedTarget]) -> Iterator[Problem]:
    """Once for each version, however many targets share it."""
    seen = set()
    for each in (each for target in targets for each in target.matches):
        if each.warning and each.verdict != "candidate" and each.warning not in seen:
            seen.add(each.warning)
            code = "version-unsupported" if each.verdict == "unsupported" else "version-newer"
            yield Problem(code, each.warning, "warning", each.evidence[0].path)
