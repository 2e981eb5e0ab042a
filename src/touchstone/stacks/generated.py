"""Writes a detection as the generated layer of the configuration."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict

import tomlkit
from tomlkit.items import Array, InlineTable

from touchstone import __version__
from touchstone.config.toml.document import Data, table
from touchstone.stacks.model import DetectedTarget, Detection, ProposedGate
from touchstone.stacks.profiles import GENERIC
from touchstone.stacks.versions import series

_HEADER = (
    "# Written by Touchstone; `touchstone profile refresh --write` replaces it.\n"
    "# Make your changes, such as enabling a gate, in touchstone.toml.\n\n"
)
_NO_LOOPS: Data = {}
_UNSAID_IN_GATES = {"cwd": ".", "preparation": "none"}


def render_generated(detection: Detection, loop_names: Iterable[str] = (), earlier: Data = _NO_LOOPS) -> bytes:
    """The same detection gives the same bytes. A loop gets a description, and keeps the guards it had `earlier`."""
    targets = tomlkit.dumps({"target": {target.id: _target(target) for target in detection.targets}})
    metadata = {
        "package_version": __version__,
        "source_digest": f"sha256:{hashlib.sha256(targets.encode()).hexdigest()}",
        "package_managers": sorted({name for target in detection.targets for name in target.package_managers}),
        "profile_versions": detection.profile_versions,
    }
    sections = [tomlkit.dumps({"metadata": metadata}), targets]
    stacks = ", ".join(name for name in detection.profile_versions if name != GENERIC)
    described = {"context": {"project": f"this repository ({stacks})"}} if stacks else {}
    loops = {name: _guards(table(earlier.get(name))) | described for name in sorted(loop_names)}
    if any(loops.values()):
        sections.append(tomlkit.dumps({"loop": {name: loop for name, loop in loops.items() if loop}}))
    return (_HEADER + "\n".join(sections)).encode()


def _guards(loop: Data) -> Data:
    return {key: loop[key] for key in ("protected_paths", "require_change_under") if loop.get(key)}


def _target(target: DetectedTarget) -> Data:
    fields = {
        "path": target.path,
        "profiles": list(target.profiles),
        "dependencies": list(target.dependencies),
        "package_managers": list(target.package_managers),
        "source_paths": list(target.source_paths),
        "protected_paths": list(target.protected_paths),
        "naming": target.naming,
        "audit_context": _one_per_line(target.audit_context),
        "evidence": _one_per_line(_evidence(target)),
        "validation": _one_per_line(map(_gate, target.validation)),
    }
    return {key: value for key, value in fields.items() if value}


def _evidence(target: DetectedTarget) -> Iterator[Data]:
    for match in target.matches:
        for evidence in match.evidence:
            version = match.detected_version and series(match.detected_version)
            row = {"profile": match.profile, "verdict": match.verdict, **asdict(evidence)}
            row |= {"detected_version": version, "warning": match.warning}
            yield {key: value for key, value in row.items() if value}


def _gate(gate: ProposedGate) -> Data:
    return {key: value for key, value in asdict(gate).items() if _UNSAID_IN_GATES.get(key) != value}


def _one_per_line(rows: Iterable[object]) -> Array:
    array = tomlkit.array()
    array.extend(_inline(row) if isinstance(row, dict) else row for row in rows)
    return array.multiline(True)


def _inline(row: Data) -> InlineTable:
    inline = tomlkit.inline_table()
    inline.update(row)
    return inline
