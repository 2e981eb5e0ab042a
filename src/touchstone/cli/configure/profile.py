"""`touchstone profile`"""

import shlex
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.cli import options, output
from touchstone.config.locate import find_config
from touchstone.core.errors import Blocked, Problem, UsageError
from touchstone.core.lazy import LazyModule
from touchstone.core.sanitize import first_few
from touchstone.stacks.detect import detect
from touchstone.stacks.model import DetectedTarget, Detection
from touchstone.stacks.tree import CheckoutTree
from touchstone.system.git import work_tree_root

if TYPE_CHECKING:
    from touchstone.stacks import generated
else:
    # It imports pydantic and tomlkit, which `profile detect` does not need.
    generated = LazyModule("touchstone.stacks.generated")
_EXCLUSIONS_SHOWN = 5


def configure(parser: ArgumentParser) -> None:
    add = options.Subcommands(parser).add
    add("detect", _detect, "show the targets, stacks and gates; needs no configuration").add_argument(
        "--path", type=Path, default=Path(), metavar="FOLDER", help="a folder in the repository (default: this one)"
    )
    diff = add("diff", _refresh, "show how the generated layer differs from the repository; exit 3 if it does")
    diff.set_defaults(write=False, show_diff=True)
    refresh = add("refresh", _refresh, "bring the generated layer up to date")
    refresh.set_defaults(show_diff=False)
    mode = refresh.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="write nothing, and exit 3 on drift (the default)")
    mode.add_argument("--write", action="store_true", help="replace the generated layer")


def _detect(args: Namespace) -> int:
    folder = args.path.expanduser().absolute()
    if not folder.is_dir():
        raise UsageError("path-missing", "there is no such folder; correct --path", path=str(folder))
    found = detect(CheckoutTree(work_tree_root(folder) or folder))
    if args.json:
        return output.answer(args, _as_json(found))
    output.say(_as_text(found))
    _warn(found)
    return 0


def _refresh(args: Namespace) -> int:
    refresh = generated.plan_refresh(find_config(args.config))
    _warn(refresh.detection)
    if not refresh.has_drifted:
        return output.answer(args, {"changed": [], "diff": ""}, f"{refresh.name} is current.")
    diff = refresh.diff()
    if args.write:
        refresh.write()
        return output.answer(args, {"changed": [refresh.name], "diff": diff}, f"Wrote {refresh.name}.")
    advice = f"{refresh.name} has drifted from the repository; run `touchstone profile refresh --write`."
    lines = [diff, advice] if args.show_diff else [advice]
    return output.answer(args, {"changed": [], "diff": diff}, *lines, code=Blocked.exit_code)


def _as_text(detection: Detection) -> str:
    return "\n".join([*map(_describe, detection.targets), *_exclusions(detection)]).rstrip()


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
    return [f"Not a target ({reason}): {first_few(found, _EXCLUSIONS_SHOWN)}" for reason, found in paths.items()]


def _warn(detection: Detection) -> None:
    problems = list(detection.warnings)
    for each in detection.candidates:
        fix = f"pin it, or add {each.profile} to the profiles of target {each.target} in touchstone.toml"
        problems.append(Problem("profile-unconfirmed", f"{each.reason}; {fix}", "warning"))
    for rivals in detection.rivals:
        fix = "remove the stale one, or give `touchstone init` a --package-manager"
        problems.append(Problem("rival-lockfiles", f"{rivals}; {fix}", "warning"))
    output.report(problems)
