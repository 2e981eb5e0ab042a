"""Runs the gates on the repository as it stands, with no agent, just as a run would."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from touchstone.app.services import config_at, open_sandbox, provisioning
from touchstone.config.gates import PlacedGate, enabled_gates, is_detected, runs_tests, targets_of
from touchstone.config.schema import EngineSettings, Target
from touchstone.core.candidate import ACCEPTED, GateResult
from touchstone.core.container import in_container
from touchstone.core.errors import UsageError
from touchstone.core.prepared import Prepared
from touchstone.pipeline.prepare.stage import prepare
from touchstone.pipeline.verify.baseline import Baseline, Trial, fix_for, is_set_aside
from touchstone.pipeline.verify.gates import run_gates, shortened
from touchstone.pipeline.verify.judging import judged
from touchstone.pipeline.workspace import Workspace
from touchstone.state.folder import Busy, StateFolder
from touchstone.state.repository import CONFIGURATION_REF, Repository
from touchstone.system import folders
from touchstone.system.copies.checkout import take_checkout
from touchstone.system.mirror import Mirror

_POLL_SECONDS = 1


@dataclass(frozen=True)
class Checked:
    """A gate's result, and what to do about it."""

    result: GateResult
    fix: str = ""

    @property
    def is_failure(self) -> bool:
        return self.result.outcome not in (*ACCEPTED, "disabled")


@dataclass(frozen=True)
class Validation:
    """The chosen targets, installed. `tree` holds the files as they are now, and the baseline the last commit's."""

    targets: Mapping[str, Target]
    baseline: Baseline
    tree: str

    @property
    def prepared(self) -> Prepared:
        return self.baseline.workspace.prepared

    def results(self) -> Iterator[Checked]:
        baseline, gates = self.baseline, enabled_gates(self.targets)
        if self.tree == baseline.workspace.mirror.tree_of(baseline.base):
            for placed, trial in zip(gates, baseline.try_again(gates), strict=True):
                yield self._checked(placed, trial)
        else:
            doubtful = []
            with closing(run_gates(gates, baseline.workspace, baseline.base, self.tree)) as running:
                for placed, trial in zip(gates, map(Trial.of, running), strict=True):
                    if _may_be_red(placed, trial):
                        doubtful.append((placed, trial))
                    else:
                        yield self._checked(placed, trial)
            # There is one copy at a time, so the base is tried last, and only for these.
            trials = list(baseline.try_again([placed for placed, _ in doubtful]))
            for (placed, trial), before in zip(doubtful, trials, strict=True):
                yield self._checked(placed, trial, before)
        for name, target in self.targets.items():
            off = (gate for gate in target.validation if not gate.enabled)
            yield from (Checked(GateResult(target=name, argv=tuple(each.argv), outcome="disabled")) for each in off)

    def _checked(self, placed: PlacedGate, trial: Trial, before: Trial | None = None) -> Checked:
        result = judged(placed, before or trial, trial) if _may_be_red(placed, trial) else trial.result
        return Checked(shortened(result), "" if trial.passed else fix_for(placed, trial))


def _may_be_red(placed: PlacedGate, trial: Trial) -> bool:
    """Whether a failure is excused if the last commit has it too. Tests and gates that a person chose must pass."""
    has_failed_tests = runs_tests(placed.gate) and trial.result.outcome != "tracked-files-changed"
    return not trial.passed and is_detected(placed.gate) and (not has_failed_tests or is_set_aside(placed, trial))


@contextmanager
def validation(repository: Repository, names: Sequence[str], *, wait: bool = False) -> Iterator[Validation]:
    """Install the targets with these names, or all of them."""
    state = repository.state
    # Uncommitted files go into a mirror of their own, as agents may read the usual one.
    with _locked(state, wait), folders.scratch(state.work, "copy") as scratch:
        mirror = Mirror.create(state.mirror if in_container() else scratch / "mirror.git")
        base, present = _commits(repository, mirror)
        known = targets_of(config_at(repository.config, mirror, present).settings)
        if unknown := [name for name in names if name not in known]:
            raise UsageError(
                "unknown-target", f'there is no target "{unknown[0]}"; the targets are: {", ".join(known)}'
            )
        targets = {name: known[name] for name in names or known}
        sandbox = open_sandbox(repository, EngineSettings(name="command"))
        everything = len(targets) == len(known)
        cache = state.installed if everything else scratch / "installed"
        prepared = prepare(targets, Workspace(mirror, sandbox), provisioning(repository), cache, present)
        workspace = Workspace(mirror, sandbox, prepared)
        kept = state.base_gates if everything else None
        yield Validation(targets, Baseline(workspace, base, enabled_gates(targets), kept), mirror.tree_of(present))


def wait_for(state: StateFolder) -> None:
    """Returns once no run is using the folder."""
    with _locked(state, wait=True):
        pass


@contextmanager
def _locked(state: StateFolder, wait: bool) -> Iterator[None]:
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(state.locked())
                break
            except Busy:
                if not wait:
                    raise
                time.sleep(_POLL_SECONDS)
        yield


def _commits(repository: Repository, mirror: Mirror) -> tuple[str, str]:
    """The last commit, and one of the files as they are now. A container has only the default branch."""
    if in_container() and (commit := mirror.resolve(CONFIGURATION_REF)):
        return commit, commit
    assert repository.checkout
    return take_checkout(mirror, repository.checkout)
