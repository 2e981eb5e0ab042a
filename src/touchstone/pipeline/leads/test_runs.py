"""What the two sources whose leads are tests share: the base's tests, their identity, and runs of a whole suite."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from touchstone.config.gates import PlacedGate, runs_tests
from touchstone.core.leads import Lead, Location, SourceKind, key_of
from touchstone.core.sanitize import first_few
from touchstone.pipeline.runners.report import NO_REPORT, Case, CaseId, Report
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.verify.proof.parts import PatchParts
from touchstone.pipeline.verify.reruns import reruns
from touchstone.pipeline.verify.shown import shown_failure, shown_name, shown_names
from touchstone.system.changes import Changes

NO_REPORTS = "no test gate has a runner whose report Touchstone reads"


class Suite(NamedTuple):
    """A test gate, and its report on the base."""

    placed: PlacedGate
    report: Report


def suites_of(baseline: Baseline, targets: Collection[str], *, fresh: bool = False) -> list[Suite]:
    """The suites of the `targets`, or of all if none is given. Raises if one cannot run on the base."""
    gates = [each for each in baseline.gates if runs_tests(each.gate) and (not targets or each.target in targets)]
    trials = baseline.trials(gates, fresh=fresh)
    baseline.check(gates)
    return [Suite(placed, trial.report) for placed, trial in zip(gates, trials, strict=True) if trial.report]


def run_suite(baseline: Baseline, placed: PlacedGate, tree: str) -> Report:
    """Runs the suite on a new copy, so that no earlier run has left files in it."""
    with reruns(baseline, placed, tree) as copy:
        return copy.runner.run(placed).report or NO_REPORT


def key_for(source: SourceKind, test: CaseId) -> str:
    """A flaky test has one key for all its parameters, as chance decides which of them is seen to fail first."""
    name = _without_row(test) if source == "flaky" else test.name
    return key_of(test.file, source, name or posixpath.basename(test.file))


def tests_of(lead: Lead, suites: Sequence[Suite]) -> Iterator[tuple[Suite, list[CaseId]]]:
    """The lead's tests in each suite that has some. Its locations are redacted and cut, so its keys find them."""
    paths = {location.path for location in lead.locations}
    for suite in suites:
        nearby = (test for test in suite.report.by_id if _shown_path(test) in paths)
        if tests := sorted(test for test in nearby if key_for(lead.source, test) in lead.keys):
            yield suite, tests


def parts_of(baseline: Baseline, changes: Changes, suites: Sequence[Suite]) -> PatchParts:
    reported = {file for suite in suites for file in suite.report.files}
    return PatchParts.of(baseline.workspace.mirror, changes, reported)


def no_longer_run(before: Report, after: Report) -> list[CaseId]:
    """Tests that passed, in files that now run fewer. A name alone may differ from run to run."""
    ran = after.passed | after.failed
    fewer = Counter(test.file for test in before.passed) - Counter(test.file for test in ran)
    return sorted(test for test in before.passed - ran if test.file in fewer)


def title_of(test: CaseId) -> str:
    """A test's name as its file has it: without its classes, suites and parameters."""
    return re.split(r"::|\." if test.file.endswith(".py") else r"::| > ", _without_row(test))[-1]


def location_of(baseline: Baseline, case: Case) -> Location:
    lines = (baseline.workspace.mirror.read_file(baseline.base, case.file) or b"").decode(errors="replace").split("\n")
    heading = re.compile(rf"""(?:\b(?:def|func|fn) +|["'`]){re.escape(title_of(case.id))}[("'`]""")
    line = next((number for number, text in enumerate(lines, 1) if case.name and heading.search(text)), 0)
    error = shown_failure(case._replace(output=case.error), baseline.workspace.sandbox.work).partition("\n")[0]
    return Location(path=_shown_path(case.id), line=line, name=shown_name(case.name), message=error)


def listed(tests: list[CaseId]) -> str:
    shown = shown_names(tests)[:3]
    return first_few([*shown, *[""] * (len(tests) - len(shown))], 3)


def _without_row(test: CaseId) -> str:
    row = {".py": r" ?\[.*| #\d+$", ".go": r"/.*"}.get(posixpath.splitext(test.file)[1], r" \(\d+\)$")
    return re.sub(row, "", test.name, flags=re.DOTALL)


def _shown_path(test: CaseId) -> str:
    return shown_name(test.file)
