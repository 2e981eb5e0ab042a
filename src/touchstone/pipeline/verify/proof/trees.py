"""Builds the trees of a proof: one part of a patch without the other, and the whole with its text or names changed."""

from collections.abc import Callable, Iterable

from touchstone.core.patches import definitions, false_proofs
from touchstone.core.patches.code_text import Edit, language_of
from touchstone.core.patches.decoys import with_decoy
from touchstone.core.patches.doctests import with_docstrings_of
from touchstone.core.patches.risk import ABSENT, EXECUTABLE, FILE
from touchstone.pipeline.verify.proof.parts import PatchParts


def additions_of(parts: PatchParts) -> dict[str, str]:
    """The text of each changed file's new top-level definitions."""
    code = (edit for edit in parts.behaviour if language_of(edit.path))
    found = {e.path: "\n".join(each.text for each in definitions.added_by(e)) if e.old else e.new for e in code}
    return {path: text for path, text in found.items() if text.strip()}


def with_old_tests(parts: PatchParts) -> str:
    return _base_with(parts, parts.source)


def with_old_source(parts: PatchParts, *, decoys: bool, additions: bool) -> str:
    """With `decoys`, a search of the text finds the new code too. `additions` let tests load that import them."""
    added = additions_of(parts) if additions else {}

    def rewrite(edit: Edit, content: bytes) -> bytes:
        content += f"\n{added[edit.path]}\n".encode() if edit.old and edit.path in added else b""
        return with_decoy(edit.path, content, edit.new, comes_first=False) if decoys else content

    tree = _base_with(parts, [*parts.tests, *(edit for edit in parts.source if not edit.old and edit.path in added)])
    return _rewritten(parts, tree, rewrite) if decoys or added else tree


def with_decoys(parts: PatchParts) -> str:
    """The whole change, behaving as it does. A search finds the old code too, and its docstrings are the old."""
    reads_docstrings = not {"__doc__", "getdoc"}.isdisjoint(parts.words_in_tests)

    def rewrite(edit: Edit, content: bytes) -> bytes:
        if reads_docstrings and language_of(edit.path) == "python" and edit.path not in parts.mixed:
            content = with_docstrings_of(edit.new, edit.old).encode()
        return with_decoy(edit.path, content, edit.old, comes_first=True)

    return _rewritten(parts, parts.changes.tree, rewrite)


def with_other_names(parts: PatchParts, names: set[str]) -> str:
    return _rewritten(parts, parts.changes.tree, lambda _, content: false_proofs.with_other_names(content, names))


def _base_with(parts: PatchParts, edits: Iterable[Edit]) -> str:
    mirror, changes = parts.mirror, parts.changes
    files, texts = mirror.files(changes.tree), {edit.path: edit.new for edit in edits}
    objects = mirror.write_objects({path: text.encode() for path, text in texts.items() if path in parts.mixed})
    absent = f"{ABSENT} {'0' * len(changes.tree)}"
    entries = {path: files.get(path, absent).partition(" ") for path in texts}
    chosen = {path: (mode, objects.get(path, name)) for path, (mode, _, name) in entries.items()}
    return mirror.tree_with_entries(changes.base, chosen)


def _rewritten(parts: PatchParts, tree: str, rewrite: Callable[[Edit, bytes], bytes]) -> str:
    mirror, files = parts.mirror, parts.mirror.files(tree)
    code = [e for e in parts.behaviour if language_of(e.path) and files.get(e.path, "").startswith((FILE, EXECUTABLE))]
    entries = {edit.path: files[edit.path].split() for edit in code}
    contents = mirror.read_objects({name for _, name in entries.values()})
    objects = mirror.write_objects({e.path: rewrite(e, contents[entries[e.path][1]]) for e in code})
    return mirror.tree_with_entries(tree, {path: (entries[path][0], name) for path, name in objects.items()})
