"""Decides whether a change needs a proof, and whether it has one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from touchstone.config.gates import PlacedGate
from touchstone.config.loop import Loop
from touchstone.core.answers import FIXER_RATIONALE, Finding
from touchstone.core.candidate import FailedTest, Proof
from touchstone.core.leads import Lead
from touchstone.core.patches.code_text import language_of
from touchstone.core.patches.false_proofs import notices_tests, reads_source
from touchstone.core.sanitize import first_few
from touchstone.pipeline.runners.report import NO_REPORT
from touchstone.pipeline.verify.baseline import Baseline, Trial
from touchstone.pipeline.verify.proof import by_exit_code, defect, trees
from touchstone.pipeline.verify.proof.by_report import ReportedProof, new_tests
from touchstone.pipeline.verify.proof.claim import Claim, Unproven
from touchstone.pipeline.verify.proof.old_tests import broken_on, pass_in_their_own_files
from touchstone.pipeline.verify.proof.parts import PatchParts
from touchstone.pipeline.verify.shown import shown_name
from touchstone.system.secrets import safe_to_show

_KEEP_BEHAVIOUR = ("builtin:naming", "builtin:hardcode", "builtin:harness-review")
_NO_TEST = "It claims to fix a defect, and has no new or changed test that shows it."


@dataclass
class Decision:
    """`gates` are the test gates that the change reaches, each with its result on the change."""

    loop: Loop
    baseline: Baseline
    parts: PatchParts
    finding: Finding
    gates: Sequence[tuple[PlacedGate, Trial]]
    lead: Lead | None = None

    def proof(self) -> Proof:
        parts = self.parts
        is_needed = parts.behaviour and parts.tests and not self._may_rename_in_tests
        if is_needed and (broken := self._broken_old_tests()):
            reason = "The base's own tests fail on the new code. The change passes only with its edits to the tests."
            return Proof(status="not_proven", reason=reason, broken=broken)
        if parts.renamed:
            return Proof(status="not_applicable", reason="It only renames, so it needs no failing test.")
        if not (parts.behaviour or parts.changes_tests):
            return Proof(status="not_applicable", reason="It changes only documents or comments, so it needs no test.")
        try:
            proof = self._attempt()
        except Unproven as doubt:
            proof = Proof(status="not_proven", reason=safe_to_show(str(doubt)))
        # A test that was named as the evidence must hold, whatever the loop expects.
        if proof.status == "proven" or not self._exemption or (self._named and parts.changes_tests):
            return proof
        return Proof(status="not_applicable", reason=self._exemption, flaky=proof.flaky)

    def _attempt(self) -> Proof:
        claim, proofs = self._claim(), []
        for proof in self._tries(claim):
            if proof.status == "proven":
                return proof
            proofs.append(proof)
        if not proofs:
            raise Unproven(_NO_TEST)
        return max(proofs, key=lambda proof: (bool(proof.output), bool(proof.replay)))

    def _tries(self, claim: Claim) -> Iterator[Proof]:
        is_wanted = not self._exemption or self._named or self.loop.settings.require_proof
        for placed, after in sorted(self.gates, key=lambda pair: pair[1].report is None):
            (before,) = self.baseline.trials([placed])
            if after.report:
                old = before.report or NO_REPORT
                if new_tests(old, after.report) or (is_wanted and self.parts.changes_tests):
                    yield ReportedProof(claim, placed, old, after.report, self._named).result()
            elif is_wanted and self.parts.changes_tests:
                yield by_exit_code.prove(claim, placed, after.result)

    def _claim(self) -> Claim:
        parts, runs = self.parts, self.loop.settings.proof_runs
        if parts.behaviour:
            if reader := next((edit for edit in parts.tests if reads_source(edit, parts.behaviour)), None):
                raise Unproven(f"{reader.path} reads the text of the source, which shows no change in behaviour.")
            if aware := next(filter(notices_tests, parts.behaviour), None):
                raise Unproven(f"{aware.path} asks whether a test is running, so tests do not show what users get.")
            if names := parts.constants_for_tests:
                raise Unproven(f"Only tests use {first_few(sorted(names), 3)}, so no behaviour has changed.")
            return Claim(self.baseline, parts, runs)
        if self.finding.defect is None and parts.source:
            raise Unproven("Apart from tests, it changes only comments or documents, so no behaviour has changed.")
        if self.finding.defect is None:
            raise Unproven("The change holds only tests, and came with no deliberate defect for them to catch.")
        patch = defect.patch_of(self.finding.defect, parts.mirror, self.baseline.base)
        faulty = parts.mirror.tree_with_patch(self.baseline.base, patch)
        if not parts.mirror.applies(parts.changes.tree, patch):
            raise Unproven("The deliberate defect is on lines that the change edits.")
        if self._broken_on(faulty):
            raise Unproven("The existing tests already do not pass with the deliberate defect.")
        return Claim(self.baseline, parts, runs, patch)

    def _broken_old_tests(self) -> tuple[FailedTest, ...]:
        baseline, parts, tree = self.baseline, self.parts, trees.with_old_tests(self.parts)
        unsure = [p for p, after in self.gates if not pass_in_their_own_files(baseline, p, after.report, parts, tree)]
        # The old version of a flaky test that the change mends may still fail.
        flaky = self.lead.locations if self.lead and self.lead.source == "flaky" else ()
        spared = {shown_name(f"{test.path}::{test.name}") for test in flaky}
        return tuple(test for test in broken_on(baseline, unsure, tree) if test.name not in spared)

    def _broken_on(self, tree: str) -> tuple[FailedTest, ...]:
        return broken_on(self.baseline, [placed for placed, _ in self.gates], tree)

    @cached_property
    def _named(self) -> list[str]:
        """The paths of the finding's tests. Agents also write `./file` and `file::test`."""
        if self.loop.settings.source:
            return []  # The lead's own check is the evidence, so no test is bound to fail on the old code.
        return [defect.git_path(name.partition("::")[0]) for name in self.finding.tests if name.strip()]

    @property
    def _may_rename_in_tests(self) -> bool:
        """Whether the old tests are excused, as they use an old name.

        A public name must stay, unless renaming is the job.
        """
        names = self.parts.renamed
        return bool(names and (self._exemption or all(name.startswith("_") for name in names)))

    @cached_property
    def _exemption(self) -> str | None:
        """Why no failing test is needed."""
        settings = self.loop.settings
        if settings.expect_proof is False or (settings.expect_proof is None and settings.brief in _KEEP_BEHAVIOUR):
            return "This loop's changes need no failing test, only that nothing newly fails."
        if settings.expect_proof is None and settings.issue_label:
            return "Work on an issue needs no failing test, only that nothing newly fails."
        if settings.expect_proof is None and settings.source:
            return "Work from a lead needs no new failing test, only that nothing newly fails."
        if not self.loop.engine.spec.follows_prompt and self.finding.rationale.endswith(FIXER_RATIONALE):
            return "A fixer's output needs no failing test, only that nothing newly fails."
        return None if self._is_reached or self.parts.changes_tests else "No test reaches the changed code."

    @property
    def _is_reached(self) -> bool:
        """Whether tests may reach the change. None reaches code in a language that has none; any may read data."""
        ran = [after for _, after in self.gates if after.result.tests]
        tested = {language_of(file) for after in ran if after.report for file in after.report.files}
        changed = {language_of(edit.path) for edit in self.parts.behaviour}
        return bool(ran) and (None in changed or bool(tested & changed) or not all(after.report for after in ran))
