"""Checks a change against a lead that a scan found: a tool's result, or a search rule's match."""

import posixpath
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass

from touchstone.core import sanitize
from touchstone.core.leads import Lead, LeadCheck
from touchstone.core.patches.risk import ABSENT
from touchstone.core.patches.test_paths import is_test_path
from touchstone.pipeline.leads import silencing
from touchstone.pipeline.leads.directives import PROSE, new_directives
from touchstone.pipeline.leads.edits import FileEdit, edits_of
from touchstone.pipeline.leads.results import Hit, newly_reported
from touchstone.ports.source import ScanFailed
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

_SHOWN = 10


def check(
    lead: Lead, changes: Changes, mirror: Mirror, hits_in: Callable[[str], list[Hit]], named: Container[str]
) -> LeadCheck:
    """`hits_in` scans a tree. `named` are the paths in the tool's command."""
    edits, own = edits_of(changes), {each.path for each in lead.locations}
    tool = "the search rule" if lead.rule else "the tool"
    directives = [(edit, line) for edit in edits for line in new_directives(edit)]
    if hidden := [f"{edit.new_path}: {line}" for edit, line in directives if edit.old_path in own]:
        return LeadCheck(fault=_listed("silencing is not fixing, and the change adds or widens a directive", hidden))
    others = [change.path for change in changes.files if change.path not in own]
    # A rule runs on copies of the source, so no file configures it.
    settings = [] if lead.rule else [path for path in others if silencing.is_tools_file(path, named)]
    restored = settings if lead.rule else [*settings, *filter(silencing.may_hold_rules, others)]
    before, tree = hits_in(changes.base), _with_base_files(mirror, changes.base, changes.tree, restored)
    try:
        after = hits_in(tree)
    except ScanFailed as failure:
        return LeadCheck(fault=f"with the change, {failure}")
    if left := [hit for hit in after if _is_of(lead, hit)]:
        kept = ", with the base's configuration," if restored else ""
        return LeadCheck(fault=_listed(f"{tool}{kept} still reports", left))
    if new := newly_reported((hit for hit in before if not _is_of(lead, hit)), after, edits):
        return LeadCheck(fault=_listed(f"{tool} reports what it did not before", new))
    doubts = [
        *(f"it edits {path}, which may configure the tool" for path in settings),
        *(f"it adds a directive to {edit.new_path} that hides results" for edit, _ in directives),
        *silencing.evasions(edits, lead.locations),
    ]
    if not (reported := [hit for hit in before if _is_of(lead, hit)]):
        doubts.append(f"{tool} no longer reports the problem on the base either")
    elif not doubts:
        others_edited = [edit for edit in edits if edit.old_path not in own and edit.new_path not in restored]
        controls = _Controls(reported, others_edited, mirror, changes.base, tree, hits_in)
        doubts += [*controls.unscanned_files(), *(() if lead.rule else controls.hiding_files())]
    evidence = "The rule no longer matches here, and matches nothing new."
    if lead.rule is None:
        evidence = "With the base's configuration, the tool no longer reports this, and reports nothing new."
    return LeadCheck(doubts=tuple(dict.fromkeys(doubts))[:_SHOWN], evidence=evidence)


def _is_of(lead: Lead, hit: Hit) -> bool:
    """An equal line that was suppressed on the base has the same key, and may stay."""
    return hit.key in lead.keys and not hit.result.is_suppressed


@dataclass(frozen=True)
class _Controls:
    """Further scans of the change, with the reported code put back. `others` are its edits to other files."""

    reported: Sequence[Hit]
    others: Sequence[FileEdit]
    mirror: Mirror
    base: str
    tree: str
    hits_in: Callable[[str], list[Hit]]

    def hiding_files(self) -> Iterator[str]:
        """A plugin or a script can hide a result. So with the reported file as it was, the result must be back."""
        paths = [edit.new_path for edit in self.others if not PROSE.search(edit.new_path)]
        if not paths:
            return
        without_fix = _with_base_files(self.mirror, self.base, self.tree, [self._path])
        if not {hit.key for hit in self.reported} <= {hit.key for hit in self._hits(without_fix)}:
            yield f"its edits to {sanitize.first_few(paths, 3)} alone make the tool stop reporting this"

    def unscanned_files(self) -> Iterator[str]:
        """Code may have moved to a file that the tool skips. With the reported text there, the tool must report it."""
        ending = posixpath.splitext(self._path)[1]
        grown = [edit.new_path for edit in self.others if edit.added and not edit.is_deleted]
        if paths := [path for path in grown if posixpath.splitext(path)[1] == ending and not is_test_path(path)]:
            entry = self.mirror.files(self.base)[self._path].partition(" ")[::2]
            hits = self._hits(self.mirror.tree_with_entries(self.tree, dict.fromkeys(paths, entry)))
            seen = {hit.result.path for hit in hits if hit.result.rule == self.reported[0].result.rule}
            if skipped := [path for path in paths if path not in seen]:
                yield f"it adds code to {sanitize.first_few(skipped, 3)}, where the tool would not report this problem"

    @property
    def _path(self) -> str:
        return self.reported[0].result.path

    def _hits(self, tree: str) -> list[Hit]:
        try:
            return [hit for hit in self.hits_in(tree) if not hit.result.is_suppressed]
        except ScanFailed:
            return []


def _with_base_files(mirror: Mirror, base: str, tree: str, paths: Iterable[str]) -> str:
    old, absent = mirror.files(base), f"{ABSENT} {'0' * len(base)}"
    entries = {path: old.get(path, absent).partition(" ")[::2] for path in paths}
    return mirror.tree_with_entries(tree, entries) if entries else tree


def _listed(heading: str, items: Sequence[object]) -> str:
    rows = [sanitize.shorten(str(item), 300) for item in items[:_SHOWN]]
    more = [f"and {len(items) - _SHOWN:,} more"] if len(items) > _SHOWN else []
    return "\n  ".join([f"{heading}:", *rows, *more])
