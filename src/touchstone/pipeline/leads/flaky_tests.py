"""Finds tests that both pass and fail on the base, and checks that a change makes one pass every time."""

from collections.abc import Callable, Collection
from itertools import accumulate
from math import ceil, floor, log10

from touchstone.config.gates import PlacedGate
from touchstone.core.leads import MOST_LISTED, Found, Lead, LeadCheck, Search, TakenKeys
from touchstone.pipeline.leads.test_edits import signs_of_hiding
from touchstone.pipeline.leads.test_rates import MOST_SUITE_RUNS, REPEATS, Rate, Rates, within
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
)
from touchstone.pipeline.runners.report import FAILED, Case, CaseId
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.verify.reruns import always_passed, reruns
from touchstone.pipeline.verify.shown import shown_failure, shown_name
from touchstone.system.changes import Changes

_SUITE_RUNS_AT_ONCE, _MOST_SUSPECTS, _MOST_TRIES = 5, 5, 200
# Repeats go on until an unchanged test would pass them with the chance _AIM. If a limit ends them, _ENOUGH will do.
_AIM, _ENOUGH = 0.001, 0.01


class _NotFixed(Exception):
    pass


def find(search: Search, baseline: Baseline, targets: Collection[str] = ()) -> Found:
    suites, rates = suites_of(baseline, targets), Rates(baseline)
    taken = TakenKeys(search.taken, baseline.workspace.mirror.files(baseline.base))

    def is_free(test: CaseId) -> bool:
        """A subtest's failure is its parent's too."""
        names = accumulate(test.name.split(" > "), "{} > {}".format)
        return not any(key_for("flaky", CaseId(test.file, name)) in taken for name in names)

    for suite in suites:
        _search_suite(suite, search, rates, is_free)
        if any(map(is_free, rates.flaky(suite))):
            break
    firsts: dict[str, tuple[CaseId, Suite]] = {}
    for suite in suites:
        for test in rates.flaky(suite):
            firsts.setdefault(key_for("flaky", test), (test, suite))
    flaky = dict(firsts.values())
    free = list(filter(is_free, flaky))
    if free:
        # The agent should know whether the test is flaky by itself.
        rates.measure_alone(flaky[free[0]], free[0])
    leads = tuple(_lead_of(test, flaky[test], rates) for test in free[:MOST_LISTED])
    runs = min(map(rates.suite_runs, suites), default=0)
    detail = f"no test both passed and failed in {runs} runs of the suite" if suites else NO_REPORTS
    return Found(leads=leads, waiting=len(free), taken=len(flaky) - len(free), detail="" if flaky else detail)


def _search_suite(suite: Suite, search: Search, rates: Rates, is_free: Callable[[CaseId], bool]) -> None:
    """Repeats the tests that were flaky before, and then the suite, until one that awaits work is flaky here."""
    seen = {str(CaseId(each.path, each.name)) for each in search.tests} | set(map(shown_name, rates.earlier))
    files = {name.partition("::")[0] for name in seen}
    nearby = {file for file in suite.report.files if shown_name(file) in files}
    suspects = [test for test in suite.report.by_id if test.file in nearby and test.name and shown_name(test) in seen]
    untried = [test for test in suspects if is_free(test) and not rates.of(suite, test).alone.tries][:_MOST_SUSPECTS]
    for number in within(suite.placed, len(untried)):
        if any(map(is_free, rates.flaky(suite))):
            return
        rates.measure_alone(suite, untried[number - 1])
    for _ in within(suite.placed, min(_SUITE_RUNS_AT_ONCE, MOST_SUITE_RUNS - rates.suite_runs(suite))):
        if any(map(is_free, rates.flaky(suite))):
            return
        rates.run_suite(suite)


def _lead_of(test: CaseId, suite: Suite, rates: Rates) -> Lead:
    baseline, counts, key = rates.baseline, rates.of(suite, test), key_for("flaky", test)
    # In Go, only a subtest's own failure says what went wrong.
    failures = (rates.of(suite, each).failure for each in rates.flaky(suite) if key_for("flaky", each) == key)
    case, alone = max(filter(None, failures), key=lambda each: each.name.count("/")), counts.alone
    rows = [f"It failed in {counts.in_suite.failures} of {counts.in_suite.tries} runs of the whole suite."]
    if alone.tries:
        rows.append(f"Alone, it failed in {alone.failures} of {alone.tries} rounds of {REPEATS} runs.")
    if alone.tries and not counts.is_flaky_alone:
        rows.append("It was not flaky by itself, so it may depend on other tests or on their order.")
    failure = shown_failure(case, baseline.workspace.sandbox.work)
    return Lead(
        source="flaky",
        keys=(key,),
        title=f"{shown_name(test)} is flaky",
        text=f"{' '.join(rows)}\n\nOne failure:\n{failure}",
        locations=(location_of(baseline, case._replace(name=test.name)),),
    )


def check(lead: Lead, baseline: Baseline, changes: Changes, targets: Collection[str] = ()) -> LeadCheck:
    suites = suites_of(baseline, targets)
    rates, parts = Rates(baseline), parts_of(baseline, changes, suites)
    places = [(suite, test) for suite, tests in tests_of(lead, suites) for test in tests]
    if not places:
        return LeadCheck(fault="the flaky test is no longer on the default branch")
    named = {location.name for location in lead.locations}
    suite, test = max(places, key=lambda place: (shown_name(place[1].name) in named, rates.of(*place).is_flaky))
    if not (parts.behaviour or parts.changes_tests):
        return LeadCheck(fault="it changes only comments or documents")
    text = (baseline.workspace.mirror.read_file(baseline.base, test.file) or b"").decode(errors="replace")
    signs = signs_of_hiding(test, text, parts.tests, parts.behaviour)
    if signs.faults:
        return LeadCheck(fault=f"{'; '.join(map(shown_name, signs.faults[:5]))}, which hides a flaky test's failures")
    try:
        evidence, doubts = _repeated(suite, test, rates, changes.tree)
    except _NotFixed as fault:
        return LeadCheck(fault=str(fault))
    return LeadCheck(doubts=(*map(shown_name, signs.doubts[:5]), *doubts), evidence=evidence)


def _repeated(suite: Suite, test: CaseId, rates: Rates, tree: str) -> tuple[str, list[str]]:
    """Repeats the test in the way in which it was flaky on the base. Gives the evidence and the doubts."""
    baseline, placed, name = rates.baseline, suite.placed, shown_name(test)
    report = run_suite(baseline, placed, tree)

    def in_suite() -> list[Case]:
        return [case for case in run_suite(baseline, placed, tree).cases if case.id == test]

    _require_passes([case for case in report.cases if case.id == test], test, baseline)
    if lost := no_longer_run(suite.report, report):
        raise _NotFixed(f"{listed(lost)} ran on the base, and no longer does")
    rates.measure_alone(suite, test)
    if rates.of(suite, test).is_flaky_alone:
        rate, unit = rates.of(suite, test).alone, f"rounds of {REPEATS} runs alone"
        with reruns(baseline, placed, tree) as alone:
            passes = _passes(lambda: alone.of([test], REPEATS)[test], rate, placed, test, baseline)
    else:
        rates.measure_in_suite(suite, test)
        if not rates.of(suite, test).is_flaky:
            doubt = f"{name} was not flaky on the base this time, so its passes show nothing"
            return f"{name} passed in the suite with the change.", [doubt]
        rate, unit = rates.of(suite, test).in_suite, "runs of the whole suite"
        passes = _passes(in_suite, rate, placed, test, baseline)
    chance = rate.chance_of(passes)
    evidence = (
        f"On the base, {name} failed in {rate.failures} of {rate.tries} {unit}. With the change it passed all of "
        f"{passes}. An unchanged test would do that {_odds(chance)}."
    )
    doubt = f"{name} fails too seldom for {passes} {unit} to show that it is fixed"
    return evidence, [doubt] if chance > _ENOUGH else []


def _passes(attempt: Callable[[], list[Case]], rate: Rate, placed: PlacedGate, test: CaseId, baseline: Baseline) -> int:
    passes = 0
    for passes in within(placed, _MOST_TRIES):
        _require_passes(attempt(), test, baseline)
        if rate.chance_of(passes) <= _AIM:
            break
    return passes


def _require_passes(cases: list[Case], test: CaseId, baseline: Baseline) -> None:
    if failed := next((case for case in cases if case.outcome in FAILED), None):
        failure = shown_failure(failed, baseline.workspace.sandbox.work)
        raise _NotFixed(f"{shown_name(test)} still fails at times:\n{failure}")
    if not always_passed(cases):
        raise _NotFixed(f"{shown_name(test)} {'is skipped' if cases else 'no longer runs under that name'}")


def _odds(chance: float) -> str:
    """The chance in words, rounded to one figure, as it is an estimate."""
    if chance > 0.5:
        return f"about {ceil(chance * 10)} times in 10"
    step = 10 ** floor(log10(1 / chance))
    return f"about once in {int(1 / chance // step * step):,} tries"
