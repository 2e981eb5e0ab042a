"""Renders the page of one change."""

import re
import shlex
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from touchstone.core.reporting.change import DIFF_IS_CUT, ChangeDetail
from touchstone.core.reporting.overview import Overview
from touchstone.dashboard.rendering import render_html
from touchstone.system.secrets import safe_to_show

_STATES = {
    "awaiting_checks": ("Ready", "merge"),
    "awaiting_human": ("Draft", "decide"),
    "paused": ("Paused", "decide"),
    "proposed": ("Not yet published", "unpublished"),
    "failed": ("Not published", "unpublished"),
    "stopped": ("Not published", "unpublished"),
    "shadowed": ("Shadow run", "unpublished"),
    "rehearsed": ("Dry run", "unpublished"),
    "merged": ("Merged", "merge"),
    "closed": ("Declined", "unpublished"),
    "reaped": ("Closed", "unpublished"),
}
"""Each state's name, and the kind of inbox item whose colour it has."""
_LINE_KINDS = {"+": "added", "-": "removed", "@": "hunk", "\\": "hunk"}
_MOST_FILES = 200


@dataclass(frozen=True)
class FileDiff:
    """`blocks` are runs of lines, each with its kind."""

    name: str
    added: int
    removed: int
    blocks: list[tuple[str, str]]


def render_change(member: str, change: ChangeDetail, now: datetime) -> str:
    state, tone = _STATES.get(change.state, (change.state, "unpublished"))
    if change.state == "awaiting_checks" and change.trouble:
        state, tone = "Needs a fix", "fix"
    parts = re.split(r"^diff --git ", safe_to_show(change.diff.removesuffix(DIFF_IS_CUT)), flags=re.MULTILINE)[1:]
    return render_html(
        "dashboard-change",
        now,
        chosen=member,
        change=change,
        state=state,
        tone=tone,
        step=_next_step(change),
        files=list(map(_file_diff, parts[:_MOST_FILES])),
        is_cut=change.diff.endswith(DIFF_IS_CUT) or len(parts) > _MOST_FILES,
    )


def from_report(overview: Overview, finding: str) -> ChangeDetail | None:
    """What the member's report says of a change, when the source has no more: the member is older, or is stopped."""
    for report in (member.report for member in overview.members if member.report):
        run = next((each for each in report.runs if each.finding == finding), None)
        stopped = run and run.outcome in ("failed", "blocked")
        facts = {"id": finding, "stopped_by": f"{run.reason}: {run.detail}" if run and stopped else ""}
        if found := next((each for each in report.findings if each.id == finding), None):
            proof = {"status": found.proof} if found.proof and found.state != "failed" else None
            return ChangeDetail.model_validate(dict(found) | facts | {"proof": proof, "trouble": found.trouble or ""})
        if run:
            title = f"A change from the {run.loop} loop"
            return ChangeDetail.model_validate(facts | {"loop": run.loop, "title": title, "found_at": run.finished_at})
    return None


def _next_step(change: ChangeDetail) -> str | None:
    name = shlex.quote(change.id)
    otherwise = f"Or comment `/touchstone revise` with what to change, or decline with `touchstone resume {name} close`"
    publish = change.saved_run and f"`touchstone publish {shlex.quote(change.saved_run)}` checks it again and opens it"
    return {
        "awaiting_checks": f"{'correct that' if change.trouble else 'merge it on the forge'}. {otherwise}",
        "awaiting_human": f"if it is right, `touchstone resume {name} approve` makes it ready. {otherwise}",
        "paused": f"`touchstone resume {name} approve` lets it go on, and `touchstone resume {name} close` ends it",
        "failed": f"nothing is needed. `touchstone memory forget {name}` allows the same change to be tried again",
        "shadowed": publish,
        "rehearsed": publish,
    }.get(change.state)


def _file_diff(part: str) -> FileDiff:
    names, *lines = part.removesuffix("\n").split("\n")
    start = next((number for number, line in enumerate(lines) if line.startswith("@@")), len(lines))
    notes = [("hunk", line) for line in lines[:start] if not line.startswith(("index ", "--- ", "+++ "))]
    kinds = [*notes, *((_LINE_KINDS.get(line[:1], "same"), line) for line in lines[start:])]
    blocks = [(kind, "\n".join(line for _, line in run)) for kind, run in groupby(kinds, key=lambda pair: pair[0])]
    added, removed = (sum(kind == wanted for kind, _ in kinds) for wanted in ("added", "removed"))
    # A name may hold " b/", so only two equal halves are taken apart.
    same = re.fullmatch(r"a/(.+) b/\1", names[:1000])
    return FileDiff(same[1] if same else names, added, removed, blocks)
