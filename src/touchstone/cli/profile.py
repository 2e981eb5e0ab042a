"""`touchstone profile`"""

import importlib
import shlex
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.cli import output
from touchstone.config.locate import find_config
from touchstone.core.errors import Blocked, Problem, UsageError
from touchstone.stacks.detect import detect
from touchstone.stacks.model import DetectedTarget, Detection
from touchstone.stacks.tree import CheckoutTree
from touchstone.system.git import work_tree_root

if TYPE_CHECKING:
    from touchstone.stacks.refresh import Refresh

_EXCLUSIONS_SHOWN = 5


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    found = actions.add_parser("detect", help="show the targets, stacks and gates; needs no configuration")
    found.add_argument("--path", type=Path, default=Path(), help="a folder in the repository (default: this one)")
    found.add_argument("--json", action="store_true", help="print JSON, with the evidence")
    actions.add_parser("diff", help="show how the generated layer differs from the repository; exit 3 if it does")
    refresh = actions.add_parser("refresh", help="bring the generated layer up to date").add_mutually_exclusive_group()
    refresh.add_argument("--check", action="store_true", help="write nothing, and exit 3 on drift (the default)")
    refresh.add_argument("--write", action="store_true", help="replace the generated layer")


def execute(args: Namespace) -> int:
    return _detect(args) if args.action == "detect" else _refresh(args)


def _detect(args: Namespace) -> int:
    folder = args.path.expanduser().absolute()
    if not folder.is_dir():
        raise UsageError("path-missing", "there is no such folder; correct --path", path=str(folder))
    detection = detect(CheckoutTree(work_tree_root(folder) or folder))
    if args.json:
        output.say_json(_as_json(detection))
    else:
        output.say("\n".join([*map(_describe, detection.targets), *_exclusions(detection)]).rstrip())
        _warn(detection)
    return 0


def _refresh(args: Namespace) -> int:
    # Loaded by name, to keep pydantic and tomlkit out of `profile detect`.
    refresh: Refresh = importlib.import_module("touchstone.stacks.refresh").plan_refresh(find_config(args.config))
    _warn(refresh.detection)
    if not refresh.has_drifted:
        output.say(f"{refresh.name} is current.")
        return 0
    if args.action == "refresh" and args.write:
        refresh.write()
        output.say(f"Wrote {refresh.name}.")
        return 0
    if args.action == "diff":
        output.say(refresh.diff())
    output.say(f"{refresh.name} has drifted from the repository; run `touchstone profile refresh --write`.")
    return Blocked.exit_code


def _as_json(detection: Detection) -> dict[str, object]:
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
    return [f"Not a target ({reason}): {_first_few(found)}" for reason, found in paths.items()]


def _first_few(paths: list[str]) -> str:
    rest = len(paths) - _EXCLUSIONS_SHOWN
    return ", ".join(paths[:_EXCLUSIONS_SHOWN]) + (f" and {rest} more" if rest > 0 else "")


def _warn(detection: Detection) -> None:
    problems = list(detection.warnings)
    for each in detection.candidates:
        fix = f"pin it, or add {each.profile} to the profiles of target {each.target} in touchstone.toml"
        problems.append(Problem("profile-unconfirmed", f"{each.reason}; {fix}", "warning"))
    for rivals in detection.rivals:
        fix = "remove the stale one, or give `touchstone init` a --package-manager"
        problems.append(Problem("rival-lockfiles", f"{rivals}; {fix}", "warning"))
    output.report(problems)
