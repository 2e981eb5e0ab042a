"""Prints the results of checks, for `doctor`, `fleet doctor` and `actions setup`."""

import textwrap
from collections import Counter
from collections.abc import Iterable

from touchstone.cli import output
from touchstone.doctor.results import Result


def say_check(check: Result, indent: str = "") -> None:
    output.say(f"{indent}{check.level}  " + " ".join(f"{check.id}: {check.summary}".split()))
    if check.repair:
        output.say(textwrap.indent(f"Fix: {check.repair}", indent + " " * 6))


def tally(checks: Iterable[Result]) -> str:
    levels = Counter(check.level for check in checks)
    return f"{levels['PASS']} passed, {levels['WARN']} warned, {levels['FAIL']} failed"


def any_failed(checks: Iterable[Result]) -> bool:
    return any(check.level == "FAIL" for check in checks)
