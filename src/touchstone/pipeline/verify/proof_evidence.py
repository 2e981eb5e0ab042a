"""What a pull request shows of a proof."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from touchstone.core import sanitize
from touchstone.pipeline.verify.gates import PlacedGate
from touchstone.pipeline.verify.proof_claim import Claim
from touchstone.system.secrets import safe_to_show

_SHOWN_LINES = 40
_LINE_WIDTH = 200
_REPLAY_CHARACTERS = 8_000
# Node lists tests in order and repeats no failure at the end, so those that passed would fill the excerpt.
_PASSED_IN_TAP = re.compile(
    r"^ *# Subtest: .*\n *ok \d+.*\n(?: +(?:---|\.\.\.|duration_ms:.*|type:.*)\n)*", re.MULTILINE
)


def shown_output(output: str, work: Path) -> str:
    text = _PASSED_IN_TAP.sub("", safe_to_show(output))
    for folder in (re.escape(str(work.resolve())), re.escape(str(work))):
        text = re.sub(rf"(?:file://)?{folder}/[^/\s]+/repo\b(/?)", lambda found: "" if found[1] else ".", text)
        text = re.sub(rf"{folder}(?:/[^/\s]+)?", "<sandbox>", text)
    lines = text.splitlines()[-_SHOWN_LINES:]
    return sanitize.plain("\n".join(sanitize.shorten(line, _LINE_WIDTH) for line in lines))


def replay_commands(base: str, claim: Claim, placed: PlacedGate, tests: Sequence[str]) -> str:
    """For the root of a checkout of the branch. Unlike a restore, `git apply` discards nobody's edits."""
    # Python would take an edit of the same size, within the same second, for no edit.
    uncached = "PYTHONDONTWRITEBYTECODE=1 " if any(test.endswith(".py") for test in tests) else ""
    gate = uncached + shlex.join(placed.gate.argv)
    run = gate if placed.folder == "." else f"(cd {shlex.quote('./' + placed.folder)} && {gate})"
    fix = f"git --literal-pathspecs diff-tree -p --binary {base} HEAD -- {shlex.join(claim.left_out)}"
    steps = [run] if claim.by_defect else [f"{fix} | git apply -R", run, f"{fix} | git apply", run]
    commands = "\n".join(steps)
    # Commands that were cut or altered could do something else.
    return commands if len(commands) <= _REPLAY_CHARACTERS and safe_to_show(commands) == commands else ""
