"""One system's try at one task: a dry run of the real pipeline, which the hidden tests then grade."""

import time
from dataclasses import dataclass, replace
from functools import cache
from typing import NoReturn

from touchstone.app.repository import remember_keys, remotes_beside
from touchstone.app.services import detecting, mapper_of, open_executor
from touchstone.config.loop import Loop
from touchstone.config.schema import ForgeSettings
from touchstone.context.harness.resolve import resolve_harness
from touchstone.coordination.git_lease import LeaseOnDemand
from touchstone.core.candidate import Candidate
from touchstone.core.catalog import LOCAL_FORGE
from touchstone.core.errors import Blocked
from touchstone.core.job import IssueLead, Job, work_on
from touchstone.core.outcomes import RunResult
from touchstone.core.reporting.change import ChangeDetail
from touchstone.core.run_state import Analyzing, Attempt, Harness
from touchstone.evaluation.repairs.hidden_tests import Grade, grade
from touchstone.evaluation.repairs.past import BRANCH, Past
from touchstone.evaluation.repairs.spending import AttemptBudget
from touchstone.evaluation.repairs.suite import Suite
from touchstone.evaluation.repairs.tasks import Kind, Task
from touchstone.forges.connect import connect
from touchstone.pipeline.control import RunControl
from touchstone.pipeline.recorder import RunRecorder
from touchstone.pipeline.run import advance
from touchstone.pipeline.services import Services
from touchstone.pipeline.stages import STAGES
from touchstone.pipeline.verify.proposal import FROM_AN_ISSUE, SKIPPED_APPROVAL
from touchstone.ports.coordination import NoFleet
from touchstone.ports.forge import read_only
from touchstone.state.changes import ChangeStore
from touchstone.state.folder import StateFolder
from touchstone.state.repository import Repository
from touchstone.state.store import Store, open_store
from touchstone.system import folders, templates
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

_FORGE = ForgeSettings(provider=LOCAL_FORGE.name, default_branch=BRANCH)


@dataclass(frozen=True)
class Attempted:
    """`change` describes the pull request that would have opened. With no candidate there is no grade."""

    result: RunResult
    seconds: float
    candidate: Candidate | None
    change: ChangeDetail | None
    grade: Grade | None

    @property
    def is_resolved(self) -> bool:
        return bool(self.grade and self.grade.is_resolved)

    @property
    def is_proven(self) -> bool:
        return bool(self.change and self.change.proof and self.change.proof.status == "proven")

    @property
    def draft_reasons(self) -> list[str]:
        """Without those that come from how an attempt is made, and say nothing of the change."""
        reasons = self.change.draft_reasons if self.change else ()
        return [reason for reason in reasons if reason not in (FROM_AN_ISSUE, SKIPPED_APPROVAL)]

    @property
    def is_ready(self) -> bool:
        return self.change is not None and not self.draft_reasons


def attempt(past: Past, loop: Loop, task: Task, kind: Kind, budget: AttemptBudget) -> Attempted:
    """Each attempt gets a new state and mirror, as used ones hold an earlier patch and the hidden tests."""
    shared = replace(past.opened.repository, config=loop.config)
    remember_keys(shared)
    with shared.state.locked(), folders.scratch(past.opened.history.folder, "attempt") as scratch:
        own = Repository(loop.config, _FORGE, None, StateFolder(scratch), loop.config_path)
        folders.copy(past.folder, own.state.mirror)
        mirror, started = Mirror.create(own.state.mirror), time.monotonic()
        with open_store(own) as store:
            state = Analyzing(job=Job(loop=loop.name, work=work_on(1 if kind == "described" else None), mode="dry_run"))
            services = _services(store, shared, detecting(loop, lambda: mirror), mirror, state, task, budget)
            result = advance(state, services, STAGES)
            templates.stop_keeping_compiled()
            assert isinstance(result, RunResult)
            would_open = result.outcome == "rehearsed" and result.finding
            change = ChangeStore(store.database).description(would_open) if would_open else None
        seconds, candidate, graded = time.monotonic() - started, services.recorder.state.analysis.candidate, None
        if candidate and not budget.was_cut:
            fix = Changes.of_patch(mirror, task.base, past.opened.history.patch_of(task))
            made = Changes.of_patch(mirror, task.base, candidate.patch)
            graded = grade(Suite.at(shared, mirror, task.base), task.tests, fix, made)
    return Attempted(result, seconds, candidate, change, graded)


def _services(
    store: Store, shared: Repository, loop: Loop, mirror: Mirror, state: Analyzing, task: Task, budget: AttemptBudget
) -> Services:
    """The forge is the bare repository of the past, and nothing can write to it."""
    tried = Attempt(run=store.ledger.start_run(loop.name, dry_run=True), slot=None)
    claim, turn, source = LeaseOnDemand(_never), NoFleet(), _Description(task)
    return Services(
        control=RunControl(store, loop, tried, lambda: mirror, lambda: mapper_of(shared, mirror), claim, turn),
        recorder=RunRecorder(store, tried, state),
        budget=budget,
        claim=claim,
        turn=turn,
        executor=cache(lambda: open_executor(shared, loop, mirror, budget)),
        forge_reader=lambda: read_only(connect(_FORGE, str(shared.state.mirror))),
        forge_writer=_never,
        source=lambda: source,
        source_writer=source,
        harness=lambda base: _harness(shared, mirror, base),
    )


@dataclass(frozen=True)
class _Description:
    """Gives the task's description to the run as its issue."""

    task: Task

    def take(self, state: Analyzing, base: str) -> Analyzing:
        title, _, body = self.task.description.partition("\n")
        issue = IssueLead(
            number=1, url="", title=title, body=body.strip(), labelled_by="", labelling="", base=base, policy=""
        )
        return state.into(Analyzing, issue=issue)

    def give_up(self, lead: IssueLead, result: RunResult) -> None:
        _never()


def _harness(repository: Repository, mirror: Mirror, base: str) -> Harness | None:
    """An old commit may be from before the project had rules for agents."""
    try:
        return resolve_harness(repository, remotes_beside(repository), mirror, base)
    except Blocked as error:
        if error.code == "harness-entrypoint-missing" and repository.settings.harness.mode == "embedded":
            return None
        raise


def _never() -> NoReturn:
    raise AssertionError("an evaluation writes to no forge")
