"""Takes one loop through the stages, saving each step that cost something."""

from pathlib import Path

from touchstone.core import inert, limits
from touchstone.core.errors import Postponed
from touchstone.core.outcomes import Outcome, RunResult
from touchstone.engines.base import Record
from touchstone.pipeline import holds
from touchstone.pipeline.access import Access
from touchstone.pipeline.admit import admit, admit_checkout
from touchstone.pipeline.analyze import Analyst, analyze, carried_over
from touchstone.pipeline.desk import Desk
from touchstone.pipeline.gates import enabled_gates
from touchstone.pipeline.handoffs import Admission, Analysis, Progress, Publication
from touchstone.pipeline.harness import resolve_harness
from touchstone.pipeline.lease import Lease
from touchstone.pipeline.loop import Loop
from touchstone.pipeline.prepare import INSTALL_SECONDS, prepare
from touchstone.pipeline.proposal import plan_publication
from touchstone.pipeline.publish import publish
from touchstone.pipeline.record import Attempt
from touchstone.pipeline.stages import Power
from touchstone.pipeline.verify import verify
from touchstone.state.ledger import FindingRecord
from touchstone.system.git import TIMEOUT_SECONDS as GIT_SECONDS


class Run:
    def __init__(self, desk: Desk, attempt: Attempt) -> None:
        self._desk, self._attempt, self._repository = desk, attempt, desk.repository
        self._loop = Loop(attempt.loop, desk.repository.config, desk.repository.config_path)
        self._access = Access(desk.repository, attempt.loop)
        self.lease: Lease | None = None

    def go(self) -> RunResult:
        self._begin()
        if plan := self._attempt.progress.publication:
            return self._publish(plan)
        admission = self._admit()
        analysis = self._analyze(admission)
        if ending := analysis.ending:
            return self._result("no_change", ending.reason, ending.detail, ending.finding)
        plan = self._verify(admission, analysis)
        if self._attempt.dry_run:
            patch = self._repository.state.keep_patch(plan.finding, plan.patch)
            kind = "a draft" if plan.draft else "a pull request"
            return self._result("rehearsed", "dry-run", f'would open {kind}, "{plan.title}"; its patch is {patch}')
        self._intend(plan)
        return self._publish(plan)

    def _begin(self) -> None:
        attempt, agenda = self._attempt, self._desk.agenda
        plan = attempt.progress.publication
        self._next_step(0)
        if plan is None:
            holds.check_supported(self._loop)
            holds.check_engine_is_cool(self._loop.engine, agenda)
            self._access.check_analysis_can_start()
        if not attempt.dry_run:
            self.lease = self._access.lease(plan.slot if plan else attempt.slot)
            attempt.asked_forge = True
            self.lease.acquire(publishing=plan is not None)

    def _admit(self) -> Admission:
        repository, access, ledger, dry_run = (
            self._repository,
            self._access,
            self._desk.ledger,
            self._attempt.dry_run,
        )
        if dry_run and repository.checkout and not access.has_forge_token():
            admission = admit_checkout(repository.checkout, access.mirror, ledger)
        else:
            forge = access.forge("admit", Power.READ_FORGE)
            admission = admit(self._loop, repository.forge_settings, forge, access.mirror, ledger, dry_run=dry_run)
        return admission.model_copy(update={"harness": resolve_harness(repository, access.mirror, admission.base)})

    def _analyze(self, admission: Admission) -> Analysis:
        loop, access = self._loop, self._access
        analysis = carried_over(self._attempt.progress.analysis, admission.base, access.mirror)
        self._next_step(INSTALL_SECONDS)
        prepared = prepare(loop.all_targets, access.bench("prepare"), self._repository.state.installed, admission.base)
        access.furnish(prepared, admission.harness)
        analyst = Analyst(loop, access.engine("analyze"), access.bench("analyze"), admission, self._report)
        phase_seconds = loop.engine.timeout_seconds + len(loop.settings.attachment) * limits.ATTACHMENT_SECONDS
        self._next_step(phase_seconds)
        for after_phase in analyze(analyst, analysis):
            analysis = after_phase
            self._save(Progress(analysis=analysis), analysis.finished_phases[-1], **_story_of(analysis))
            self._next_step(phase_seconds)
        return analysis

    def _verify(self, admission: Admission, analysis: Analysis) -> Publication:
        assert analysis.candidate
        self._next_step(sum(placed.gate.timeout_seconds for placed in enabled_gates(self._loop.all_targets)))
        verification = verify(self._loop, self._access.bench("verify"), analysis.candidate)
        return plan_publication(self._loop, admission.base_branch, analysis, verification, self._attempt.slot)

    def keep_unpublished(self) -> Path | None:
        """What was paid for and will not be published is still the operator's."""
        candidate = self._attempt.progress.analysis.candidate
        if candidate is None:
            return None
        if not self._attempt.dry_run:
            title = inert.line(candidate.finding.title, 120)
            self._attempt.finding = FindingRecord(candidate.finding_id, self._loop.name, "failed", title, "high")
        return self._repository.state.keep_patch(candidate.finding_id, candidate.patch)

    def _intend(self, plan: Publication) -> None:
        """From here the slot's work is this publication, which every wake carries on until it is done."""
        with self._desk.database.transaction():
            self._save(Progress(publication=plan), "verify", risk=plan.risk, passed=list(plan.gates))
            if plan.slot:
                self._desk.agenda.save_slot(plan.loop, plan.slot.finished())
            self._desk.ledger.save_finding(
                FindingRecord(plan.finding, plan.loop, "proposed", plan.title, plan.risk, draft=plan.draft)
            )

    def _publish(self, plan: Publication) -> RunResult:
        assert self.lease
        self._next_step(0)
        published = publish(
            plan, self._access.forge("publish", Power.WRITE_FORGE), self._access.mirror, self.lease.push
        )
        finding = self._attempt.finding = published.finding
        if published.repeat:
            return self._result("no_change", "already-proposed", f"the same change is in {finding.url}", finding.id)
        reason = "draft-opened" if plan.draft else "pull-request-opened"
        return self._result("completed", reason, f'"{plan.title}" is at {finding.url}', finding.id)

    def _next_step(self, seconds: float) -> None:
        agenda = self._desk.agenda
        if hold := holds.pause_of(self._loop.name, agenda, self._repository.state) or agenda.hold(holds.FORGE):
            raise Postponed(hold.reason, hold.detail)
        if self.lease:
            self.lease.check()
        self._desk.report_health(seconds + GIT_SECONDS)

    def _save(self, progress: Progress, step: str, **story: object) -> None:
        desk, loop = self._desk, self._loop.name
        if not self._attempt.dry_run:
            with desk.database.transaction():
                desk.agenda.save_progress(loop, progress.model_dump_json(), publishing=progress.publication is not None)
                desk.ledger.append(step, loop, progress.finding, **story)
        self._attempt.progress = progress

    def _report(self, phase: str, record: Record) -> None:
        attempt, engine = self._attempt, self._loop.engine
        attempt.called_engine = True
        attempt.spent_tokens |= record.usage.tokens > 0
        self._desk.ledger.add_usage(attempt.run, attempt.loop, phase, engine.name, engine.model, record.usage)
        self._repository.state.keep_log(f"{attempt.run:06}-{attempt.loop}-{phase}", record.transcript)

    def _result(self, outcome: Outcome, reason: str, detail: str, finding: str | None = None) -> RunResult:
        return RunResult(self._attempt.loop, outcome, reason, detail, finding)


def _story_of(analysis: Analysis) -> dict[str, object]:
    candidate, review = analysis.candidate, analysis.review
    found = {"summary": candidate.finding.summary, "base": candidate.base[:12]} if candidate else {}
    return {**(review.model_dump() if review else found), "spent": str(analysis.usage)}
