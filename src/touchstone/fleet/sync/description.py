"""The text of a fleet proposal. Its last line records what it proposes, so the forge holds all the state."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from itertools import accumulate

from touchstone.config.locate import CONFIG_NAME, GENERATED_PATH
from touchstone.core import sanitize
from touchstone.fleet.project.delivery import FOLDER
from touchstone.fleet.project.fragment import FRAGMENT_PATH
from touchstone.fleet.project.member import Member, own_document
from touchstone.fleet.sync.difference import Difference, diff_lines
from touchstone.fleet.sync.onboard import Onboarding
from touchstone.fleet.sync.upstream import Upstream
from touchstone.system.templates import render

WITHDRAWN, DUPLICATE = "withdrawn", "duplicate"
_MARK = re.compile(r"<!-- touchstone-sync: (\w+) -->\s*\Z")
_LIST_CHARACTERS, _LINE_CHARACTERS = 15_000, 500


def content_id(member: Member) -> str:
    return hashlib.sha256(member.fragment).hexdigest()[:12]


def mark_of(body: str) -> str | None:
    """A content id, WITHDRAWN or DUPLICATE."""
    match = _MARK.search(body)
    return match[1] if match else None


def marked(body: str, mark: str) -> str:
    return f"{_MARK.sub('', body).rstrip()}\n\n<!-- touchstone-sync: {mark} -->"


def describe(
    fleet: str,
    upstream: Upstream,
    wanted: Mapping[str, bytes | None],
    onboarding: Onboarding | None,
    found: Sequence[Difference],
) -> str:
    own = own_document(upstream.files)
    lines = [sanitize.shorten(line, _LINE_CHARACTERS) for line in diff_lines(found)]
    shown = _fitting(lines)
    return render(
        "fleet-pull-request.md.j2",
        fleet=sanitize.line(fleet, 100),
        settings=upstream.settings,
        fragment=FRAGMENT_PATH,
        config=CONFIG_NAME,
        wanted=wanted,
        folder=FOLDER,
        shares_files=any(path.startswith(FOLDER) for path in wanted),
        has_config=own is not None,
        gains_extends=own is not None and "extends" not in own.data,
        diff=sanitize.code_block("\n".join(shown)).replace("text", "diff", 1) if shown else None,
        lines_left_out=len(lines) - len(shown),
        generated=GENERATED_PATH,
        onboarding=onboarding,
        gate_lines=_fitting(onboarding.gate_lines if onboarding else []),
    )


def _fitting(texts: list[str]) -> list[str]:
    totals = accumulate(map(len, texts))
    return [text for text, total in zip(texts, totals, strict=True) if total <= _LIST_CHARACTERS]
