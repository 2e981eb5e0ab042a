"""Detects a repository's targets again for each run, so that the committed generated layer never has to be current."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace

from touchstone.config.checks.faults import settle
from touchstone.config.checks.typecheck import typecheck
from touchstone.config.gates import WHITESPACE_GATE, runs_tests
from touchstone.config.layers import Layer, Stack
from touchstone.config.loader import Config
from touchstone.config.schema import Gate, Settings, Target
from touchstone.config.toml.document import Data, Document, array, table
from touchstone.core.errors import Blocked
from touchstone.core.patches.test_paths import is_named_as_test, is_test_path
from touchstone.core.targets import TEST, affected
from touchstone.stacks.detect import detect
from touchstone.stacks.folders import ROOT, above, follow, kind_of, parent
from touchstone.stacks.generated import known_targets, target_data
from touchstone.stacks.model import Detection, KnownTarget
from touchstone.stacks.tree import Tree

_LAUNCHERS = {"npm", "npx", "pnpm", "yarn", "bun", "bunx", "uv", "poetry", "pdm", "python", "run", "exec", "-m"}


def is_detecting(config: Config) -> bool:
    """Whether the targets come from detection. A file that lists its own, and has no generated layer, keeps them."""
    return bool(config.stack.layers) and bool(config.settings.generated or not config.settings.target)


def with_targets_of(config: Config, tree: Tree, *, must_run_tests: bool = True) -> Config:
    """The configuration with its generated targets replaced by those of `tree`."""
    own = config.own.data
    stored = next((layer for layer in config.stack.layers if layer.kind == "generated"), None)
    earlier = {name: _switched_on(each) for name, each in table(stored.data.get("target")).items()} if stored else {}
    known = known_targets(own, {"target": earlier}) or {"repository": KnownTarget(ROOT)}
    present = {name: target for name, target in known.items() if target.path in tree.folders}
    detection = detect(tree, existing=present)
    found = {target.id: target_data(target) for target in detection.targets}
    if config.settings.gates.timeout_seconds:
        for gate in (gate for target in found.values() for gate in target["validation"]):
            gate["timeout_seconds"] = config.settings.gates.timeout_seconds
    own = deepcopy(own)
    for name in found.keys() & earlier.keys():
        _follow_entries(_gates(table(own.get("target")).get(name)), _gates(earlier[name]), found[name]["validation"])
    # A target that a person named stays, so that its loss is reported.
    gone = {name: earlier[name] for name, target in known.items() if target.declared and name in earlier.keys() - found}
    # A target with a broken manifest keeps its stored gates, which would otherwise be dropped with no error.
    broken = _broken_manifests(detection)
    unread = {name for name in present.keys() & earlier.keys() if known[name].path in broken}
    kept = {name: earlier[name] for name in unread if TEST not in map(_capability, _gates(found.get(name)))}
    targets = found | gone | kept
    layer = Layer("generated", stored.name if stored else "detected", {"target": targets}, Document("detected", "", {}))
    rest = (each for each in config.stack.layers if each is not stored)
    stack = Stack([layer, *(_with_targets(each, own) if each.kind == "repository" else each for each in rest)])
    merged, faults = typecheck(Settings, {"version": 2, "target": stack.data["target"]})
    settle(map(stack.place, faults))
    assert merged
    settings = config.settings.model_copy(update={"target": merged.target})
    if must_run_tests:
        _check_tests_can_run(settings, detection, tree)
    return replace(config, settings=settings)


def _gates(target: object) -> list[Data]:
    return [table(gate) for gate in array(table(target).get("validation"))]


def _capability(gate: Data) -> object:
    return gate.get("capability")


def _with_targets(layer: Layer, own: Data) -> Layer:
    return replace(layer, data={**layer.data, "target": own["target"]}) if "target" in own else layer


def _switched_on(target: object) -> Data:
    """A stored target, without the `enabled = false` that earlier releases wrote on every gate."""
    gates = [{key: value for key, value in gate.items() if key != "enabled"} for gate in _gates(target)]
    return {**table(target), "validation": gates}


def _follow_entries(entries: list[Data], earlier: list[Data], found: list[Data]) -> None:
    """Keeps a person's entry in force when the gate that it changes is now detected with another command.

    If only the arguments differ, the person's command stays. If the package manager does, the entry moves.
    """
    taken = [gate.get("argv") for gate in (*entries, *earlier)]
    for entry in entries:
        old = next((gate for gate in earlier if gate.get("argv") == entry.get("argv")), None)
        if old is None or any(gate["argv"] == old["argv"] for gate in found):
            continue
        new = next((gate for gate in found if gate["argv"] not in taken and _tool(gate) == _tool(old)), None)
        if new and new["argv"][0] != old["argv"][0]:
            entry["argv"] = new["argv"]
        elif new:
            new["argv"] = old["argv"]
        else:
            found.append(old)
        taken.append(entry["argv"])


def _tool(gate: Data) -> str | None:
    """The program or script that a gate runs, whatever starts it."""
    return next((word for word in gate["argv"] if word not in _LAUNCHERS), None)


def _broken_manifests(detection: Detection) -> dict[str, str]:
    """What is wrong, by folder."""
    warnings = (each for each in detection.warnings if each.code.startswith("manifest-"))
    return {parent(each.path): f"{each.path}: {each.message}" for each in warnings if each.path}


def _check_tests_can_run(settings: Settings, detection: Detection, tree: Tree) -> None:
    """Raise if a target has tests, and neither detection nor a person has said how to run them."""
    if not (settings.gates.enabled and settings.gates.tests):
        return
    opt_out = "or set tests = false under [gates] to go on without them"
    if detection.rivals:
        fix = "remove the stale one, or set package_managers on that folder's target"
        raise Blocked("gate-cannot-run", f"{detection.rivals[0]}, so no test can run; {fix}, {opt_out}")
    broken = _broken_manifests(detection)
    paths = filter(is_test_path, sorted(tree.paths)) if broken else tree.find(is_named_as_test)
    for name, path in _unguarded(settings.target, paths):
        if fault := next((broken[folder] for folder in above(path) if folder in broken), None):
            raise Blocked("gate-cannot-run", f"tests such as {path} cannot run; {fault}, {opt_out}")
        if is_named_as_test(path):
            manifest = "add a requirements.txt, even an empty one, or " if path.endswith(".py") else ""
            hint = "" if settings.target[name].package_managers else manifest
            fix = f"{hint}add an entry [[target.{name}.validation]] whose argv runs them, {opt_out}"
            raise Blocked("gate-cannot-run", f"there are tests, such as {path}, but no known way to run them; {fix}")


def _unguarded(targets: Mapping[str, Target], paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each path that no test gate and no hand-written gate covers, as (its innermost target, the path)."""
    guarded = {name for name, target in targets.items() if any(map(_may_run_tests, target.validation))}
    folders = {follow(ROOT, target.path): name for name, target in targets.items()}
    is_reached: dict[str, bool] = {}
    for path in (path for path in paths if not any(map(kind_of, path.split("/")[:-1]))):
        around = [folders[folder] for folder in above(path) if folder in folders]
        if around and guarded.isdisjoint(around):
            if around[0] not in is_reached:
                is_reached[around[0]] = not guarded.isdisjoint(affected(targets, [path]))
            if not is_reached[around[0]]:
                yield around[0], path


def _may_run_tests(gate: Gate) -> bool:
    return runs_tests(gate) or ("capability" not in gate.model_fields_set and gate.argv != WHITESPACE_GATE.argv)
