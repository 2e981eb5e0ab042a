"""Checks that a change keeps the base's tests: that they pass on the new code, and that none is gone."""

import logging
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from touchstone.config.gates import PlacedGate
from touchstone.core.candidate import ACCEPTED, Evidence, FailedTest
from touchstone.core.patches.code_text import language_of
from touchstone.core.patches.test_paths import is_named_as_test, may_configure_tests
from touchstone.core.patches.test_text import tests_in
from touchstone.core.patches.weakening import drops_values, words_added
from touchstone.core.sanitize import first_few
from touchstone.pipeline.runners.report import NO_REPORT, CaseId, Report
from touchstone.pipeline.verify.baseline import Baseline, Trial
from touchstone.pipeline.verify.failures import classify
from touchstone.pipeline.verify.judging import Judge
from touchstone.pipeline.verify.proof.parts import PatchParts
from touchstone.pipeline.verify.reruns import always_passed, rerun
from touchstone.pipeline.verify.shown import shown_name, shown_names, shown_output
from touchstone.pipeline.verify.tally import newly_failing

log = logging.getLogger(__name__)
_SHOWN_FAILURES = 5
_SHOWN_LOSSES = 50
_BEFORE_LINES = 10
_ISOLATING = frozenset({"jest", "vitest", "node:test"})
_SHARING_A_PROCESS = ("isolate", "isolation")
_UNEXPECTED_PASS = re.compile(r"XPASS|(?i:unexpected ?success)|Failing test passed|Expect test to fail")


def broken_on(baseline: Baseline, gates: Sequence[PlacedGate], tree: str) -> tuple[FailedTest, ...]:
    """Some of the base's tests that passed, and do not on `tree`, which has them as they were."""
    for placed in gates:
        (before,) = baseline.trials([placed])
        if before.result.tests:
            log.info("proof: the base's tests, on the new code")
            after = Judge(baseline, tree).after_builds(placed)
            failing = [test for test in after.result.newly_failing if not _is_unexpected_pass(test)]
            if broken := failing or _without_report(baseline, before, after):
                return tuple(broken[:_SHOWN_FAILURES])
    return ()


def pass_in_their_own_files(
    baseline: Baseline, placed: PlacedGate, after: Report | None, parts: PatchParts, tree: str
) -> bool:
    """Whether running only the edited files, as they are in `tree`, shows that the base's tests pass.

    It can where each test file has a process of its own, and the patch touches no helper, snapshot or setting. The
    other files have then been run on the new code already.
    """
    before, paths = baseline.trials([placed])[0].report, {edit.path for edit in parts.tests}
    if not (before and after and before.is_complete and after.is_complete and _ISOLATING.issuperset(after.runners)):
        return False
    words = {posixpath.splitext(posixpath.basename(path))[0] for path in paths}
    users = parts.files_with(words) - paths
    settings = filter(may_configure_tests, parts.files_with(_SHARING_A_PROCESS))
    if parts.mixed or not paths <= after.files or any(map(language_of, users)) or any(settings):
        return False
    tests = [test for test in before.passed if test.file in paths]
    return all(map(always_passed, rerun(baseline, placed, tree, tests, 1).values()))


def _is_unexpected_pass(test: FailedTest) -> bool:
    """A test that was expected to fail is not broken by passing."""
    return test.before == "skipped" and bool(_UNEXPECTED_PASS.search(test.after))


def _without_report(baseline: Baseline, before: Trial, after: Trial) -> list[FailedTest]:
    """A gate may fail although its tests pass, as when the new code is not covered without the new tests."""
    if after.report and after.report.is_complete:
        return []
    if after.result.outcome in (*ACCEPTED, "tracked-files-changed"):
        if not (before.report and before.report.is_complete):
            return []
    elif classify(after.result.output, before.result.output) == "outside-tests":
        return []
    work = baseline.workspace.sandbox.work
    names = newly_failing(before.tally, after.tally) if after.tally.failed_tests else []
    name = shown_name(first_few(names, 3) or " ".join(after.result.argv))
    was = "\n".join(shown_output(before.result.output, work).splitlines()[-_BEFORE_LINES:])
    return [FailedTest(name=name, before=was or before.result.outcome, after=shown_output(after.result.output, work))]


def evidence_of(parts: PatchParts, reports: Sequence[tuple[Report | None, Report | None]]) -> Evidence:
    """`reports` are each test gate's, on the base and on the change."""
    files = {file for pair in reports for report in pair if report for file in report.files}
    # What settings and helpers do to the tests shows only if every gate reports.
    shows_all = all(before for before, _ in reports)
    support = [e.path for e in parts.tests if shows_all and not (is_named_as_test(e.path) or tests_in(e.old))]
    paths = {change.path for change in parts.changes.files}
    lost = (_lost(before, after or NO_REPORT, parts) for before, after in reports if before)
    return Evidence(reported=tuple(sorted(paths & {*files, *support})), lost=tuple(chain(*lost))[:_SHOWN_LOSSES])


def _lost(before: Report, after: Report, parts: PatchParts) -> Iterator[str]:
    """Describes the tests that the change skips or removes. One that is moved, renamed or given rows is kept."""
    old, new = before.by_id, after.by_id
    skipped = [t for t, case in old.items() if case.outcome != "skipped" and t in new and new[t].outcome == "skipped"]
    gone = [test for test in old if test not in new and (test.name or test.file not in after.files)]
    fresh = [test for test in new if test not in old]
    not_run = {test for test, case in (new | old).items() if case.outcome == "skipped"}
    # A test that failed and is gone does not count as renamed to one that passes.
    still_red = {test.name for test in after.failed}
    red = {test for test in gone if test in before.failed and test.name not in still_red}
    gone = [test for test in gone if test not in red]
    for key in (lambda test: test.name, lambda test: (test.file, _without_row(test))):
        gone, fresh = _unpaired(gone, fresh, key, not_run)
    added = words_added(parts.tests)
    emptied = {edit.path for edit in parts.tests if gone and not parts.renamed and drops_values(edit, added)}
    renamed = [test for test in gone if test.file not in emptied]
    unpaired, _ = _unpaired(renamed, fresh, lambda _: "", not_run)
    lost = [*red, *(test for test in gone if test.file in emptied), *unpaired]
    for verb, tests in (("skips", skipped), ("deletes", lost)):
        by_file: dict[str, list[str]] = {}
        for test in tests:
            by_file.setdefault(test.file, []).append(test.name or "all of them")
        for file, names in sorted(by_file.items()):
            yield shown_name(f"{file} {verb} a test: {first_few(shown_names(names), 3)}")


def _without_row(test: CaseId) -> str:
    return re.sub(r"/.*" if test.file.endswith(".go") else r" ?\[.*", "", test.name, flags=re.DOTALL)


def _unpaired(
    gone: list[CaseId], fresh: list[CaseId], key: Callable[[CaseId], object], skipped: set[CaseId]
) -> tuple[list[CaseId], list[CaseId]]:
    """What is left of both once those with the same key cancel out. A skipped test replaces only a skipped one."""

    def left_of(tests: list[CaseId], others: list[CaseId]) -> list[CaseId]:
        spare, left = Counter((key(test), test in skipped) for test in others), []
        for test in tests:
            spare[key(test), test in skipped] -= 1
            if spare[key(test), test in skipped] < 0:
                left.append(test)
        return left

    return left_of(gone, fresh), left_of(fresh, gone)
