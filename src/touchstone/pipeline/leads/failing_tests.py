"""Finds the tests behind a red check, and checks that a change makes them pass as the base has them."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from touchstone.core import sanitize
from touchstone.core.candidate import ACCEPTED
from touchstone.core.leads import LEAD_CHARACTERS, MOST_KEYS, MOST_LISTED, Found, Lead, LeadCheck, Search, TakenKeys
from touchstone.core.patches.false_proofs import notices_tests
from touchstone.core.patches.test_paths import is_test_path
from touchstone.core.patches.test_text import edited_titles, has_title
from touchstone.pipeline.leads.test_history import History
from touchstone.pipeline.leads.test_runs import (
    NO_REPORTS,
    Suite,
    key_for,
    listed,
    location_of,
    no_longer_run,
    parts_of,
    run_suite,
    suites_of,
    tests_of,
    title_of,
)
from touchstone.pipeline.runners.report import NO_REPORT, Case, CaseId, Report
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.verify.judging import Judge
from touchstone.pipeline.verify.proof.parts import PatchParts
from touchstone.pipeline.verify.proof.trees import with_old_tests
from touchstone.pipeline.verify.reruns import always_failed, always_passed, is_flaky, rerun
from touchstone.pipeline.verify.shown import shown_failure, shown_name
from touchstone.pipeline.verify.tally import tally
from touchstone.system.changes import Changes

_RUNS, _MOST_TRIED, _SHOWN_FAILURES = 3, 200, 3
_NO_FAILURE = re.compile(r"\b(?:PASS(?:ED)?|SKIP(?:PED)?|XFAIL|RUN)\b|[✔✓]|(?<!not )\bok\b|# Subtest:")
_NEEDS_THE_NETWORK = re.compile(
    r"ECONNREFUSED|ENOTFOUND|EAI_AGAIN|Connection refused|name resolution|Network is unreachable|gaierror"
)
_FLAKY = 'flaky here, which is work for a source of the kind "flaky"'
_ONLY_HERE = "failing here, with no sign of failing in CI"


class _Group(NamedTuple):
    """Tests that seem to fail for one cause."""

    cases: list[Case]
    history: History
    first_failure: str | None


def find(search: Search, baseline: Baseline, targets: Collection[str] = ()) -> Found:
    # A result that an earlier run kept may no longer hold, as when a test depends on the date.
    suites = suites_of(baseline, targets, fresh=True)
    taken = TakenKeys(search.taken, baseline.workspace.mirror.files(baseline.base))
    failed = {test for suite in suites for test in suite.report.failed}
    if failed and all(key_for("ci", test) in taken for test in failed):
        return Found(taken=len(failed))
    finder = _Finder(search, baseline)
    groups = [group for suite in suites for group in finder.groups_in(suite)]
    # A lead holds only some of a large group's keys, and the rest must not come back as another.
    free = [group for group in groups if not any(key_for("ci", case.id) in taken for case in group.cases)]
    free.sort(key=lambda group: -len(group.cases))
    leads = tuple(_lead_of(group, search, baseline) for group in free[:MOST_LISTED])
    left_alone = sum(len(group.cases) for group in groups) - sum(len(group.cases) for group in free)
    reasons = [f"{why}: {listed(tests)}" for why, tests in finder.left_out.items() if tests]
    detail = "; ".join(reasons) or ("every test passes here" if suites else NO_REPORTS)
    detail = "" if groups else sanitize.shorten(f"a check is red, but no test reproduces that ({detail})", 2_000)
    return Found(leads=leads, waiting=len(free), taken=left_alone, detail=detail)


@dataclass
class _Finder:
    search: Search
    baseline: Baseline
    left_out: dict[str, list[CaseId]] = field(default_factory=lambda: {_FLAKY: [], _ONLY_HERE: []})
    _seen: set[CaseId] = field(default_factory=set)

    def groups_in(self, suite: Suite) -> Iterator[_Group]:
        named = {test for test in suite.report.failed if _is_named(test, self.search.evidence)}
        failed = sorted(suite.report.failed - self._seen, key=lambda test: (test not in named, test))[:_MOST_TRIED]
        self._seen.update(failed)
        if not failed:
            return
        alone, in_suite = self._confirmed(suite, failed)
        history = History(self.baseline, suite.placed, self.search.last_green)
        then = history.at(history.commits[0], alone) if len(history.commits) > 1 else {}
        newer = [test for test, cases in then.items() if not always_failed(cases)]
        # Tests also fail for what the sandbox lacks. One that fails only in the suite needs the suite to show that.
        old = {*alone} - {*newer} if history.starts_green else set()
        if history.starts_green and not named.issuperset(in_suite):
            tree = self.baseline.workspace.mirror.tree_of(history.green)
            old |= run_suite(self.baseline, suite.placed, tree).failed
        names_others = bool(tally(self.search.evidence).failed_tests)

        def fails_in_ci(case: Case) -> bool:
            if case.id in named or (history.starts_green and always_passed(then.get(case.id, []))):
                return True
            return not (case.id in old or names_others or _NEEDS_THE_NETWORK.search(case.error))

        cases = [suite.report.by_id[test] for test in (*alone, *in_suite)]
        self.left_out[_ONLY_HERE] += [case.id for case in cases if not fails_in_ci(case)]
        cases = list(filter(fails_in_ci, cases))
        began = history.first_failures([case.id for case in cases if case.id in newer])
        groups: dict[str, _Group] = {}
        for case in cases:
            commit = began.get(case.id)
            groups.setdefault(commit or _cause_of(case), _Group([], history, commit)).cases.append(case)
        yield from groups.values()

    def _confirmed(self, suite: Suite, failed: list[CaseId]) -> tuple[list[CaseId], list[CaseId]]:
        """The tests that fail every time alone, and those that pass alone and fail every time in the suite."""
        baseline = self.baseline
        results = rerun(baseline, suite.placed, baseline.base, failed, _RUNS)
        alone = [test for test in failed if always_failed(results[test])]
        in_suite = [test for test in failed if test not in alone and not is_flaky(results[test])]
        for _ in range(_RUNS - 1):
            again = run_suite(baseline, suite.placed, baseline.base) if in_suite else NO_REPORT
            in_suite = [test for test in in_suite if test in again.failed]
        self.left_out[_FLAKY] += [test for test in failed if test not in (*alone, *in_suite)]
        return alone, in_suite


def _is_named(test: CaseId, evidence: str) -> bool:
    """Whether a log names the test, other than to say that it passed. The first line only names the checks."""
    title = title_of(test) or test.file.rpartition("/")[2]
    lines = (line for line in evidence.splitlines()[1:] if title in line and has_title(line, [title]))
    return any(not _NO_FAILURE.search(line.replace(title, "")) for line in lines)


def _cause_of(case: Case) -> str:
    """What to group a failure by: one kind of error from one source file, or else its test file."""
    is_from_source = case.raised_in not in ("", case.file) and not is_test_path(case.raised_in)
    return f"{case.raised_in} {case.error.partition(':')[0]}" if is_from_source else case.file


def _lead_of(group: _Group, search: Search, baseline: Baseline) -> Lead:
    cases, work = group.cases[:MOST_KEYS], baseline.workspace.sandbox.work
    more = len(group.cases) - 1
    title = shown_name(cases[0].id) + (f" and {more} more fail" if more else " fails")
    failures = (f"{shown_name(case.id)} here:\n{shown_failure(case, work)}" for case in cases[:_SHOWN_FAILURES])
    text = "\n\n".join([group.history.suspects(group.first_failure), *failures, search.evidence])
    return Lead(
        source="ci",
        keys=tuple(key_for("ci", case.id) for case in cases),
        title=title + (f" since {group.first_failure[:12]}" if group.first_failure else " on the default branch"),
        text=sanitize.shorten(text, LEAD_CHARACTERS),
        locations=tuple(location_of(baseline, case) for case in cases),
    )


def check(lead: Lead, baseline: Baseline, changes: Changes, targets: Collection[str] = ()) -> LeadCheck:
    suites = suites_of(baseline, targets)
    parts, wanted = parts_of(baseline, changes, suites), list(tests_of(lead, suites))
    tests = sorted({test for _, each in wanted for test in each})
    if not any(suite.report.failed.intersection(each) for suite, each in wanted):
        return LeadCheck(fault="the lead's tests no longer fail on the default branch")
    if not parts.behaviour:
        return LeadCheck(fault=f"it changes no code but tests and their settings; {listed(tests)} must pass unedited")
    if aware := next(filter(notices_tests, parts.behaviour), None):
        return LeadCheck(fault=f"{shown_name(aware.path)} asks whether a test is running")
    doubts: list[str] = []
    for suite, each in wanted:
        failing = [test for test in each if test in suite.report.failed]
        if failing and (fault := _fault_in(suite, failing, baseline, parts, doubts)):
            return LeadCheck(fault=fault)
    titles = {edit.path: edited_titles(edit) for edit in parts.tests}
    if edited := [test for test in tests if has_title(test.name, titles.get(test.file, ()))]:
        doubts.append(f"it also edits the failing test {listed(edited)}")
    evidence = (
        f"{listed(tests)} failed on the base, and passed with the base's own tests and test settings on the new code. "
        "No other test newly failed."
    )
    return LeadCheck(doubts=tuple(dict.fromkeys(doubts)), evidence=evidence)


def _fault_in(suite: Suite, tests: list[CaseId], baseline: Baseline, parts: PatchParts, doubts: list[str]) -> str:
    """Runs the base's suite on the new source, and then the tests as the change has them. Adds to `doubts`."""
    placed, tree = suite.placed, parts.changes.tree
    after = Judge(baseline, with_old_tests(parts) if parts.tests else tree).after_builds(placed)
    report = after.report or NO_REPORT
    if fault := _not_passed(tests, report, baseline):
        return f"with the base's own tests and test settings, {fault}"
    if after.result.outcome not in ACCEPTED:
        names = sanitize.first_few([test.name for test in after.result.newly_failing], 3)
        return f"with the base's own tests and test settings, {names or 'the test gate'} newly fails"
    files = {test.file for test in tests if not test.name}
    if others := sorted(test for test in report.failed if test.file in files):
        doubts.append(f"a test file loads again, but {listed(others)} in it fails")
    if lost := no_longer_run(suite.report, report):
        doubts.append(f"{listed(lost)} ran on the base, and no longer does")
    if after.result.outcome == "not-judged":
        doubts.append("it is unclear whether another test newly fails")
    chosen = [test for test in report.passed if test in tests or test.file in files]
    results = rerun(baseline, placed, tree, chosen, _RUNS)
    if flaky := [test for test in chosen if is_flaky(results[test])]:
        doubts.append(f"{listed(flaky)} passes only some of the time")
    # A test may need the others, and so pass only in the suite.
    unsure = [test for test in chosen if not (always_passed(results[test]) or test in flaky)]
    if unsure and parts.tests and (fault := _not_passed(unsure, run_suite(baseline, placed, tree), baseline)):
        return f"with the change's edits to the tests, {fault}"
    return ""


def _not_passed(tests: Sequence[CaseId], report: Report, baseline: Baseline) -> str:
    """Describes the first test that did not pass; empty if all did. A file passes once a test in it does."""
    loaded = {test.file for test in report.passed}
    for test in sorted(tests):
        if test in report.failed:
            failure = shown_failure(report.by_id[test], baseline.workspace.sandbox.work)
            return f"{shown_name(test)} still fails:\n{failure}"
        if test not in report.passed and (test.name or test.file not in loaded):
            return f"{shown_name(test)} {'is skipped' if test in report.by_id else 'does not run'}"
    return ""
