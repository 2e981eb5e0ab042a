"""Finds the tests that tell a real fix from its parent, and grades another change by them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache

from touchstone.core.patches import inline_tests
from touchstone.core.patches.code_text import language_of
from touchstone.core.patches.doctests import with_doctests_of
from touchstone.core.patches.false_proofs import names_in_tests
from touchstone.core.patches.risk import ABSENT
from touchstone.core.patches.test_paths import is_test_path
from touchstone.core.sanitize import gist
from touchstone.evaluation.repairs.suite import Outcome, Suite
from touchstone.evaluation.repairs.tasks import HiddenTests
from touchstone.pipeline.runners.report import Case, CaseId
from touchstone.pipeline.verify.failures import kind_of_case
from touchstone.pipeline.verify.proof.claim import PROVES
from touchstone.pipeline.verify.proof.parts import PatchParts
from touchstone.pipeline.verify.proof.trees import with_old_source, with_old_tests, with_other_names
from touchstone.pipeline.verify.reruns import always_failed, always_passed
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

REPEATS = 3
_MOST_RETRIED = 20
Choice = Callable[[Collection[CaseId], Callable[[CaseId], bool]], list[CaseId]]


class Unfit(Exception):
    """A fix makes no task, for the reason in the message."""


class CannotRun(Unfit):
    """The commit's tests cannot be run, or not be read."""


def without_new_names(failing: Collection[CaseId], needs_new_name: Callable[[CaseId], bool]) -> list[CaseId]:
    """Nobody can guess what the real fix called a new function, so such a test would fail a correct change."""
    return [test for test in failing if not needs_new_name(test)]


def find_tests(suite: Suite, fix: Changes, choose: Choice = without_new_names) -> HiddenTests:
    """Raises `Unfit`. `choose` picks among the tests that fail before the fix and pass after it."""
    gates = suite.reaching(change.path for change in fix.files)
    if not gates.gates:
        raise CannotRun("no test gate reaches it")
    after = gates.run(fix.tree)
    if not (passed := after.report.passed):
        raise CannotRun(f"no runner reported a test that passes with it: {gist(after.runs[0][1].result.output, 300)}")
    parts = PatchParts.of(suite.mirror, fix, after.report.files)
    if not (parts.behaviour and parts.tests):
        raise Unfit("it does not change both source and tests")
    unfixed = with_old_source(parts, decoys=False, additions=False)
    before = gates.run(unfixed).report
    cases = {
        test: case for test in passed if (case := before.by_id.get(test) or before.by_id.get(CaseId(test.file, "")))
    }
    if not (failing := sorted(test for test, case in cases.items() if always_failed([case]))):
        raise Unfit("its tests pass without it")

    @cache
    def using_new_names() -> set[CaseId]:
        """A test may show the defect first, and use a new name further down."""
        names = names_in_tests(parts.tests, parts.behaviour)
        renamed = gates.repeat(with_other_names(parts, names), failing, 1, after) if names else {}
        return {test for test, runs in renamed.items() if not always_passed(runs)}

    if not (
        chosen := choose(failing, lambda test: not _shows_a_defect(cases[test], parts) or test in using_new_names())
    ):
        raise Unfit("its tests fail only for lack of a new name, or time out")
    red, green = (gates.repeat(tree, chosen, REPEATS, after) for tree in (unfixed, fix.tree))
    if not (steady := [test for test in chosen if always_failed(red[test]) and always_passed(green[test])]):
        raise Unfit("its tests do not give the same result every time")
    return HiddenTests(
        files=tuple(edit.path for edit in parts.tests),
        inline=tuple(sorted(parts.mixed)),
        fail_to_pass=tuple(steady),
        pass_to_pass=tuple(sorted(passed & before.passed)),
    )


def _shows_a_defect(case: Case, parts: PatchParts) -> bool:
    in_source = case.raised_in not in ("", case.file) and not is_test_path(case.raised_in)
    return (
        kind_of_case(case, in_source=in_source, new_names=parts.new_names_in_tests, in_fix=parts.words_in_fix) in PROVES
    )


@dataclass(frozen=True)
class Grade:
    still_failing: list[CaseId]
    broken: list[CaseId]
    outcome: Outcome

    @property
    def is_resolved(self) -> bool:
        return not (self.still_failing or self.broken)


def grade(suite: Suite, tests: HiddenTests, fix: Changes, change: Changes) -> Grade:
    """Only the change's source counts: its own tests, fixtures and test settings are left out."""
    reported = {test.file for test in (*tests.fail_to_pass, *tests.pass_to_pass)}
    tree = _with_hidden_tests(suite.mirror, with_old_tests(PatchParts.of(suite.mirror, change, reported)), tests, fix)
    gates = suite.reaching(each.path for each in fix.files)
    outcome = gates.run(tree)
    passed = outcome.report.passed
    still_failing = [test for test in tests.fail_to_pass if test not in passed]
    broken = [test for test in tests.pass_to_pass if test not in passed]
    # Mining saw these pass only twice, so they may be flaky.
    if not still_failing and 0 < len(broken) <= _MOST_RETRIED:
        again = gates.repeat(tree, broken, REPEATS, outcome)
        broken = [test for test in broken if not any(case.outcome == "passed" for case in again[test])]
    return Grade(still_failing, broken, outcome)


def _with_hidden_tests(mirror: Mirror, tree: str, tests: HiddenTests, fix: Changes) -> str:
    def merged(path: str) -> bytes:
        with_tests_of = with_doctests_of if language_of(path) == "python" else inline_tests.with_tests_of
        source = (mirror.read_file(tree, path) or b"").decode(errors="replace")
        return with_tests_of(source, fix.new_text(path)).encode()

    whole = with_files_of(mirror, tree, fix.tree, set(tests.files) - set(tests.inline))
    return mirror.tree_with_files(whole, {path: merged(path) for path in tests.inline})


def with_files_of(mirror: Mirror, tree: str, other: str, paths: Collection[str]) -> str:
    """`tree`, with those paths as `other` has them or lacks them."""
    files, absent = mirror.files(other), f"{ABSENT} {'0' * len(tree)}"
    entries = {path: files.get(path, absent).partition(" ") for path in paths}
    return mirror.tree_with_entries(tree, {path: (mode, name) for path, (mode, _, name) in entries.items()})
