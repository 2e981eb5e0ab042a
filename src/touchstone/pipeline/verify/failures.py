"""Reads why a test run failed from its report, or from what its runner printed."""

import re
from collections.abc import Collection

from touchstone.core.candidate import FailureKind
from touchstone.pipeline.runners.report import Case

# What pytest puts before an exception, in each of its styles. Quoted source has none of these.
_RAISED = r"^(?:E +|(?:FAILED|ERROR) .+? - |\S+:\d+: )?"
_BUILT_IN = "NoneType|str|bytes|int|float|bool|list|tuple|dict|set"

_CANNOT_LOAD = (
    # pytest and unittest
    _RAISED + r"(?:Import|ModuleNotFound|Syntax|Indentation|Name)Error\b(?!.*JSON)",
    _RAISED + rf"AttributeError: (?!'(?:{_BUILT_IN})' object).*(?:has no|does not have the) attribute",
    _RAISED + r"TypeError: .*(?:unexpected keyword argument|positional arguments?\b|takes no arguments)",
    r"^_+ ERROR collecting |^E +fixture '.+' not found|\d+ errors? during collection|unittest\.loader\._FailedTest",
    # node:test, Jest and Vitest
    r"ERR_MODULE_NOT_FOUND|Cannot find (?:module|package) '|does not provide an export named|Named export '.+' not",
    r"(?:Error\b|error:|Error message:).* is not (?:a function|a constructor|defined)\b",
    r"^ *[\w$.]+ is not (?:a function|a constructor|defined)$",
    r"Test suite failed to run|Failed Suites \d|Failed to (?:load url|resolve import)|\berror TS\d+:",
    # Maven, Gradle, Go, Cargo, .NET and the shell
    r"^\[ERROR\] COMPILATION ERROR|^> Compilation (?:failed|error)",
    r"\[(?:build|setup) failed\]|^error(?:\[E\d+\]:|: could not compile)|: error (?:CS|FS|BC)\d+",
    r": No module named |: can't open file |^npm (?:error|ERR!) Missing script|No rule to make target",
    r": (?:command )?not found$|^\S*sh: .*(?:No such file|cannot open)",
)
_TIMED_OUT = (
    _RAISED + r"Failed: Timeout",
    r"testTimeoutFailure|[Tt]est timed out (?:after|in) \d|Exceeded timeout of \d",
)
_ASSERTED = (
    _RAISED + r"(?:AssertionError\b|Failed: )|^(?:E +|FAILED .+? - |\S+:\d+: )assert ",
    r"ERR_ASSERTION|^ *(?:Error: )?expect\(.*\)\.\w+|^ *AssertionError\b",
    r"^assertion .*failed|panicked at 'assertion|did not panic as expected",
    r"\b(?:AssertionFailedError|ComparisonFailure|java\.lang\.AssertionError)\b",
    r"Assert\.\w+(?:\(\) Failure| failed)|^ *But was: ",
)
_NO_TEST_BEGAN = (r"^ *(?:error: )?'test failed'$",)
_CRASHED = (
    _RAISED + r"[\w.]*(?:Error|Exception)(?::|$)|^FAILED \S+::|^FAILED \(errors=",
    r"failureType: 'testCodeFailure'|^ +[\w.]*(?:Error|Exception)(?: \[\w+\])? ?: ",
    r"^panic: |^thread '.*panicked at",
)
# Go's tests have no assertion of their own: one that fails without a panic has reported a mismatch.
_REPORTED = (r"^ *--- FAIL: ",)
_ALL_PASSED = (r"^[= ]*\d+ passed\b.* in [\d.]+s|^\S fail 0$|^ *Tests:? +\d+ passed|^Ran \d+ tests? in .*\n+OK\b",)

# The first to match decides, so that a doubt never counts as proof.
_SIGNS: tuple[tuple[FailureKind, tuple[str, ...]], ...] = (
    ("load", _CANNOT_LOAD),
    ("timeout", _TIMED_OUT),
    ("assertion", _ASSERTED),
    ("load", _NO_TEST_BEGAN),
    ("error", _CRASHED),
    ("assertion", _REPORTED),
    ("outside-tests", _ALL_PASSED),
)
_READ_OF_A_LINE = 500
_MISSING_NAME = re.compile(
    rf"^(?:Import|ModuleNotFound|Syntax|Indentation|Name|Reference)Error\b(?!.*JSON)|^fixture '|FixtureLookupError"
    rf"|^AttributeError: (?!'(?:{_BUILT_IN})' object).*(?:has no|does not have the) attribute"
    r"|unexpected keyword argument|positional arguments?\b|takes no arguments|Cannot find (?:module|package)"
    r"|does not provide an export named|is not (?:a function|a constructor|defined)\b"
)
_MISSING_MEMBER = re.compile(r"^AttributeError: '[\w.]+' object has no attribute '(\w+)'|\.(\w+) is not a function")
_BUILT_IN_METHODS = (
    *("join", "map", "filter", "forEach", "reduce", "slice", "split", "includes", "startsWith", "endsWith", "trim"),
    *("push", "sort", "then", "toFixed", "toLowerCase", "toUpperCase", "getTime", "toISOString"),
)


def kind_of_case(
    case: Case, *, in_source: bool, new_names: Collection[str] = (), in_fix: Collection[str] | None = None
) -> FailureKind:
    """Classifies a failure. A missing name shows a defect if the source uses it, and none if a test does.

    Nor does one of the `new_names` show a defect. A value that lacks a member has the wrong type if the member is a
    built-in one, or is not among the words `in_fix`.
    """
    if case.cause == "timeout":
        return "timeout"
    error = case.error[: 4 * _READ_OF_A_LINE]
    if (member := _MISSING_MEMBER.search(error)) and (name := member[1] or member[2]) not in new_names:
        is_wrong_type = name in _BUILT_IN_METHODS or (in_fix is not None and name not in in_fix)
        if is_wrong_type and case.outcome == "failed":
            return "error"
    if _MISSING_NAME.search(error):
        is_new = any(word in new_names for word in re.findall(r"\w+", error))
        if is_new or (not in_source and case.cause != "assertion"):
            return "load"
    if case.outcome == "unloaded":
        return "error" if in_source else "load"
    return case.cause or "error"


def classify(output: str, passing_output: str = "") -> FailureKind:
    """A line that a passing run printed too, such as a logged exception, explains no failure."""
    usual = set(passing_output.splitlines())
    lines = [line[:_READ_OF_A_LINE] for line in output.splitlines()]
    whole, news = "\n".join(lines), "\n".join(line for line in lines if line not in usual)
    for kind, signs in _SIGNS:
        if any(re.search(sign, whole if signs is _ALL_PASSED else news, re.MULTILINE) for sign in signs):
            return kind
    return "unclassified"
