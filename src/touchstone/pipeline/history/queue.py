"""Whether a loop's open pull requests and paused runs leave room for another."""

from collections.abc import Sequence

from touchstone.config.schema import LoopSettings
from touchstone.core.outcomes import FindingRecord


def why_full(loop: LoopSettings, waiting: Sequence[FindingRecord]) -> str | None:
    """Why there is no room, or None. A paused run counts, or approving several would overfill the queue."""
    opened = (finding for finding in waiting if finding.state != "paused")
    holding = [finding for finding in opened if not finding.draft or loop.drafts_hold_slot]
    if not holding and len(waiting) < loop.max_open_drafts:
        return None
    links = ", ".join(finding.url or f"the paused run {finding.id}" for finding in holding or waiting)
    return f"waiting for a person to merge or close {links}"
