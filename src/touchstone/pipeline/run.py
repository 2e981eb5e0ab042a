"""Takes one task through the stages, saving each step that cost something."""

import hashlib
import logging
from collections.abc import Collection
from functools import cached_property

from touchstone.config.pipelines import DEFAULT_PIPELINE, load_pipeline
from touchstone.config.schema import EngineSettings
from touchstone.core import limits
from touchstone.core.errors import Blocked, Postponed
from touchstone.core.outcomes import Outcome, RunResult
from touchstone.pipeline import holds
from touchstone.pipeline.access import Access
from touchstone.pipeline.admit import admit, admit_checkout
from touchstone.pipeline.analyze import carried_over, is_finished
from touchstone.pipeline.candidates.recheck import check_base, rechecked
from touchstone.pipeline.desk import Desk
from touchstone.pipeline.focus import Coverage
from touchstone.pipeline.gates import enabled_gates
from touchstone.pipeline.handoffs import Admission, Publication, Task
from touchstone.pipeline.harness import resolve_harness
from touchstone.pipeline.issues.ending import close_the_matter
from touchstone.pipeline.issues.intake import Intake
from touchstone.pipeline.journal import Journal
from touchstone.pipeline.lease import Lease
from touchstone.pipeline.loop import Loop
from touchstone.pipeline.pauses import pause, paused_error
from touchstone.pipeline.prepare import INSTALL_SECONDS
from touchstone.pipeline.prompts import brief_of
from touchstone.pipeline.proposal import plan_publication
from touchstone.pipeline.publish import publish
from touchstone.pipeline.record import Attempt
from touchstone.pipeline.spending import within_budget
from touchstone.pipeline.stages import STAGES, Power, Stage
from touchstone.pipeline.workshop import Workshop
from touchstone.pipeline.workshops import open_workshop
from touchstone.system.git import TIMEOUT_SECONDS as GIT_SECONDS

log = logging.getLogger(__name__)


class Run:
    """Does `stages` of an attempt. A backend that gives each stage its own process carries the attempt between."""

    def __init__(self, desk: Desk, attempt: Attempt, stages: Collection[Stage] = STAGES) -> None:
        self._desk, self._attempt, self._repository, self._stages = desk, attempt, desk.repository, stages
        self._loop = Loop(attempt.loop, desk.repository.config, desk.repository.config_path)
        self._access = Access(desk.repository, attempt.loop)
        self.journal = Journal(desk, attempt, self._loop)
        self.lease: Lease | None = None

    def go(self) -> RunResult | None:
        """None when a later stage has to go on."""
        self._next_step(0)
        steps = {"admit": self._admit, "analyze": self._analyze, "verify": self._verify, "publish": self._publish}
        for stage in STAGES:
            planned = self._attempt.progress.publication is not None
            if stage in self._stages and stage in steps and planned == (stage == "publish"):
                log.debug("%s: %s", self._attempt.loop, stage)
                if end := steps[stage]():
                    return end
        return None

    def _admit(self) -> RunResult | None:
        self._stop_if_paused()
        if self._is_still_covered():
            return self._covered()
        if self._works_on_issues and "publish" not in self._stages:
            fix = f"use another backend, or remove loop.{self._loop.name}.issue_label"
            raise Blocked("policy-unsupported", f"a loop cannot work from issues on GitHub Actions; {fix}")
        self._begin()
        repository, loop, mirror, ledger = self._repository, self._loop, self._access.mirror, self._desk.ledger
        if self._task.dry_run and repository.checkout and not (self._works_on_issues or self._access.has_forge_token()):
            admission = admit_checkout(loop, repository.checkout, mirror, ledger)
        else:
            forge = self._access.forge("admit", Power.READ_FORGE)
            admission = admit(
                loop,
                self._task,
                repository.forge_settings,
                forge,
                mirror,
                ledger,
                approved=self._attempt.progress.ticket is not None,
            )
        if self._works_on_issues and not self._take_issue(admission.base):
            return self._result("no_change", "no-issue", f'no issue labelled "{loop.settings.issue_label}" awaits work')
        task = self._task
        parts = {
            "harness": resolve_harness(repository, mirror, admission.base),
            "focus": None if task.follow_up or task.issue else self._coverage.choose(mirror, admission.base),
            # A follow-up repairs a change that has already been through its pipeline.
            "pipeline": load_pipeline(
                loop.config.files, DEFAULT_PIPELINE if task.follow_up else loop.settings.pipeline
            ),
            "issue": self._attempt.progress.issue,
        }
        self._attempt.admission = admission.model_copy(update=parts)
        return None

    def _take_issue(self, base: str) -> bool:
        intake = Intake(self._desk, self._loop, self._access.forge("admit", Power.READ_FORGE), base)
        taken = intake.take(self._attempt.progress)
        self._attempt.progress = taken or self._attempt.progress
        return taken is not None

    def leave_issue(self, result: RunResult) -> None:
        """For a run that has ended for good."""
        close_the_matter(self._desk, self._loop, self._attempt, self._access, result)

    def _begin(self) -> None:
        """A missing key, a spent budget or a failed probe should stop a run before it asks anything of the forge."""
        holds.check_supported(self._loop)
        if not self._task.candidate:
            holds.check_engine_is_cool(self._loop.engine, self._desk.agenda)
            self._engine_settings()
        if "analyze" in self._stages:
            self._check_workshop()
        self._attempt.asked_forge = True
        if "publish" in self._stages and not self._is_rehearsal:
            self._take_lease(None)

    def _check_workshop(self) -> None:
        if not self._task.candidate:
            self._workshop.check_engine()
        if not self._workshop.is_independent() and self._loop.settings.auto_merge and not self._is_rehearsal:
            fix = f"run in a container, or remove loop.{self._loop.name}.auto_merge"
            raise Blocked("policy-unsupported", f"auto-merge needs a sandbox that the agent cannot outlive; {fix}")

    def _analyze(self) -> RunResult | None:
        loop, admission, focus = self._loop, self._admission, self._admission.focus
        pipeline = admission.pipeline
        assert pipeline
        if "admit" not in self._stages:
            self._check_workshop()
        check_base(self._attempt.progress, admission, self._access.mirror)
        analysis = carried_over(self._attempt.progress.analysis, admission.base, pipeline, self._access.mirror)
        self._next_step(INSTALL_SECONDS + len(loop.settings.attachment) * limits.ATTACHMENT_SECONDS)
        wanted = loop.settings.attachment and not analysis.finished_phases
        attachments = self._workshop.attachments(admission) if wanted else []
        if self._may_rest and focus and focus.total and not focus.pending and self._coverage.has_seen(attachments):
            self._coverage.note_standing(focus.total, 0, admission.base)
            return self._covered()
        while not is_finished(analysis):
            phase = pipeline.phase(analysis.at)
            engine = self._attempt.engine = loop.engine_for(phase)
            brief = brief_of(loop, admission, phase).replace("\r\n", "\n")
            self._attempt.brief = hashlib.sha256(brief.encode()).hexdigest()[:12]
            holds.check_engine_is_cool(engine, self._desk.agenda)
            self._next_step(INSTALL_SECONDS + engine.timeout_seconds + self._gate_seconds)
            analysis = self._workshop.step(admission, analysis, attachments)
            if self._is_rehearsal:
                passed = (*self._attempt.progress.analysis.unapproved, *filter(None, [analysis.waiting]))
                analysis = analysis.model_copy(update={"waiting": None, "unapproved": passed})
            with self._desk.database.transaction():
                self.journal.save_phase(analysis)
                if focus and len(analysis.finished_phases) == 1 and not self._task.dry_run:
                    found = analysis.ending is None or analysis.ending.reason not in ("nothing-found", "pipeline-ended")
                    self._coverage.note_audit(focus, attachments, found_something=found)
                if analysis.waiting:
                    self._attempt.progress = pause(self._desk, self._attempt.progress)
            self._stop_if_paused()
        self._attempt.progress = self._attempt.progress.model_copy(update={"analysis": analysis})
        if not analysis.ending:
            analysis = rechecked(self._attempt.progress, loop, admission, self._access.mirror)
            self._attempt.progress = self._attempt.progress.model_copy(update={"analysis": analysis})
        ending = analysis.ending
        return self._result("no_change", ending.reason, ending.detail, ending.finding) if ending else None

    def _verify(self) -> RunResult | None:
        loop, admission, analysis = self._loop, self._admission, self._attempt.progress.analysis
        if analysis.candidate and (ticket := self._attempt.progress.ticket):
            named = analysis.candidate.model_copy(update={"finding_id": ticket})
            analysis = analysis.model_copy(update={"candidate": named})
        assert analysis.candidate
        self._next_step(INSTALL_SECONDS + self._gate_seconds * (2 * loop.settings.proof_runs + 2))
        verification, independent = (
            self._workshop.verify(admission, analysis.candidate),
            self._workshop.is_independent(),
        )
        plan = plan_publication(loop, admission, analysis, verification, self._attempt.slot, independent=independent)
        if not self._is_rehearsal:
            self.journal.intend(plan)
            return None
        kind, kept = "a draft" if plan.draft else "a pull request", self.journal.keep_rehearsed(plan, verification)
        reason = "dry-run" if self._task.dry_run else "shadow"
        return self._result("rehearsed", reason, f'would open {kind}, "{plan.title}"; {kept}', plan.finding)

    def _publish(self) -> RunResult:
        plan = self._attempt.progress.publication
        assert plan
        self._next_step(0)
        lease = self.lease or self._take_lease(plan)
        published = publish(plan, self._access.forge("publish", Power.WRITE_FORGE), self._access.mirror, lease.push)
        finding = self._attempt.finding = published.finding
        if published.repeat:
            return self._result("no_change", "already-proposed", f"the same change is in {finding.url}", finding.id)
        reason = "pull-request-revised" if plan.revision else "draft-opened" if plan.draft else "pull-request-opened"
        return self._result("completed", reason, f'"{plan.title}" is at {finding.url}', finding.id)

    def _take_lease(self, plan: Publication | None) -> Lease:
        self.lease = self._access.lease(plan.slot if plan else self._attempt.slot)
        self._attempt.asked_forge = True
        self.lease.acquire(publishing=plan is not None)
        return self.lease

    def _stop_if_paused(self) -> None:
        if self._attempt.progress.analysis.waiting:
            raise paused_error(self._attempt.progress)

    def _is_still_covered(self) -> bool:
        """One question to the forge, so that a repository at rest costs next to nothing."""
        commit = self._coverage.covered_commit() if self._may_rest else None
        if commit is None:
            return False
        remote = self._access.forge("admit", Power.READ_FORGE).remote()
        branch = self._repository.forge_settings.default_branch
        self._attempt.asked_forge = True
        return self._access.mirror.remote_commit(remote, f"refs/heads/{branch}" if branch else "HEAD") == commit

    def _next_step(self, seconds: float) -> None:
        agenda = self._desk.agenda
        if hold := holds.pause_of(self._loop.name, agenda, self._repository.state) or agenda.hold(holds.FORGE):
            raise Postponed(hold.reason, hold.detail)
        if self.lease:
            self.lease.check()
        self._desk.report_health(seconds + GIT_SECONDS)

    def _engine_settings(self) -> EngineSettings:
        return within_budget(self._attempt.engine or self._loop.engine, self._repository.settings, self._desk.ledger)

    @cached_property
    def _workshop(self) -> Workshop:
        return open_workshop(self._repository, self._loop, self._access, self._engine_settings, self.journal.note_call)

    @cached_property
    def _coverage(self) -> Coverage:
        return Coverage(self._desk.database, self._loop)

    @property
    def _task(self) -> Task:
        """Admit narrows a loop's task to the issue that it chooses."""
        return self._attempt.progress.task

    @property
    def _works_on_issues(self) -> bool:
        has_its_work = self._task.follow_up or self._task.candidate or self._attempt.progress.imported
        return bool(self._task.issue or (self._loop.settings.issue_label and not has_its_work))

    @property
    def _admission(self) -> Admission:
        assert self._attempt.admission
        return self._attempt.admission

    @property
    def _is_rehearsal(self) -> bool:
        return self._task.dry_run or (self._loop.settings.shadow and not self._task.candidate)

    @property
    def _may_rest(self) -> bool:
        """A person who runs a loop by hand wants an audit."""
        started = self._attempt.progress.analysis.finished_phases or self._works_on_issues
        return self._attempt.slot is not None and self._loop.settings.skip_when_covered and not started

    @property
    def _gate_seconds(self) -> int:
        return sum(placed.gate.timeout_seconds for placed in enabled_gates(self._loop.all_targets))

    def _covered(self) -> RunResult:
        return self._result("no_change", "covered", "every file has been audited, and none has changed since")

    def _result(self, outcome: Outcome, reason: str, detail: str, finding: str | None = None) -> RunResult:
        return RunResult(self._attempt.loop, outcome, reason, detail, finding)
