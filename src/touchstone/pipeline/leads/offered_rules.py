"""Decides whether the search rule that an agent offers with its fix is fit to hand to other repositories."""

from collections.abc import Callable

from touchstone.pipeline.leads.edits import edits_of
from touchstone.pipeline.leads.results import Hit
from touchstone.ports.source import ScanFailed
from touchstone.system.changes import Changes

MOST_OTHER_MATCHES = 5
LONGEST_MATCH = 60


def why_unfit(changes: Changes, hits_in: Callable[[str], list[Hit]]) -> str | None:
    """`hits_in` gives the rule's matches in a tree."""
    edits = edits_of(changes)
    by_old, by_new = {edit.old_path: edit for edit in edits}, {edit.new_path: edit for edit in edits}

    def is_at_the_fix(hit: Hit, *, is_new: bool) -> bool:
        edit = (by_new if is_new else by_old).get(hit.result.path)
        return bool(edit and edit.touches(hit.result.line, hit.result.last_line, is_new=is_new))

    try:
        before = hits_in(changes.base)
        if not any(is_at_the_fix(hit, is_new=False) for hit in before):
            return "it does not match the code that the change fixes"
        if any(hit.result.last_line - hit.result.line >= LONGEST_MATCH for hit in before):
            return f"it is too broad, as a match is over {LONGEST_MATCH} lines long"
        after = hits_in(changes.tree)
    except ScanFailed as failure:
        return str(failure)
    if len(after) > MOST_OTHER_MATCHES:
        return f"it is too broad, with {len(after):,} matches that the change leaves; the limit is {MOST_OTHER_MATCHES}"
    if len(after) >= len(before) or any(is_at_the_fix(hit, is_new=True) for hit in after):
        return "it matches the fixed code too"
    return None
