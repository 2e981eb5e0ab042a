"""Runs the gates on the repository as it stands, with no agent, just as verify would."""

from collections.abc import Iterator, Mapping
from contextlib import closing

from touchstone.app.services import open_sandbox, provisioning
from touchstone.config.gates import enabled_gates, targets_of
from touchstone.config.schema import EngineSettings, Target
from touchstone.core.candidate import GateResult
from touchstone.core.container import in_container
from touchstone.core.errors import TouchstoneError
from touchstone.pipeline.prepare.stage import prepare
from touchstone.pipeline.verify.gates import run_gates, shortened
from touchstone.pipeline.workspace import Workspace
from touchstone.state.repository import CONFIGURATION_REF, Repository
from touchstone.system import clock, folders
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror


def validate(repository: Repository, targets: Mapping[str, Target]) -> Iterator[GateResult]:
    state = repository.state
    # Uncommitted files go into a mirror of their own, as agents may read the usual one.
    with state.locked(), folders.scratch(state.work, "copy") as scratch:
        mirror = Mirror.create(state.mirror if in_container() else scratch / "mirror.git")
        base, present = _commits(repository, mirror)
        sandbox = open_sandbox(repository, EngineSettings(name="command"))
        everything = len(targets) == len(targets_of(repository.settings))
        cache = state.installed if everything else scratch / "installed"
        prepared = prepare(targets, Workspace(mirror, sandbox), provisioning(repository), cache, present)
        workspace = Workspace(mirror, sandbox, prepared)
        with closing(run_gates(enabled_gates(targets), workspace, base, mirror.tree_of(present))) as results:
            yield from map(shortened, results)
    for name, target in targets.items():
        disabled = (gate for gate in target.validation if not gate.enabled)
        yield from (GateResult(target=name, argv=tuple(gate.argv), outcome="disabled") for gate in disabled)


def _commits(repository: Repository, mirror: Mirror) -> tuple[str, str]:
    """The last commit, and one of the files as they are now. A container has only the default branch."""
    if in_container() and (commit := mirror.resolve(CONFIGURATION_REF)):
        return commit, commit
    assert repository.checkout
    base = mirror.fetch(Remote(str(repository.checkout)), "HEAD", into="refs/heads/main", depth=1)
    if base is None:
        raise TouchstoneError("branch-missing", f"{repository.checkout} has no commit; make one first")
    return base, mirror.commit(mirror.tree_of_checkout(repository.checkout), base, "Uncommitted\n", clock.now())
