"""What stack detection found, as text, as JSON and as warnings."""

import shlex
from collections import defaultdict
from dataclasses import asdict

from touchstone.cli import output
from touchstone.core.errors import Problem
from touchstone.core.sanitize import first_few
from touchstone.stacks.model import DetectedTarget, Detection

_EXCLUSIONS_SHOWN = 5


def as_text(detection: Detection) -> str:
    return "\n".join([*map(_describe, detection.targets), *_exclusions(detection)]).rstrip()


def as_json(detection: Detection) -> dict[str, object]:
    return {
        "targets": [_target_as_json(target) for target in detection.targets],
        "candidates": [asdict(candidate) for candidate in detection.candidates],
        "excluded": [asdict(exclusion) for exclusion in detection.excluded],
        "warnings": [str(warning) for warning in detection.warnings],
        "rivals": [asdict(rivals) for rivals in detection.rivals],
    }


def _target_as_json(target: DetectedTarget) -> dict[str, object]:
    # `asdict` would copy every value, which takes longer than detection does.
    return {
        **{key: getattr(target, key) for key in ("id", "path", "profiles", "dependencies", "package_managers")},
        "matches": [vars(match) | {"evidence": list(map(vars, match.evidence))} for match in target.matches],
        "validation": list(map(vars, target.validation)),
    }


def _describe(target: DetectedTarget) -> str:
    versions = {match.profile: match.detected_version or "" for match in target.matches}
    left_off = (match for match in target.matches if match.profile not in target.profiles)
    rows = {
        "profiles": [f"{name} {versions.get(name, '')}".rstrip() for name in target.profiles],
        "left off": [f"{match.profile} ({match.verdict})" for match in left_off],
        "managers": target.package_managers,
        "needs": target.dependencies,
        "gates": [shlex.join(gate.argv) for gate in target.validation],
    }
    lines = (f"  {heading:<10}{', '.join(values)}\n" for heading, values in rows.items() if values)
    return f"{target.id} ({target.path})\n" + "".join(lines)


def _exclusions(detection: Detection) -> list[str]:
    paths = defaultdict(list)
    for exclusion in detection.excluded:
        paths[exclusion.reason].append(exclusion.path)
    return [f"Not a target ({reason}): {first_few(found, _EXCLUSIONS_SHOWN)}" for reason, found in paths.items()]


def warn(detection: Detection) -> None:
    problems = list(detection.warnings)
    for each in detection.candidates:
        fix = f"pin it, or add {each.profile} to the profiles of target {each.target} in touchstone.toml"
        problems.append(Problem("profile-unconfirmed", f"{each.reason}; {fix}", "warning"))
    for rivals in detection.rivals:
        fix = "remove the stale one, or give `touchstone init` a --package-manager"
        problems.append(Problem("rival-lockfiles", f"{rivals}; {fix}", "warning"))
    output.report(problems)
