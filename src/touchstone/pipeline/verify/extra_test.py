"""Runs a test that is no part of a change, such as the reviewer's."""

from collections.abc import Sequence

from touchstone.config.gates import PlacedGate
from touchstone.core.candidate import ACCEPTED, ExtraTest
from touchstone.core.patches.code_text import Edit, language_of
from touchstone.core.patches.risk import EXECUTABLE, FILE
from touchstone.core.patches.test_paths import configures_tests, is_test_path
from touchstone.core.patches.test_text import edited_titles, has_title
from touchstone.pipeline.runners.report import FAILED, Case, CaseId, Report, Selection
from touchstone.pipeline.verify.baseline import Baseline, Trial
from touchstone.pipeline.verify.failures import classify, kind_of_case
from touchstone.pipeline.verify.judging import Judge
from touchstone.pipeline.verify.proof.defect import git_path
from touchstone.pipeline.verify.reruns import always_failed, always_passed, rerun, reruns
from touchstone.pipeline.verify.shown import shown_failure, shown_output

_UNKNOWN = "The gate passed, but its runner gives no report to show that this test ran."


def run_extra_test(
    baseline: Baseline, gates: Sequence[tuple[PlacedGate, Trial]], tree: str, path: str, content: str
) -> ExtraTest:
    """`gates` are the test gates, each with its result on `tree`. Any that collects the file may run it."""
    path, mirror = git_path(path), baseline.workspace.mirror
    files, steps = mirror.files(tree), path.split("/")
    is_known = not path.endswith(".rs") and any(after.report and path in after.report.files for _, after in gates)
    is_inside = path.isprintable() and not {"", "..", ".git"} & {step.lower() for step in steps}
    is_free = files.get(path, FILE).startswith((FILE, EXECUTABLE)) and not any(
        "/".join(steps[:count]) in files for count in range(1, len(steps))
    )
    if not (is_inside and is_free and (is_test_path(path) or is_known)) or configures_tests(path):
        return ExtraTest(outcome="not-run", output="Its path is not that of a test file in the repository.")
    extra = _ExtraTestRun(baseline, tree, path, content.encode())
    result = ExtraTest(outcome="not-run", output="No test gate reaches it.")
    for placed, after in sorted(gates, key=lambda pair: pair[1].report is None):
        if after.report is None:
            result = extra.by_exit_code(placed, after)
        elif not after.report.files or language_of(path) in map(language_of, after.report.files):
            result = extra.by_report(placed, after.report)
        if result.outcome != "not-run":
            break
    return result


class _ExtraTestRun:
    def __init__(self, baseline: Baseline, tree: str, path: str, content: bytes) -> None:
        self._baseline, self._path, self._content = baseline, path, content
        self._work = baseline.workspace.sandbox.work
        self._tree = self._added_to(tree)
        old = baseline.workspace.mirror.read_file(tree, path) or b""
        self._edited = edited_titles(Edit(path, old.decode(errors="replace"), content.decode()))

    def by_report(self, placed: PlacedGate, suite: Report) -> ExtraTest:
        with reruns(self._baseline, placed, self._tree) as alone:
            result, report = alone.runner.run(placed, Selection({self._path: None}))
            cases = [case for case in report.cases if case.file == self._path] if report else []
            own = [case for case in cases if case.id not in suite.by_id or has_title(case.name, self._edited)]
            failed = {case.id: case for case in cases if self._shows_a_fault(case) and case.id not in suite.failed}
            again = alone.of(list(failed)[:1], 2)
        if test := next((test for test, runs in again.items() if always_failed(runs)), None):
            output = shown_failure(failed[test], self._work)
            return ExtraTest(outcome="failed", output=output, passes_on_base=self._passes_on_base(placed, test))
        if failed:
            return ExtraTest(outcome="not-run", output="It is flaky: it failed, and then passed.")
        if faulty := [case for case in cases if case.outcome in FAILED and case.id not in suite.failed]:
            return ExtraTest(outcome="not-run", output=shown_failure(faulty[0], self._work))
        if any(case.outcome == "passed" for case in own):
            return ExtraTest(outcome="passed")
        why = "The runner's report does not show that it ran."
        return ExtraTest(
            outcome="not-run", output=why if result.outcome == "passed" else shown_output(result.output, self._work)
        )

    def by_exit_code(self, placed: PlacedGate, suite: Trial) -> ExtraTest:
        result = Judge(self._baseline, self._tree).after_builds(placed).result
        if result.outcome in ACCEPTED:
            return ExtraTest(outcome="not-run", output=_UNKNOWN)
        kind = classify(result.output, suite.result.output) if result.outcome == "command-failed" else "load"
        has_failed = kind in ("assertion", "error", "unclassified")
        return ExtraTest(outcome="failed" if has_failed else "not-run", output=shown_output(result.output, self._work))

    def _shows_a_fault(self, case: Case) -> bool:
        """Whether the code is at fault.

        It is not when the test is wrong, as when it uses a name that does not exist.
        """
        in_source = case.raised_in not in ("", self._path) and not is_test_path(case.raised_in)
        return case.outcome == "failed" and kind_of_case(case, in_source=in_source) != "load"

    def _passes_on_base(self, placed: PlacedGate, test: CaseId) -> bool:
        return always_passed(rerun(self._baseline, placed, self._added_to(self._baseline.base), [test], 1)[test])

    def _added_to(self, tree: str) -> str:
        return self._baseline.workspace.mirror.tree_with_files(tree, {self._path: self._content})
