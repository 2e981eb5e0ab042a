"""Takes one task through the stages, saving each step that cost something."""

from touchstone.core import limits
from touchstone.core.errors import Blocked, Postponed
from touchstone.core.outcomes import Outcome, RunResult
from touchstone.engines.base import Engine
from touchstone.pipeline import holds
from touchstone.pipeline.access import Access
from touchstone.pipeline.admit import admit, admit_checkout
from touchstone.pipeline.analyze import Analyst, analyze, carried_over
from touchstone.pipeline.attachments import gather_attachments
from touchstone.pipeline.desk import Desk
from touchstone.pipeline.focus import Coverage
from touchstone.pipeline.gates import enabled_gates
from touchstone.pipeline.handoffs import Admission, Analysis, Ending, Publication
from touchstone.pipeline.harness import resolve_harness
from touchstone.pipeline.journal import Journal
from touchstone.pipeline.lease import Lease
from touchstone.pipeline.loop import Loop
from touchstone.pipeline.prepare import INSTALL_SECONDS, prepare
from touchstone.pipeline.proposal import plan_publication
from touchstone.pipeline.publish import publish
from touchstone.pipeline.record import Attempt
from touchstone.pipeline.spending import within_budget
from touchstone.pipeline.stages import Power
from touchstone.pipeline.verify import verify
from touchstone.system.git import TIMEOUT_SECONDS as GIT_SECONDS

_COVERED = Ending(reason="covered", detail="every file has been audited, and none has changed since")


class Run:
    def __init__(self, desk: Desk, attempt: Attempt) -> None:
        self._desk, self._attempt, self._repository = desk, attempt, desk.repository
        self._task = attempt.progress.task
        self._loop = Loop(attempt.loop, desk.repository.config, desk.repository.config_path)
        self._access = Access(desk.repository, attempt.loop)
        self.journal = Journal(desk, attempt, self._loop)
        self.lease: Lease | None = None

    def go(self) -> RunResult:
        self._next_step(0)
        if plan := self._attempt.progress.publication:
            self._take_lease(plan)
            return self._publish(plan)
        if self._is_still_covered():
            return self._result("no_change", _COVERED.reason, _COVERED.detail)
        self._begin()
        admission = self._admit()
        analysis = self._analyze(admission)
        if ending := analysis.ending:
            return self._result("no_change", ending.reason, ending.detail, ending.finding)
        plan = self._verify(admission, analysis)
        if self._is_rehearsal:
            kind, patch = "a draft" if plan.draft else "a pull request", self.journal.keep_rehearsed(plan)
            reason = "dry-run" if self._task.dry_run else "shadow"
            return self._result(
                "rehearsed", reason, f'would open {kind}, "{plan.title}"; its patch is {patch}', plan.finding
            )
        self.journal.intend(plan)
        return self._publish(plan)

    @property
    def _is_rehearsal(self) -> bool:
        return self._task.dry_run or self._loop.settings.shadow

    @property
    def _may_rest(self) -> bool:
        """A person who runs a loop by hand wants an audit."""
        started = self._attempt.progress.analysis.finished_phases
        return self._attempt.slot is not None and self._loop.settings.skip_when_covered and not started

    def _is_still_covered(self) -> bool:
        """One question to the forge, so that a repository at rest costs next to nothing."""
        commit = Coverage(self._desk.database, self._loop).covered_commit() if self._may_rest else None
        if commit is None:
            return False
        remote, branch = (
            self._access.forge("admit", Power.READ_FORGE).remote(),
            self._repository.forge_settings.default_branch,
        )
        self._attempt.asked_forge = True
        return self._access.mirror.remote_commit(remote, f"refs/heads/{branch}" if branch else "HEAD") == commit

    def _begin(self) -> None:
        loop = self._loop
        holds.check_supported(loop)
        holds.check_engine_is_cool(loop.engine, self._desk.agenda)
        # A missing key, a spent budget or a failed probe should stop a run before it asks anything of the forge.
        self._engine()
        independent = self._access.bench("verify").sandbox.is_independent
        if loop.settings.auto_merge and not independent and not self._is_rehearsal:
            fix = f"run in a container, or remove loop.{loop.name}.auto_merge"
            raise Blocked("policy-unsupported", f"auto-merge needs a sandbox that the agent cannot outlive; {fix}")
        self._attempt.asked_forge = True
        if not self._is_rehearsal:
            self._take_lease(None)

    def _take_lease(self, plan: Publication | None) -> None:
        self.lease = self._access.lease(plan.slot if plan else self._attempt.slot)
        self._attempt.asked_forge = True
        self.lease.acquire(publishing=plan is not None)

    def _admit(self) -> Admission:
        repository, loop, task, mirror, ledger = (
            self._repository,
            self._loop,
            self._task,
            self._access.mirror,
            self._desk.ledger,
        )
        if task.dry_run and repository.checkout and not self._access.has_forge_token():
            admission = admit_checkout(loop, repository.checkout, mirror, ledger)
        else:
            forge = self._access.forge("admit", Power.READ_FORGE)
            admission = admit(loop, task, repository.forge_settings, forge, mirror, ledger)
        focus = None if task.follow_up else Coverage(self._desk.database, loop).choose(mirror, admission.base)
        return admission.model_copy(
            update={"harness": resolve_harness(repository, mirror, admission.base), "focus": focus}
        )

    def _analyze(self, admission: Admission) -> Analysis:
        loop, access, focus = self._loop, self._access, admission.focus
        coverage = Coverage(self._desk.database, loop)
        analysis = carried_over(self._attempt.progress.analysis, admission.base, access.mirror)
        at_rest = self._may_rest and focus is not None and not focus.pending
        attachments: list[tuple[str, str]] = []
        if loop.settings.attachment or not at_rest:
            self._next_step(INSTALL_SECONDS + len(loop.settings.attachment) * limits.ATTACHMENT_SECONDS)
            prepared = prepare(
                loop.all_targets, access.bench("prepare"), self._repository.state.installed, admission.base
            )
            access.furnish(prepared, admission.harness)
            attachments = (
                [] if analysis.finished_phases else gather_attachments(loop, access.bench("analyze"), admission.base)
            )
        if focus and at_rest and coverage.has_seen(attachments):
            coverage.note_standing(focus.total, 0, admission.base)
            return Analysis(ending=_COVERED)
        analyst = Analyst(loop, self._engine, access.bench("analyze"), admission, attachments, self.journal.note_call)
        self._next_step(loop.engine.timeout_seconds + self._gate_seconds)
        for after_phase in analyze(analyst, analysis):
            analysis = after_phase
            with self._desk.database.transaction():
                self.journal.save_phase(analysis)
                if focus and len(analysis.finished_phases) == 1 and not self._task.dry_run:
                    found = analysis.ending is None or analysis.ending.reason == "competing-pull-request"
                    coverage.note_audit(focus, attachments, found_something=found)
            self._next_step(loop.engine.timeout_seconds + self._gate_seconds)
        return analysis

    def _verify(self, admission: Admission, analysis: Analysis) -> Publication:
        assert analysis.candidate
        bench = self._access.bench("verify")
        self._next_step(self._gate_seconds * (2 * self._loop.settings.proof_runs + 2))
        verification = verify(self._loop, bench, analysis.candidate)
        slot, independent = self._attempt.slot, bench.sandbox.is_independent
        return plan_publication(self._loop, admission, analysis, verification, slot, independent=independent)

    def _publish(self, plan: Publication) -> RunResult:
        assert self.lease
        self._next_step(0)
        published = publish(
            plan, self._access.forge("publish", Power.WRITE_FORGE), self._access.mirror, self.lease.push
        )
        finding = self._attempt.finding = published.finding
        if published.repeat:
            return self._result("no_change", "already-proposed", f"the same change is in {finding.url}", finding.id)
        reason = "pull-request-revised" if plan.revision else "draft-opened" if plan.draft else "pull-request-opened"
        return self._result("completed", reason, f'"{plan.title}" is at {finding.url}', finding.id)

    def _engine(self) -> Engine:
        return self._access.engine(
            "analyze", within_budget(self._loop.engine, self._repository.settings, self._desk.ledger)
        )

    @property
    def _gate_seconds(self) -> int:
        return sum(placed.gate.timeout_seconds for placed in enabled_gates(self._loop.all_targets))

    def _next_step(self, seconds: float) -> None:
        agenda = self._desk.agenda
        if hold := holds.pause_of(self._loop.name, agenda, self._repository.state) or agenda.hold(holds.FORGE):
            raise Postponed(hold.reason, hold.detail)
        if self.lease:
            self.lease.check()
        self._desk.report_health(seconds + GIT_SECONDS)

    def _result(self, outcome: Outcome, reason: str, detail: str, finding: str | None = None) -> RunResult:
        return RunResult(self._attempt.loop, outcome, reason, detail, finding)
