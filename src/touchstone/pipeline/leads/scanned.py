"""Checks a change against a lead that a scan found: a tool's result, or a search rule's match."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from touchstone.core import sanitize
from touchstone.core.leads import Lead, LeadCheck
from touchstone.core.patches.test_paths import is_test_path
from touchstone.pipeline.leads import silencing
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
    directives = [(edit, line) for edit in edits for line in silencing.new_directives(edit)]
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
    if left := [hit for hit in after if hit.key in lead.keys]:
        kept = ", with the base's configuration," if restored else ""
        return LeadCheck(fault=_listed(f"{tool}{kept} still reports", left))
    if new := newly_reported((hit for hit in before if hit.key not in lead.keys), after, edits):
        return LeadCheck(fault=_listed(f"{tool} reports what it did not before", new))
    doubts = [
        *(f"it edits {path}, which may configure the tool" for path in settings),
        *(f"it adds a directive to {edit.new_path} that hides results" for edit, _ in directives),
        *silencing.evasions(edits, lead.locations),
    ]
    if not any(hit.key in lead.keys for hit in before):
        doubts.append(f"{tool} no longer reports the problem on the base either")
    elif not (doubts or lead.rule):
        doubts += _from_other_files(lead, edits, restored, _with_base_files(mirror, changes.base, tree, own), hits_in)
    evidence = "The rule no longer matches here, and matches nothing new."
    if lead.rule is None:
        evidence = "With the base's configuration, the tool no longer reports this, and reports nothing new."
    return LeadCheck(doubts=tuple(dict.fromkeys(doubts))[:_SHOWN], evidence=evidence)


def _from_other_files(
    lead: Lead,
    edits: Sequence[FileEdit],
    restored: Container[str],
    without_fix: str,
    hits_in: Callable[[str], list[Hit]],
) -> Iterator[str]:
    """A plugin or a script can hide a result too. So with the reported file as it was, the result must be back."""
    own = {each.path for each in lead.locations}
    others = [edit.new_path for edit in edits if edit.old_path not in own and edit.new_path not in restored]
    is_unedited = not any(edit.old_path in own for edit in edits)
    if not is_unedited and all(map(is_test_path, others)):
        return
    try:
        is_back = set(lead.keys) <= {hit.key for hit in hits_in(without_fix)}
    except ScanFailed:
        is_back = False
    if not is_back:
        yield f"its edits to {sanitize.first_few(others, 3) or 'other files'} alone make the tool stop reporting this"


def _with_base_files(mirror: Mirror, base: str, tree: str, paths: Iterable[str]) -> str:
    old, absent = mirror.files(base), f"0 {'0' * len(base)}"
    entries = {path: old.get(path, absent).partition(" ")[::2] for path in paths}
    return mirror.tree_with_entries(tree, entries) if entries else tree


def _listed(heading: str, items: Sequence[object]) -> str:
    rows = [sanitize.shorten(str(item), 300) for item in items[:_SHOWN]]
    more = [f"and {len(items) - _SHOWN:,} more"] if len(items) > _SHOWN else []
    return "\n  ".join([f"{heading}:", *rows, *more])
