"""A repository's targets and gates as they apply. `[gates]` supplies what a gate does not set itself."""

import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple

from touchstone.config.schema import Gate, GatePolicy, Settings, Target
from touchstone.core.targets import BUILD, TEST, WHITESPACE_CHECK

WHITESPACE_GATE = Gate(argv=list(WHITESPACE_CHECK), enabled=True)
_TEST_COMMAND = re.compile(
    r"(?:^|[;&|] *|\s-\w*c |\s-m |\b(?:run|exec|npx|bunx|uvx|yarn|pnpm) (?:-\S+ )*)(?:\S*/)?"
    r"(?:pytest|py\.test|unittest|tox|nox|jest|vitest|mocha|ava|rspec|phpunit|ctest)(?: |$)"
    r"|\b(?:node|tsx)\b.* --test(?: |$)"
    r"|\b(?:npm|pnpm|yarn|bun|deno|go|cargo|dotnet|make|just|mvnw?|gradlew?|mix|swift|manage\.py) "
    r"(?:[^;&|]* )?(?:tests?|nextest)(?:[: ]|$)"
    r"|(?:^|\b(?:python[\d.]*|node|sh|bash) )(?:\S*/)?(?:run[_-]?)?tests?(?:[_-]\w+)?\.(?:py|sh|[cm]?js)(?: |$)"
)


def runs_tests(gate: Gate) -> bool:
    if "capability" in gate.model_fields_set:
        return gate.capability == TEST
    return bool(_TEST_COMMAND.search(" ".join(gate.argv)))


def is_detected(gate: Gate) -> bool:
    """Whether it runs only because detection proposed it. Every detected gate has a capability."""
    return "capability" in gate.model_fields_set and "enabled" not in gate.model_fields_set


def targets_of(settings: Settings) -> dict[str, Target]:
    """The configured targets, or else the repository as one. Each gets the whitespace gate unless it lists it."""
    targets = settings.target or {"repository": Target(path=".")}
    return {name: _completed(target, settings.gates) for name, target in targets.items()}


def _completed(target: Target, policy: GatePolicy) -> Target:
    # `pnpm test`, typed beside the detected `pnpm run test`, needs the same dependencies.
    installed = {word for gate in target.validation if gate.preparation != "none" for word in gate.argv}
    gates = [
        gate.model_copy(update={"preparation": "locked-install"})
        if "preparation" not in gate.model_fields_set and gate.argv[0] in installed
        else gate
        for gate in target.validation
    ]
    gates = [gate if gate.argv == WHITESPACE_GATE.argv else _under(policy, gate) for gate in gates]
    listed = any(gate.argv == WHITESPACE_GATE.argv for gate in gates)
    return target.model_copy(update={"validation": gates if listed else [WHITESPACE_GATE, *gates]})


def _under(policy: GatePolicy, gate: Gate) -> Gate:
    tests = runs_tests(gate)
    wanted = policy.tests if tests else policy.builds if gate.capability == BUILD else policy.checks
    off = {} if "enabled" in gate.model_fields_set or (policy.enabled and wanted) else {"enabled": False}
    services = sorted({*gate.services, *(policy.services if tests else ())})
    return gate.model_copy(update={"env": policy.env | gate.env, "services": services, **off})


class PlacedGate(NamedTuple):
    target: str
    folder: str
    gate: Gate


def enabled_gates(targets: Mapping[str, Target]) -> list[PlacedGate]:
    """The enabled gates of the targets. The whitespace gate reads the whole change, so it is listed once."""
    gates = [
        PlacedGate(name, posixpath.normpath(posixpath.join(target.path, gate.cwd)), gate)
        for name, target in targets.items()
        for gate in target.validation
        if gate.enabled
    ]
    whitespace = [placed for placed in gates if placed.gate.argv == WHITESPACE_GATE.argv]
    return [*whitespace[:1], *(placed for placed in gates if placed.gate.argv != WHITESPACE_GATE.argv)]


def has_test_gate(targets: Mapping[str, Target]) -> bool:
    return any(runs_tests(placed.gate) for placed in enabled_gates(targets))


def runs_code(targets: Mapping[str, Target]) -> bool:
    """Whether a gate other than the whitespace gate is enabled."""
    return any(placed.gate.argv != WHITESPACE_GATE.argv for placed in enabled_gates(targets))
