"""Tells whether a loop's settings or gates were changed while its run on an issue was paused.

An upgrade adds keys and changes defaults, and neither is a change that the operator made. So one digest covers only
the keys that the configuration sets, and must stay the same from release to release. The other covers the values in
effect, so that an edit which alters none of them drops no run either. One that still matches is enough.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from touchstone.config.gates import WHITESPACE_GATE
from touchstone.config.loop import Loop

# These only say when and in which mode a loop runs.
_IGNORED = {"schedule", "priority", "shadow", "max_revisions", "autonomy"}
_Table = dict[str, Any]

# Version 0.1.0 stored one digest, over every key that it had, in this order and with these defaults.
_FIRST_LOOP: _Table = {
    "brief": None, "pipeline": "builtin:audit", "issue_label": None, "label": None, "engine": "default", "model": None,
    "targets": [], "protected_paths": [], "confine_to": [], "require_change_under": [], "context": {}, "attachment": [],
    "drafts_hold_slot": False, "max_open_drafts": 3, "require_proof": False, "proof_runs": 5, "max_follow_ups": 2,
    "skip_when_covered": True, "auto_merge": False, "auto_merge_strategy": "squash", "auto_merge_delete_branch": True,
    "auto_merge_window": [], "auto_merge_max_files": 0,
}  # fmt: skip
_FIRST_TARGET: _Table = {
    "path": ".", "profiles": [], "dependencies": [], "package_managers": [], "audit_context": [], "protected_paths": [],
    "source_paths": [], "naming": "", "evidence": [], "validation": [],
}  # fmt: skip
_FIRST_GATE: _Table = {
    "argv": None, "enabled": False, "timeout_seconds": 300, "capability": "source-read", "cwd": ".", "network": False,
    "preparation": "none", "shell": False, "risk_acknowledged": False, "allow_scripts": False,
    "allow_build_hooks": False,
}  # fmt: skip


def policy_of(loop: Loop) -> str:
    """What a run saves."""
    targets = [f"{name} {target.model_dump_json()}" for name, target in sorted(loop.all_targets.items())]
    in_effect = _digest((loop.settings.model_dump_json(exclude=_IGNORED), *targets))
    return f"{_digest([json.dumps(_written(loop), sort_keys=True)])} {in_effect}"


def is_unchanged(saved: str, loop: Loop) -> bool:
    return not set(saved.split()).isdisjoint(policy_of(loop).split()) or saved == _first_digest(*_written(loop))


def _written(loop: Loop) -> tuple[_Table, dict[str, _Table], _Table]:
    settings = loop.config.settings
    return (
        loop.settings.model_dump(mode="json", exclude_unset=True, exclude=_IGNORED),
        {name: target.model_dump(mode="json", exclude_unset=True) for name, target in settings.target.items()},
        settings.gates.model_dump(mode="json", exclude_unset=True),
    )


def _first_digest(loop: _Table, targets: dict[str, _Table], gate_policy: _Table) -> str | None:
    """None if `[gates]` is set. Version 0.1.0 had no such table, so it was written after the pause."""
    if gate_policy:
        return None
    lines = [_compact(_FIRST_LOOP | loop)]
    for name, target in sorted((targets or {"repository": {}}).items()):
        lines.append(f"{name} {_compact(_FIRST_TARGET | target | {'validation': _first_gates(target)})}")
    return _digest(lines)


def _first_gates(target: _Table) -> list[_Table]:
    gates, whitespace = target.get("validation", []), WHITESPACE_GATE.argv
    installed = {word for gate in gates if gate.get("preparation", "none") != "none" for word in gate["argv"]}
    completed = [
        _FIRST_GATE
        | {"enabled": gate["argv"] == whitespace}
        | ({"preparation": "locked-install"} if gate["argv"][0] in installed else {})
        | gate
        for gate in gates
    ]
    if any(gate["argv"] == whitespace for gate in gates):
        return completed
    return [_FIRST_GATE | {"argv": whitespace, "enabled": True}, *completed]


def _compact(table: _Table) -> str:
    return json.dumps(table, separators=(",", ":"), ensure_ascii=False)


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()
