"""Proves a change from its runner's reports: finds the new tests, and repeats them without and with the fix."""

import logging
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from touchstone.config.gates import PlacedGate
from touchstone.core.candidate import FailureKind, Proof
from touchstone.core.patches.false_proofs import RENAMED
from touchstone.core.patches.test_paths import is_test_path
from touchstone.core.patches.test_text import edited_titles, has_title
from touchstone.core.sanitize import first_few
from touchstone.pipeline.runners.report import FAILED, Case, CaseId, HashSeed, Report
from touchstone.pipeline.verify.failures import kind_of_case
from touchstone.pipeline.verify.proof.claim import PROVES, Claim
from touchstone.pipeline.verify.proof.parts import PatchParts
from touchstone.pipeline.verify.proof.trees import additions_of
from touchstone.pipeline.verify.reruns import (
    Reruns,
    Results,
    always_failed,
    always_passed,
    is_flaky,
    rerun,
    reruns,
)
from touchstone.pipeline.verify.shown import shown_failure, shown_names

log = logging.getLogger(__name__)
_REPEATED_AT_ONCE = 12
_MOST_REPEATED = 5
_MOST_SEARCHED = 20
_COMPARED_CHARACTERS = 40
_NOT_GREEN = (
    "The tests passed in the suite, and then not every time by themselves. "
    "They are flaky, need other tests, or search the text of the source."
)
_WITH_ADDITIONS = "The change's new definitions were left in, so that the tests could load."
# A defect that depends on the order of a set shows with only some seeds.
_SEED, _FURTHER_SEEDS = 1, (2, 3, 4, 5)


class _DecoysRefused(Exception):
    """A linter that the gate's script runs first may object to the decoys, or an old Python to their syntax."""


def new_tests(before: Report, after: Report) -> list[CaseId]:
    """The tests that pass with the change, and that the base lacks or fails."""
    return sorted(after.passed - before.passed)


@dataclass
class ReportedProof:
    """`before` and `after` are the gate's reports on the base and on the change. The agent `named` some files."""

    claim: Claim
    placed: PlacedGate
    before: Report
    after: Report
    named: Sequence[str]
    additions: bool = False
    """Whether the old code gets the change's new definitions, without which the tests do not load."""
    _red: Results = field(default_factory=dict, init=False)

    def result(self) -> Proof:
        try:
            proof = self._result(decoys=not self.claim.defect)
        except _DecoysRefused:
            self._red.clear()
            proof = self._result(decoys=False)
        if proof.failure == "load" and not self.additions and additions_of(self.claim.parts):
            second = replace(self, additions=True).result()
            if second.status == "proven":
                return second.model_copy(update={"reason": f"{second.reason} {_WITH_ADDITIONS}"})
        return proof

    def _result(self, *, decoys: bool) -> Proof:
        claim = self.claim
        failing: list[CaseId] = []
        log.info("proof: the new tests, %s", claim.when_red)
        with reruns(claim.baseline, self.placed, claim.red_tree(decoys=decoys, additions=self.additions)) as alone:
            for tests, seed in self._attempts():
                if tests:
                    failing = self._failing(alone, tests, HashSeed(seed))
                    if decoys:
                        _check_decoys(alone, self._red)
                    if failing:
                        break
        flaky = [test for test, cases in self._red.items() if is_flaky(cases)]
        if not failing or any(test not in self.before.by_id for test in flaky):
            return self._not_red(flaky)
        log.info("proof: the new tests, on the change")
        # The suite's own run was the first. One run alone is always needed, as a test may fail alone on any code.
        with reruns(claim.baseline, self.placed, claim.green_tree(decoys=decoys)) as alone:
            green = alone.of(failing, max(1, claim.runs - 1), HashSeed(seed, varies=True))
            if decoys:
                _check_decoys(alone, green)
        flaky += [test for test in failing if is_flaky(green[test])]
        proving = [test for test in failing if always_passed(green[test])]
        if not proving or any(test not in self.before.by_id for test in flaky):
            failures = (case for cases in green.values() for case in cases if case.outcome in FAILED)
            return claim.unproven(self.placed, _NOT_GREEN, self._shown(next(failures, None)))
        if not (proving := self._beyond_names(proving)):
            return claim.unproven(self.placed, claim.only_names(), self._shown(self._red[failing[0]][0]))
        case = self._red[proving[0]][0]
        proof = claim.proven(self.placed, self._kind(case), self._shown(case), shown_names(proving))
        return proof.model_copy(update={"flaky": shown_names(flaky)})

    def _beyond_names(self, tests: list[CaseId]) -> list[CaseId]:
        """Leaves out a test that fails as it did without the fix once the fix's new names are changed."""
        claim = self.claim
        if not claim.names:
            return tests
        renamed = rerun(claim.baseline, self.placed, claim.renamed_tree(), tests, 1)
        return [test for test in tests if _gist(self._red[test][0]) not in map(_gist, renamed[test])]

    def _failing(self, alone: Reruns, tests: list[CaseId], seed: HashSeed) -> list[CaseId]:
        """A few of the tests that fail every time, and in a way that shows a defect."""
        runs = self.claim.runs
        first = runs if len(tests) <= _REPEATED_AT_ONCE and seed.value == _SEED else 1
        self._red |= alone.of(tests, first, seed)
        # New tests come first, as they are the likeliest to be about this change.
        chosen = sorted(filter(self._shows_defect, tests), key=self.before.by_id.__contains__)[:_MOST_REPEATED]
        for test, cases in alone.of(chosen if first < runs else (), runs - first, seed).items():
            self._red[test] += cases
        return [test for test in chosen if self._shows_defect(test) and len(self._red[test]) == runs]

    def _shows_defect(self, test: CaseId) -> bool:
        return always_failed(self._red[test]) and all(self._kind(case) in PROVES for case in self._red[test])

    def _attempts(self) -> Iterator[tuple[list[CaseId], int]]:
        """The new tests, the edited ones, and then their files, as an edit to a table or a helper can be far away."""
        parts, passed = self.claim.parts, sorted(self.after.passed)
        yield (new := new_tests(self.before, self.after)), _SEED
        titles = {edit.path: edited_titles(edit) for edit in parts.tests}
        edited = [test for test in passed if has_title(test.name, titles.get(test.file, ()))]
        yield [test for test in edited if test not in self._red], _SEED
        files = {*titles, *self.named, *_users_of_support(parts, self.after.files)}
        yield [test for test in passed if test.file in files and test not in self._red], _SEED
        for seed in _FURTHER_SEEDS:
            yield [t for t in sorted({*new, *edited}) if t.file.endswith(".py") and always_passed(self._red[t])], seed

    def _not_red(self, flaky: list[CaseId]) -> Proof:
        claim, cases = self.claim, [case for cases in self._red.values() for case in cases]
        failed = next((case for case in cases if case.outcome in FAILED and self._kind(case) not in PROVES), None)
        if flaky:
            reason = (
                f"The tests are flaky: {claim.when_red}, {first_few(shown_names(flaky), 3)} both passed and failed."
            )
            return claim.unproven(self.placed, reason).model_copy(update={"flaky": shown_names(flaky)})
        if failed:
            kind = self._kind(failed)
            return claim.unproven(self.placed, claim.proves_nothing(kind), self._shown(failed), kind)
        if any(case.outcome == "passed" for case in cases):
            return claim.unproven(self.placed, f"The tests pass even {claim.when_red}.")
        reason = "The runner's report shows no new or changed test that ran."
        return Proof(status="not_proven", reason=reason)

    def _kind(self, case: Case) -> FailureKind:
        parts = self.claim.parts
        if self.additions:
            # A new definition may miss a name in old code that it was not written for.
            return kind_of_case(case, in_source=False)
        tests = {edit.path for edit in parts.tests} - parts.mixed
        is_elsewhere = case.raised_in not in ("", case.file, *tests) and not is_test_path(case.raised_in)
        in_source = is_elsewhere or any(edit.path == case.raised_in for edit in parts.source)
        return kind_of_case(case, in_source=in_source, new_names=parts.new_names_in_tests, in_fix=parts.words_in_fix)

    def _shown(self, case: Case | None) -> str:
        return shown_failure(case, self.claim.baseline.workspace.sandbox.work) if case else ""


def _check_decoys(alone: Reruns, results: Results) -> None:
    if not alone.has_report or any(case.error.startswith("SyntaxError") for each in results.values() for case in each):
        raise _DecoysRefused


def _gist(case: Case) -> tuple[str, str]:
    """Only the start of the error, as the rest may list names."""
    return case.outcome, case.error.replace(RENAMED, "")[:_COMPARED_CHARACTERS]


def _users_of_support(parts: PatchParts, test_files: set[str]) -> set[str]:
    """The test files that name a changed fixture or helper, or its folder, or that a changed snapshot is named for."""
    support = [edit.path for edit in parts.tests if edit.path not in test_files][:_MOST_SEARCHED]
    stems = {posixpath.basename(path).partition(".")[0] for path in support} - {""}
    folders = {posixpath.basename(posixpath.dirname(path)) for path in support} - {"", "test", "tests"}
    users = parts.files_with(stems | folders)
    beside = {posixpath.dirname(path) for path in support if path.endswith("conftest.py")}
    return {
        file
        for file in test_files
        if file in users
        or posixpath.basename(file).partition(".")[0] in stems | folders
        or posixpath.dirname(file) in beside
    }
