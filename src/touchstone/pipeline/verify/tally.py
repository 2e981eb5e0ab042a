"""Reads what failed from a gate's output, so that a gate that is already red can be judged by what newly fails."""

import re
from collections import Counter
from collections.abc import Iterable

from touchstone.core import sanitize
from touchstone.core.answers import Value

_READ_OF_A_LINE = 400
_FAILED_TEST = re.compile(
    "|".join(
        (
            r"(?:FAILED|ERROR) (\S+\.\w+(?:::.+?)?)(?: - .*)?",  # pytest
            r"(?:FAIL|ERROR): (\w+ \(.+)",  # unittest
            r" *● (?!Console$)(.+)",  # Jest
            r" *FAIL +(.+ > .+|\S+ \[ .+ \])",  # Vitest
            r" *not ok(?: \d+)?(?: -)? ((?!.*# (?i:todo|skip)).+?)(?: # time=.*)?",  # TAP
            r" *✖ (?!failing tests:|\d+ problem| *\d+:\d+)(.+?) \([\d.]+m?s\)",  # node:test
            r" *✘ \[fail\]: (.+)",  # AVA
            r" *\(fail\) (.+?)(?: \[[\d.]+m?s\])?",  # Bun
            r" *--- FAIL: (\S+).*|FAIL\t(\S+) \[.+\]",  # Go
            r"test (.+) \.\.\. FAILED",  # Cargo
            r"\[ERROR\] (\S+) +(?:-- )?Time elapsed: .*<<< (?:FAILURE|ERROR)!",  # Maven
            r"(.+ > .+) FAILED",  # Gradle
            r" *Failed (\S.*) \[.*\]",  # .NET
        )
    )
)
# Lists that hold failures only by their number, or that a runner's options may leave as the only ones.
_MOCHA_FAILURE = re.compile(r"^  \d+\) ((?:.+\n {7}){0,12}?.+):$", re.MULTILINE)
_PYTEST_HEADING = re.compile(r"^_+ (\S.*\S) _+$", re.MULTILINE)
_TOTALS = re.compile(
    r"^=* *\d+ (?:passed|failed|errors?)\b.* in [\d.]+s.*|^ *Tests:? +\d+ .*|^ *\d+ (?:passing|failing|pass|fail)\b.*"
    r"|^ *\d+ tests? (?:passed|failed)$|^test result: .*|^(?:#|\u2139) (?:pass|fail) +\d+$|^# \{ total: .*"
    r"|^ *(?:Passed|Failed)! .*",
    re.MULTILINE,
)
_PASSED = re.compile(r"(\d+) (?:tests? )?pass(?:ed|ing)?\b|\b[Pp]ass(?:ed)?:? +(\d+)")
_FAILED = re.compile(r"(\d+) (?:tests? )?(?:fail(?:ed|ing)?|errors?)\b|\b[Ff]ail(?:ed)?:? +(\d+)")
_RAN = re.compile(r"^(?:Ran |\[\w+\] Tests run: )?(\d+)(?: tests? (?:in |completed)|, Failures: .*\d$)", re.MULTILINE)
_SKIPPED = re.compile(r"^OK \(skipped=(\d+)", re.MULTILINE)
# For Go and AVA, which give no total of what passed.
_PASSED_LINE = re.compile(r"^ok +\t|^ *✔ ", re.MULTILINE)
_NO_TESTS = re.compile(
    r"^No tests? (?:files )?found|^=* *no tests ran in |^Ran 0 tests|^(?:#|\u2139) tests 0$|^ *0 passing", re.MULTILINE
)
_NONE_RAN = re.compile(
    r"^=* *\d+ (?:skipped|deselected)\b.* in [\d.]+s|^ *Tests:? +\d+ (?:skipped|todo)\b|\[no test files\]$"
    r"|^\[INFO\] No tests to run",
    re.MULTILINE,
)
_STOPPED_EARLY = re.compile(
    r"stopping after \d+ failures|^Bail out!|^[>$] .*(?:--bail\b|mocha\b.* -b\b)|^Test Suites: .* \d+ of \d+ total"
    r"|RECURSIVE_RUN_FIRST_FAIL|^\[INFO\] .* SKIPPED$|^error: test failed, to rerun pass .*\n*\Z",
    re.MULTILINE,
)
_JEST_UNLOADED = re.compile(r"^ ?FAIL +(\S+).*\n( +● Test suite failed to run)$", re.MULTILINE)
_COPY = re.compile(r"(?:file://)?(?<![\w.])/.*?/(?:copy-in-use|cell-[0-9a-f]+)/repo/")
_LOCATED = re.compile(r"\.\w+(?::\d+[:\s]|:\d+$|\(\d+,\d+\)|:\[\d+,\d+\])|^\W*\d+:\d+\s|^\[warn\] |^[Ww]ould reformat")
_COMPLAINT = re.compile(r"^\W*(?i:error|warning)\b|^[A-Z]+\d+ |^\S*(?:Error|Exception)\b")
# Quoted source, stack frames, totals and the package manager's own words change with any edit.
_NOISE = re.compile(
    r"^[\s>]*\d*\s*[|│]|^\s+at |^npm |ELIFECYCLE|Command failed|Code style issues"
    r"|(?<![:\d])\d+ (?:problem|error|warning|file|previous error)s?\b"
)
# These would not fail a gate that passes, so they do not count against one that is red.
_HARMLESS = re.compile(r"^\S+:\d+: (?:note|\w+Warning): ")
_ESLINT_WARNING = re.compile(r"^ +\d+:\d+ +warning ")
_VARYING = re.compile(r"cell-[0-9a-f]+|\b0x[0-9a-f]+|\d+")


class Tally(Value):
    """What one run of a gate printed. A count is None where the output has none."""

    failed_tests: dict[str, int] = {}
    passed: int | None = None
    failed: int | None = None
    complaints: dict[str, int] = {}
    """A linter's or a compiler's messages without their numbers, or every line of an output in no known form."""
    is_located: bool = False
    """Whether the complaints name places in files."""
    found_no_tests: bool = False
    stopped_early: bool = False
    """Whether the runner gave up at a failure, and so left tests out."""

    @property
    def is_comparable(self) -> bool:
        """Whether a new failure would show in the output beside those that are there."""
        return bool(self.failed_tests or self.passed or self.is_located)


def tally(output: str) -> Tally:
    lines = [line[:_READ_OF_A_LINE].rstrip() for line in sanitize.printable(output).splitlines()]
    text = "\n".join(_COPY.sub("", line) if "/repo/" in line else line for line in lines)
    lines = _JEST_UNLOADED.sub(r"\2: \1", text).splitlines()
    totals = "\n".join(_TOTALS.findall(text))
    passed, failed = _sum(_PASSED, totals), _sum(_FAILED, totals)
    names = [found[found.lastindex or 0] for found in map(_FAILED_TEST.fullmatch, lines) if found]
    if failed and not names:
        listed = (_MOCHA_FAILURE if " failing" in totals else _PYTEST_HEADING).findall(text)
        names = [" ".join(name.split()) for name in listed]
    if passed is None and (ran := _sum(_RAN, text)) is not None:
        # Skipped subtests are counted too, so they cannot be subtracted.
        passed = 0 if _sum(_SKIPPED, text) == ran else max(ran - len(names), 0)
    messages = [line for line in lines if line and not (_NOISE.search(line) or _HARMLESS.search(line))]
    if "too many warnings" not in text and "--max-warnings" not in text:
        messages = [line for line in messages if not _ESLINT_WARNING.search(line)]
    located = any(map(_LOCATED.search, messages))
    if located or passed:
        messages = [line for line in messages if _LOCATED.search(line) or _COMPLAINT.search(line)]
    if passed is None:
        passed = len(_PASSED_LINE.findall(text)) or (0 if _NONE_RAN.search(text) else None)
    return Tally(
        failed_tests=Counter(names),
        passed=passed,
        failed=failed,
        complaints=Counter(" ".join(_VARYING.sub("0", line).split()) for line in messages),
        is_located=located,
        found_no_tests=not (passed or names) and bool(_NO_TESTS.search(text)),
        stopped_early=bool(_STOPPED_EARLY.search(text)),
    )


def newly_failing(before: Tally, after: Tally) -> list[str]:
    """What fails in `after` and did not in `before`. Both are of runs that failed."""
    if new := _added(before.failed_tests, after.failed_tests):
        return new
    if before.failed is not None and (after.failed or 0) > before.failed:
        return [f"{after.failed} tests fail, and {before.failed} did before"]
    # A runner that crashed gives no names or no totals.
    if _fewer_pass(before, after) and not (after.passed and after.failed_tests):
        return [f"{after.passed or 0} tests pass, and {before.passed} did before"]
    return [] if after.failed_tests else _added(before.complaints, after.complaints)


def could_hide_a_failure(before: Tally, after: Tally) -> bool:
    """Whether tests were left out of `after`, as when the runner gave up or the change removes some."""
    return after.stopped_early or _fewer_pass(before, after)


def _fewer_pass(before: Tally, after: Tally) -> bool:
    return (after.passed or 0) < (before.passed or 0)


def _added(before: dict[str, int], after: dict[str, int]) -> list[str]:
    return list(Counter(after) - Counter(before))


def _sum(pattern: re.Pattern[str], text: str) -> int | None:
    found: Iterable[re.Match[str]] = pattern.finditer(text)
    numbers = [int(each[each.lastindex or 0]) for each in found]
    return sum(numbers) if numbers else None
