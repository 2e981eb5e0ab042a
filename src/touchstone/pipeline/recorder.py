"""What a run writes down as it goes."""

from pathlib import Path

from touchstone.config.loop import Loop
from touchstone.core import sanitize
from touchstone.core.candidate import Candidate, Verification
from touchstone.core.outcomes import FindingState
from touchstone.core.run_state import Analysis, Publication, Task
from touchstone.pipeline.record import Attempt
from touchstone.state.ledger import FindingRecord
from touchstone.state.saved_runs import keep, keep_rehearsal, paused_runs
from touchstone.state.store import Store


class RunRecorder:
    def __init__(self, store: Store, attempt: Attempt, loop: Loop) -> None:
        self._store, self._attempt, self._loop = store, attempt, loop
        self._state = store.repository.state

    @property
    def _task(self) -> Task:
        return self._attempt.progress.task

    def save_phase(self, analysis: Analysis) -> None:
        before, candidate, review = self._attempt.progress.analysis, analysis.candidate, analysis.review
        story: dict[str, object] = review.model_dump() if review else {}
        if analysis.waiting:
            story["waits"] = analysis.waiting
        if candidate and candidate != before.candidate:
            story |= {"summary": candidate.finding.summary, "base": candidate.base[:12]}
        self._save(analysis.finished_phases[-1], story and story | {"spent": str(analysis.usage)}, analysis=analysis)
        if self._attempt.request:
            self._store.jobs.request(self._attempt.request)

    def intend(self, plan: Publication) -> None:
        """From here the slot's work is this publication, which every wake carries on until it is done."""
        with self._store.database.transaction():
            story: dict[str, object] = {"risk": plan.risk, "passed": list(plan.gates), "proof": plan.proof}
            self._end_pause()
            self._save("verify", story, analysis=Analysis(), publication=plan)
            if plan.slot:
                self._store.schedule.save_slot(plan.loop, plan.slot.finished())
            if not plan.revision:
                self._store.ledger.save_finding(_planned(plan, "proposed"))

    def keep_rehearsed(self, plan: Publication, verification: Verification) -> str:
        """Says where it is kept. A repair belongs to its pull request, and cannot be published by itself."""
        if not self._task.dry_run:
            self._attempt.finding = _planned(plan, "shadowed")
        if plan.revision:
            return f"its patch is {self._state.keep_patch(plan.finding, plan.patch)}"
        name = keep_rehearsal(self._store, self._attempt.progress, verification, plan.finding)
        commands = f"read it with `touchstone inspect {name}`, then `touchstone publish {name}`"
        return f"{commands}; its patch is {self._state.keep_patch(name, plan.patch)}"

    def keep_unpublished(self) -> Path | None:
        """What was paid for and will not be published is still the operator's."""
        if plan := self._attempt.progress.publication:
            return self._state.keep_patch(plan.finding, plan.patch)
        candidate = self._attempt.progress.analysis.candidate
        if candidate is None or self._task.candidate:
            return None
        if not (self._task.dry_run or self._task.follow_up):
            self._attempt.finding = _refused(
                self._loop.name, self._attempt.progress.ticket or candidate.finding_id, candidate
            )
        return self._state.keep_patch(candidate.finding_id, candidate.patch)

    def _end_pause(self) -> None:
        """Only now, so that a paused run whose publication is refused goes on waiting."""
        if self._task.candidate and (paused := paused_runs(self._store).get(self._task.candidate)):
            analysis = paused.progress.analysis.model_copy(update={"waiting": None})
            progress = paused.progress.model_copy(update={"analysis": analysis})
            keep(self._state, paused.model_copy(update={"progress": progress}))
            self._store.jobs.drop_progress(progress.task)

    def _save(self, step: str, story: dict[str, object], **parts: Analysis | Publication) -> None:
        store, progress = self._store, self._attempt.progress.model_copy(update=parts)
        if not self._task.dry_run:
            with store.database.transaction():
                store.jobs.save_progress(progress)
                if story:
                    store.ledger.append(step, self._loop.name, progress.finding, **story)
        self._attempt.progress = progress


def _planned(plan: Publication, state: FindingState) -> FindingRecord:
    return FindingRecord(
        plan.finding,
        plan.loop,
        state,
        plan.title,
        plan.risk,
        draft=plan.draft,
        proof=plan.proof,
        fingerprint=plan.fingerprint,
    )


def _refused(loop: str, name: str, candidate: Candidate) -> FindingRecord:
    proof = "not_proven" if candidate.finding.tests else "not_applicable"
    return FindingRecord(name, loop, "failed", sanitize.line(candidate.finding.title, 120), "high", proof=proof)
