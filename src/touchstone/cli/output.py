"""Everything that commands print passes through here, and loses its secrets and escapes."""

import json
import logging
import sys
import time
import traceback
from collections.abc import Iterable
from dataclasses import asdict

from touchstone.core.errors import Problem, TouchstoneError
from touchstone.system.secrets import safe_to_show


def say(text: str = "") -> None:
    print(safe_to_show(text), flush=True)


def say_json(value: object) -> None:
    say(json.dumps(value, indent=2))


def report(problems: Iterable[Problem]) -> None:
    for problem in problems:
        level = "warning: " if problem.severity == "warning" else ""
        print(safe_to_show(f"touchstone: {level}{problem}"), file=sys.stderr, flush=True)


def refuse(error: TouchstoneError, *, as_json: bool) -> None:
    if as_json:
        say_json({"ok": False, "problems": [asdict(problem) for problem in error.problems]})
    else:
        report(error.problems)


def explain_unexpected(error: Exception) -> TouchstoneError:
    if isinstance(error, OSError):
        return TouchstoneError(
            "system-error", error.strerror or str(error), path=error.filename and str(error.filename)
        )
    details = "".join(traceback.format_exception(error))
    return TouchstoneError("runner-exception", f"this is a bug in Touchstone; please report it\n{details}")


class _SafeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        # Indenting keeps a model's or a gate's lines from passing as log records.
        return f"{stamp} " + safe_to_show(super().format(record)).replace("\n", "\n  | ")


def start_logging() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_SafeFormatter())
    logger = logging.getLogger("touchstone")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
