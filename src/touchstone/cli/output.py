"""Prints commands' answers, errors and logs, with secrets and terminal escape codes removed."""

import json
import logging
import sys
import textwrap
import time
import traceback
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from touchstone.core.errors import Problem, TouchstoneError
from touchstone.core.outcomes import RunResult, exit_code
from touchstone.system.secrets import safe_to_show

if TYPE_CHECKING:
    from touchstone.doctor.results import Result


def say(text: str = "") -> None:
    print(safe_to_show(text), flush=True)


def say_json(value: object) -> None:
    say(json.dumps(value, indent=2))


def answer(args: Namespace, facts: Mapping[str, object], *lines: str, code: int = 0) -> int:
    """Prints a command's result: `facts` with --json, and otherwise `lines`. Returns `code`, the exit code."""
    if args.json:
        say_json({"ok": code == 0, **facts})
    elif lines:
        say("\n".join(lines))
    return code


def answer_runs(args: Namespace, runs: Sequence[RunResult]) -> int:
    return answer(args, {"runs": list(map(asdict, runs))}, *map(str, runs), code=exit_code(runs))


def note(text: str) -> None:
    """Prints to standard error, which keeps the text out of the command's result."""
    print(safe_to_show(text), file=sys.stderr, flush=True)


def report(problems: Iterable[Problem]) -> None:
    for problem in problems:
        level = "warning: " if problem.severity == "warning" else ""
        note(f"touchstone: {level}{problem}")


def refuse(error: TouchstoneError, *, as_json: bool) -> None:
    if as_json:
        say_json({"ok": False, "problems": [asdict(problem) for problem in error.problems]})
    else:
        report(error.problems)


def as_touchstone_error(error: Exception) -> TouchstoneError:
    if isinstance(error, TouchstoneError):
        return error
    if isinstance(error, OSError):
        return TouchstoneError(
            "system-error", error.strerror or str(error), path=error.filename and str(error.filename)
        )
    details = "".join(traceback.format_exception(error))
    return TouchstoneError("runner-exception", f"this is a bug in Touchstone; please report it\n{details}")


class _Log(logging.Handler):
    """Looks up `sys.stderr` for each record, because the spinner replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        try:
            # Indenting keeps a model's or a gate's lines from being mistaken for log records.
            note(f"{stamp} " + safe_to_show(self.format(record)).replace("\n", "\n  | "))
        except Exception:
            self.handleError(record)


def start_logging() -> None:
    """Logs to standard error from INFO up. Debug records only update the spinner's text."""
    logger = logging.getLogger("touchstone")
    logger.handlers = [_Log(logging.INFO)]
    logger.setLevel(logging.DEBUG)


def say_check(check: "Result", indent: str = "") -> None:
    say(f"{indent}{check.level}  " + " ".join(f"{check.id}: {check.summary}".split()))
    if check.repair:
        say(textwrap.indent(f"Fix: {check.repair}", indent + " " * 6))


def tally(checks: Iterable["Result"]) -> str:
    levels = Counter(check.level for check in checks)
    return f"{levels['PASS']} passed, {levels['WARN']} warned, {levels['FAIL']} failed"


def any_failed(checks: Iterable["Result"]) -> bool:
    return any(check.level == "FAIL" for check in checks)
