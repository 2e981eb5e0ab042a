"""Judges whether a profile fits a folder."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from packaging.utils import canonicalize_name

from touchstone.stacks.folders import follow, matches
from touchstone.stacks.model import Evidence, Match, Verdict
from touchstone.stacks.package import Package
from touchstone.stacks.profiles import Profile, Rule
from touchstone.stacks.survey import Survey
from touchstone.stacks.versions import series, spans, standing

_ECOSYSTEM_OF_KIND = {"python-project": "python", "node-engine": "node"}


@dataclass(frozen=True)
class Site:
    """A target's folder, with its packages. `others` holds the folder of every target."""

    survey: Survey
    folder: str
    packages: Sequence[Package]
    others: Collection[str]


def match(profile: Profile, site: Site) -> Match | None:
    """The first rule that settles the matter; failing that, the first that makes a candidate."""
    candidate = None
    for rule in profile.detect:
        found = _apply(rule, profile, site)
        if found and found.verdict != "candidate":
            return found
        candidate = candidate or found
    return candidate


def _apply(rule: Rule, profile: Profile, site: Site) -> Match | None:
    if rule.kind == "file":
        if not _has_file(rule.path, site):
            return None
        # The pattern stands for the files that fit it, so that one more of them changes nothing.
        return Match(profile.name, "confirmed", (Evidence("file", follow(site.folder, rule.path), "is present"),))
    ecosystem = _ECOSYSTEM_OF_KIND.get(rule.kind, rule.ecosystem)
    found = (_apply_to_package(rule, profile, each) for each in site.packages if each.ecosystem == ecosystem)
    return next(filter(None, found), None)


def _has_file(pattern: str, site: Site) -> bool:
    tree = site.survey.tree
    if not set("*?[") & set(pattern):
        return follow(site.folder, pattern) in tree.paths
    if "/" not in pattern:
        return any(fnmatchcase(name, pattern) for name in tree.names_in(site.folder))
    return any(matches([pattern], path) for path in site.survey.own_files(site.folder, site.others))


def _apply_to_package(rule: Rule, profile: Profile, package: Package) -> Match | None:
    if rule.kind == "node-engine":
        evidence = Evidence(rule.kind, package.manifest, "names a Node.js version")
        return _judge(profile, evidence, package.node_engine) if spans(package.node_engine) else None
    if rule.kind != "dependency":
        return Match(profile.name, "confirmed", (Evidence(rule.kind, package.manifest, "defines the project"),))
    name = canonicalize_name(rule.name) if package.ecosystem == "python" else rule.name
    if name not in package.requirements:
        return None
    requirement, locked = package.requirements[name], package.locked(name) or ""
    evidence = Evidence(rule.kind, requirement.path, f"depends on {name}")
    return _judge(profile, evidence, locked if spans(locked) else requirement.versions)


def _judge(profile: Profile, evidence: Evidence, versions: str) -> Match:
    name, supported = profile.name, profile.supported
    if not spans(versions):
        if not supported:
            return Match(name, "confirmed", (evidence,))
        return Match(name, "candidate", (evidence,), warning=f"no lockfile or range gives the version of {name}")
    newest = spans(versions)[-1]
    place = standing(newest, supported)
    warning = f"{name} {series(str(newest))} is {place} than the versions that its profile knows ({supported})"
    verdict: Verdict = "unsupported" if place == "older" else "confirmed"
    return Match(name, verdict, (evidence,), str(newest), None if place == "within" else warning)
