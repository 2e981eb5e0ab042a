"""Turns the edits to a working copy into a tree in the mirror."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from touchstone.core.patches.line_endings import restore_endings
from touchstone.core.patches.risk import ABSENT, SYMLINK
from touchstone.system.copies.comparison import Edits, refusal
from touchstone.system.copies.file_states import Snapshot
from touchstone.system.copies.tree_rules import TreeRules
from touchstone.system.mirror import Mirror
from touchstone.system.mirror_repair import scratch_in

_ENCODING = "working-tree-encoding"
_ID = re.compile(rb"\$Id(?::[^$\n]*)?\$")


def edited_tree(mirror: Mirror, tree: str, rules: TreeRules, snapshot: Snapshot, edits: Edits, *, first: bool) -> str:
    """Stores the edits in the mirror, in the form that the repository keeps its files in, and gives the new tree.

    Old line endings are restored, unless these are the `first` edits to a base and change nothing else.
    """
    tracked = {path: entry.split() for path, entry in mirror.files(tree).items()}
    sources = {path: path for path in edits.written if path in snapshot.files} | dict(edits.renamed)
    # A file that only moved or changed its mode keeps its object, whatever an attribute would make of it.
    objects = {
        path: tracked[source][1]
        for path, source in sources.items()
        if hashlib.sha256(edits.written[path]).digest() == snapshot.digests[source]
    }
    written = {path: content for path, content in edits.written.items() if path not in objects}
    files = [path for path in written if edits.states[path].mode != SYMLINK]
    earlier = {path: tracked[sources[path]][1] for path in files if path in sources}
    blobs = mirror.read_objects(set(earlier.values()))
    old = {path: blobs[name] for path, name in earlier.items()}
    as_stored = {path for path in old if hashlib.sha256(old[path]).digest() == snapshot.digests[sources[path]]}
    converted = _converted(mirror, rules, {path: written[path] for path in files}, {p: old[p] for p in as_stored})
    converted |= {path: _with_old_ids(old[path], converted[path]) for path in converted.keys() & old.keys()}
    restored = {path: restore_endings(old[path], converted.get(path, written[path])) for path in old}
    only_endings = first and not edits.removed and restored == old and len(old) == len(edits.written)
    objects |= mirror.write_objects(written | converted | ({} if only_endings else restored))

    def mode(path: str) -> str:
        """The mode to store. A file system may lack links or modes, so only a change since checkout counts."""
        then, now = snapshot.files.get(path), edits.states[path]
        return tracked[path][0] if then and then.mode == now.mode else now.mode

    entries = {path: (ABSENT, "0" * len(tree)) for path in edits.removed}
    result = mirror.tree_with_entries(tree, entries | {path: (mode(path), name) for path, name in objects.items()})
    # Git passes over a name such as `.GIT/config` without failing.
    if (new := objects.keys() - tracked.keys()) and (lost := sorted(new - mirror.files(result).keys())):
        raise refusal(lost[0], "has a name that git does not allow")
    return result


def _converted(
    mirror: Mirror, rules: TreeRules, files: Mapping[str, bytes], checked_out_as_stored: Mapping[str, bytes]
) -> dict[str, bytes]:
    """Undoes what a checkout does to line endings, `$Id$` and encodings, for the files to which that applies."""
    objects = {}
    for path, attributes in rules.attributes(files).items():
        rewrites = "ident" in attributes or _ENCODING in attributes
        if rewrites and (old := checked_out_as_stored.get(path)) is not None:
            # A file that was stored before its attribute was set would be converted as a whole.
            again = rules.store(path, old)
            if again is None or mirror.read_objects([again])[again] != old:
                continue
        if rewrites or (attributes.keys() - {"filter"} and b"\r\n" in files[path]):
            if (name := rules.store(path, files[path])) is None:
                encoding = attributes.get(_ENCODING, "the form")
                raise refusal(path, f"is not written in {encoding}, which .gitattributes asks for")
            objects[path] = name
    contents = mirror.read_objects(set(objects.values()))
    return {path: contents[name] for path, name in objects.items()}


def _with_old_ids(old: bytes, converted: bytes) -> bytes:
    """Puts back the text of each `$Id: ... $`, which git empties even where it was stored with its text."""
    ids, parts = _ID.findall(old), converted.split(b"$Id$")
    if len(parts) != len(ids) + 1:
        return converted
    return b"".join(part + id for part, id in zip(parts, [*ids, b""], strict=True))


def without_rewrite(rules: TreeRules, name: str, rewritten: Path, edited: bytes) -> bytes:
    """An edited file without what an install or a build had done to the object `name`, unless the two overlap."""
    with scratch_in(rules.git.folder.parent) as scratch:
        tracked, theirs = Path(scratch, "tracked"), Path(scratch, "edited")
        tracked.write_bytes(rules.git.raw("cat-file", "--filters", name))
        theirs.write_bytes(edited)
        done = rules.git.attempt("merge-file", "--stdout", "--", str(tracked), str(rewritten), str(theirs))
    return done.stdout if done.ok else edited
