"""Detects a repository's targets again for each run, so that the committed generated layer never has to be current."""

from collections.abc import Iterator
from dataclasses import replace

from touchstone.config.checks.faults import settle
from touchstone.config.checks.typecheck import typecheck
from touchstone.config.gates import WHITESPACE_GATE, runs_tests
from touchstone.config.layers import Layer, Stack
from touchstone.config.loader import Config
from touchstone.config.schema import Settings
from touchstone.config.toml.document import Data, Document, array, table
from touchstone.core.errors import Blocked
from touchstone.core.patches.test_paths import is_named_as_test
from touchstone.stacks.detect import detect
from touchstone.stacks.folders import ROOT
from touchstone.stacks.generated import known_targets, target_data
from touchstone.stacks.model import Detection, KnownTarget
from touchstone.stacks.tree import Tree

_NOT_ITS_OWN = {"example", "examples", "fixtures", "node_modules", "templates", "testdata", "third_party", "vendor"}


def is_detecting(config: Config) -> bool:
    """Whether the targets come from detection. A file that lists its own, and has no generated layer, keeps them."""
    return bool(config.stack.layers) and bool(config.settings.generated or not config.settings.target)


def with_targets_of(config: Config, tree: Tree, *, must_run_tests: bool = True) -> Config:
    """The configuration with its generated targets replaced by those of `tree`."""
    own = config.own.data
    stored = next((layer for layer in config.stack.layers if layer.kind == "generated"), None)
    earlier = table(stored.data.get("target")) if stored else {}
    known = known_targets(own, {"target": earlier}) or {"repository": KnownTarget(ROOT)}
    present = {name: target for name, target in known.items() if target.path in tree.folders}
    detection = detect(tree, existing=present)
    found = {target.id: target_data(target) for target in detection.targets}
    if config.settings.gates.timeout_seconds:
        for gate in (gate for target in found.values() for gate in target["validation"]):
            gate["timeout_seconds"] = config.settings.gates.timeout_seconds
    for name in found.keys() & earlier.keys():
        found[name]["validation"] += _still_named(table(earlier[name]), found[name], table(own.get("target")).get(name))
    # A target that a person named stays, so that its loss is reported.
    gone = {name: earlier[name] for name, target in known.items() if target.declared and name in earlier.keys() - found}
    # A broken manifest would make its gates vanish in silence.
    is_broken = any(warning.code.startswith("manifest-") for warning in detection.warnings)
    targets = found | gone | (earlier if is_broken else {})
    layer = Layer("generated", stored.name if stored else "detected", {"target": targets}, Document("detected", "", {}))
    stack = Stack([layer, *(each for each in config.stack.layers if each is not stored)])
    merged, faults = typecheck(Settings, {"version": 2, "target": stack.data["target"]})
    settle(map(stack.place, faults))
    assert merged
    settings = config.settings.model_copy(update={"target": merged.target})
    if must_run_tests:
        _check_tests_can_run(settings, detection, tree)
    return replace(config, settings=settings)


def _still_named(earlier: Data, found: Data, own: object) -> Iterator[Data]:
    """Gates that are no longer detected, but that the repository's file adds keys to."""
    named = [table(gate).get("argv") for gate in array(table(own).get("validation"))]
    detected = [gate["argv"] for gate in found["validation"]]
    for gate in map(table, array(earlier.get("validation"))):
        if gate.get("argv") in named and gate.get("argv") not in detected:
            yield gate


def _check_tests_can_run(settings: Settings, detection: Detection, tree: Tree) -> None:
    """Raise if the repository has tests, and neither detection nor a person has said how to run them."""
    if not (settings.gates.enabled and settings.gates.tests):
        return
    opt_out = "or set tests = false under [gates] to go on without them"
    if detection.rivals:
        fix = "remove the stale one, or set package_managers on that folder's target"
        raise Blocked("gate-cannot-run", f"{detection.rivals[0]}, so no test can run; {fix}, {opt_out}")
    gates = [gate for target in settings.target.values() for gate in target.validation]
    by_hand = (gate for gate in gates if "capability" not in gate.model_fields_set)
    if any(map(runs_tests, gates)) or any(gate.argv != WHITESPACE_GATE.argv for gate in by_hand):
        return
    if tests := [path for path in tree.find(is_named_as_test) if _NOT_ITS_OWN.isdisjoint(path.split("/"))]:
        entry = f"[[target.{detection.targets[0].id}.validation]]"
        fix = f"add an entry {entry} whose argv runs them, {opt_out}"
        raise Blocked("gate-cannot-run", f"there are tests, such as {tests[0]}, but no known way to run them; {fix}")
