"""Saves a run as it goes, so that a later wake can go on from there."""

from pathlib import Path

from touchstone.core import sanitize
from touchstone.core.answers import SearchRule
from touchstone.core.candidate import Verification
from touchstone.core.events import ChangeVerified, PhaseEnded
from touchstone.core.outcomes import FindingRecord
from touchstone.core.reporting.change import ChangeDetail
from touchstone.core.run_state import Analysis, Analyzing, Attempt, Publication, SavedState, Verified
from touchstone.pipeline.description import describe, with_facts
from touchstone.state.changes import ChangeStore
from touchstone.state.saved_runs import pause, paused_runs, save_rehearsal, save_run
from touchstone.state.store import Store


class RunRecorder:
    """`state` is the run as it would be saved now. If a stage raises, the record stage goes by it."""

    def __init__(self, store: Store, attempt: Attempt, state: SavedState) -> None:
        self._store, self._attempt, self._folder = store, attempt, store.repository.state
        self.state = state
        self.finding: FindingRecord | None = None
        """What the ledger is to remember, even if a signal interrupts the record stage."""

    def is_open(self) -> bool:
        return self._attempt.run in self._store.ledger.unfinished_runs()

    def save_phase(self, analysis: Analysis) -> SavedState:
        before, candidate, review = self.state.analysis, analysis.candidate, analysis.review
        facts: dict[str, object] = review.model_dump(exclude={"test"}) if review else {}
        if review and review.test:
            facts["test"] = review.test.result.outcome
        if analysis.waiting:
            facts["waits"] = analysis.waiting
        if candidate and candidate != before.candidate:
            facts |= {"summary": candidate.finding.summary, "base": candidate.base[:12]}
        state = self.state.into(Analyzing, analysis=analysis)
        if not state.job.dry_run:
            self._store.jobs.save(state)
            if facts:
                facts["spent"] = str(analysis.usage)
                self._store.ledger.append(
                    PhaseEnded(state.job.loop, state.finding, analysis.finished_phases[-1], facts)
                )
        if self._attempt.request:
            self._store.jobs.request(self._attempt.request)
        self.state = pause(self._store, state, analysis) if analysis.waiting else state
        if analysis.waiting and self.state.paused_id:
            self._keep_description(describe(self.state.paused_id, state.job.loop, analysis))
        return self.state

    def save_verified(self, plan: Publication, change: ChangeDetail, rule: SearchRule | None) -> Verified:
        """Saves the publication and finishes its slot. From here on, every wake continues it until it is done."""
        store, verified = self._store, self.state.into(Verified, analysis=Analysis(), publication=plan)
        with store.transaction():
            self._end_pause()
            store.jobs.save(verified)
            store.leads.save(plan.finding, self.state.analysis.lead, rule)
            store.ledger.append(ChangeVerified(plan.loop, verified.finding, plan.risk, plan.gates, plan.proof))
            self._keep_description(change)
            self.state = verified
            if plan.slot:
                store.schedule.save_slot(plan.loop, plan.slot.finished())
            if not plan.revision:
                store.ledger.save_finding(plan.record("proposed"))
        return verified

    def keep_rehearsed(self, plan: Publication, verification: Verification, change: ChangeDetail) -> str:
        """Keeps a rehearsed change, and says where.

        A follow-up keeps only its patch, as it cannot be published alone.
        """
        if plan.revision:
            return f"its patch is {self._folder.keep_patch(plan.finding, plan.patch)}"
        name = save_rehearsal(self._store, self.state.into(Analyzing), verification, plan.finding)
        self._keep_description(with_facts(change, saved_run=name))
        commands = f"read it with `touchstone inspect {name}`, then `touchstone publish {name}`"
        return f"{commands}; its patch is {self._folder.keep_patch(name, plan.patch)}"

    def keep_unpublished(self) -> tuple[Path | None, FindingRecord | None]:
        """Keep a patch that was paid for and will not be published. Gives its file, and the finding to record."""
        state, job, candidate = self.state, self.state.job, self.state.analysis.candidate
        if isinstance(state, Verified):
            return self._folder.keep_patch(state.publication.finding, state.publication.patch), None
        if candidate is None or job.saved_run:
            return None, None
        name, title = state.paused_id or candidate.finding_id, sanitize.line(candidate.finding.title, 120)
        proof = "not_proven" if candidate.finding.tests else "not_applicable"
        assignment = job.assignment.id if job.assignment else None
        refused = FindingRecord(name, job.loop, "failed", title, "high", proof=proof, assignment=assignment)
        file = self._folder.keep_patch(candidate.finding_id, candidate.patch)
        if not job.follow_up:
            self._keep_description(describe(name, job.loop, state.analysis))
        return file, None if job.dry_run or job.follow_up else refused

    def _keep_description(self, change: ChangeDetail) -> None:
        """A dry run never replaces the description of a real change."""
        job = self.state.job
        if not (job.dry_run and self._store.ledger.finding(change.id)):
            ChangeStore(self._store.database).save(change, self._attempt.run, revision=job.follow_up is not None)

    def _end_pause(self) -> None:
        """If this run republishes a paused run's change, end that pause, now that the change has been verified."""
        if paused := paused_runs(self._store).get(self.state.job.saved_run or ""):
            state = paused.state.into(Analyzing, analysis=paused.state.analysis.model_copy(update={"waiting": None}))
            save_run(self._folder, paused.model_copy(update={"state": state}))
            self._store.jobs.drop_saved(state.job)
