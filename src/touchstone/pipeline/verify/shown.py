"""Makes what tests printed fit to publish."""

import re
from collections.abc import Iterable
from pathlib import Path

from touchstone.core import sanitize
from touchstone.pipeline.runners.report import Case
from touchstone.system.secrets import safe_to_show

_SHOWN_LINES = 40
_LINE_WIDTH = 200
_SHOWN_NAMES = 20
# Node lists tests in order and repeats no failure at the end, so those that passed would fill the excerpt.
_PASSED_IN_TAP = re.compile(
    r"^ *# Subtest: .*\n *ok \d+.*\n(?: +(?:---|\.\.\.|duration_ms:.*|type:.*)\n)*", re.MULTILINE
)


def shown_output(output: str, work: Path) -> str:
    """The output's last lines."""
    return "\n".join(_lines(_PASSED_IN_TAP.sub("", output), work)[-_SHOWN_LINES:])


def shown_failure(case: Case, work: Path) -> str:
    """The failure's output. A long one keeps both ends, as some runners give the error first and some last."""
    said = case.error.partition(": ")[2].partition("\n")[0] or case.error
    lines = _lines(case.output if said in case.output else f"{case.error}\n{case.output}", work)
    half = _SHOWN_LINES // 2
    return "\n".join(lines if len(lines) <= _SHOWN_LINES else [*lines[:half], "…", *lines[-half:]]).strip("\n")


def shown_name(test: object) -> str:
    return sanitize.line(safe_to_show(str(test)), _LINE_WIDTH)


def shown_names(tests: Iterable[object]) -> tuple[str, ...]:
    return tuple(map(shown_name, sorted(map(str, tests))[:_SHOWN_NAMES]))


def _lines(output: str, work: Path) -> list[str]:
    text = safe_to_show(sanitize.printable(output))
    for folder in (re.escape(str(work.resolve())), re.escape(str(work))):
        text = re.sub(rf"(?:file://)?{folder}/[^/\s]+/repo\b(/?)", lambda found: "" if found[1] else ".", text)
        text = re.sub(rf"{folder}(?:/[^/\s]+)?", "<sandbox>", text)
    return [sanitize.plain(sanitize.shorten(line, _LINE_WIDTH)) for line in text.splitlines()]
