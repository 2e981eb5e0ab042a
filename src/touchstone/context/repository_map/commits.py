"""Maps a commit of the runner's mirror. The parser is native code that reads untrusted text, so it runs confined."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from touchstone.context.repository_map import exclusions, index, outline
from touchstone.context.repository_map.cache import Cache
from touchstone.context.repository_map.index import Blob
from touchstone.context.repository_map.languages import language_of, role_of
from touchstone.context.repository_map.matches import matches_in
from touchstone.core import limits
from touchstone.core.answers import SearchRule
from touchstone.core.errors import TouchstoneError
from touchstone.core.leads import search_rules
from touchstone.ports.repository_map import RepositoryMap
from touchstone.ports.sandbox import Command, Role, Sandbox
from touchstone.ports.source import Result, Scan
from touchstone.system import folders
from touchstone.system.mirror import Mirror
from touchstone.system.process import Completed

log = logging.getLogger(__name__)
_FILES_AT_ONCE = 2_000
_LAST_MAP = "map-mirror"
_MODES = {"120000": exclusions.LINK, "160000": exclusions.OTHER_REPOSITORY}


@dataclass(frozen=True)
class CommitMapper:
    mirror: Mirror
    cache: Path

    def map_of(self, commit: str, sandbox: Sandbox | None = None) -> RepositoryMap:
        """The last map is kept whole, as a run asks for it twice, and other loops ask about the same commit."""
        cache, tree = Cache(self.cache), self.mirror.tree_of(commit)
        kept = cache.get(_LAST_MAP)
        is_same = kept.get("tree") == tree
        if not (is_same and (kept["is_parsed"] or not sandbox)):
            found = self._index(tree, sandbox)
            # The parser adds symbols, which do not decide what a file depends on.
            known = {row[0]: row[-1] for row in kept["files"]} if is_same else None
            is_parsed = all(facts.symbols is not None for facts in found.facts.values())
            kept = {"tree": tree, "is_parsed": is_parsed, "files": found.rows(known), "left_out": found.left_out}
            cache.put(_LAST_MAP, kept)
        return index.map_from(kept["files"], kept["left_out"])

    def _index(self, tree: str, sandbox: Sandbox | None) -> index.Index:
        blobs, left_out = self._listed(tree)

        def read(paths: Sequence[str]) -> dict[str, bytes]:
            contents = self.mirror.read_objects({blobs[path].id for path in paths})
            return {path: contents[blobs[path].id] for path in paths}

        build = partial(index.build, blobs, left_out, read, cache=Cache(self.cache), owner="mirror")
        if sandbox:
            try:
                return build(partial(_parse_confined, sandbox))
            # The last three are raised by a report that is not in ast-grep's form.
            except (TouchstoneError, OSError, LookupError, TypeError, AttributeError) as error:
                log.info("the repository map has no symbols this time: %s", error)
        return build(None)

    def search(self, tree: str, rule: SearchRule, sandbox: Sandbox) -> Scan:
        language, (blobs, _) = search_rules.language_of(rule), self._listed(tree)
        paths = [path for path in blobs if language and language_of(path) == language]
        paths = [path for path in paths if role_of(path, str(language)) != "test"]
        results: list[Result] = []
        # One batch runs even with no file, so that a rule which does not compile is found out.
        for start in range(0, max(len(paths), 1), _FILES_AT_ONCE):
            batch = {path: blobs[path].id for path in paths[start : start + _FILES_AT_ONCE]}
            contents = self.mirror.read_objects(set(batch.values()))
            files = {path: contents[name] for path, name in batch.items()}
            written = {path: text for path, text in files.items() if not exclusions.reason_by_content(text, language)}
            results += matches_in(written, rule, sandbox)
        return Scan("ast-grep", results, {search_rules.digest_of(rule): rule.message})

    def _listed(self, commit: str) -> tuple[dict[str, Blob], dict[str, str]]:
        blobs: dict[str, Blob] = {}
        left_out = {}
        for row in self.mirror.git.paths("ls-tree", "-r", "-z", "--long", commit):
            details, _, path = row.partition("\t")
            mode, _, name, size = details.split()
            if reason := _MODES.get(mode) or exclusions.reason_by_path(path):
                left_out[path] = reason
            elif not size.isdecimal() or int(size) > exclusions.MAX_FILE_BYTES:
                left_out[path] = exclusions.TOO_LARGE
            elif len(blobs) >= index.MAX_FILES:
                left_out[path] = "too many files"
            else:
                blobs[path] = Blob(name, int(size))
        return blobs, left_out


def _parse_confined(sandbox: Sandbox, sources: Sequence[outline.Source]) -> tuple[Completed, bytes]:
    with (
        folders.scratch(sandbox.work, "copy") as empty,
        sandbox.session(empty, Role.GATE, writable=False) as session,
    ):
        argv, report = outline.stage(session.home, sources), session.out / "outline.json"
        # The report goes to a file, as a large repository's is over the limit on a command's output.
        to_file = ["/bin/sh", "-c", 'cd && exec "$@" > "$0"', str(report), *argv]
        done = session.run(Command(to_file, outline.SECONDS, readable=[outline.program()]))
        return done, session.read(report, limits.REPORT_BYTES) or b""
