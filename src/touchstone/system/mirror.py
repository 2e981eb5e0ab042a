"""The runner's own bare copy of a repository. Every commit is made here and pushed from here."""

import io
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from touchstone.core import limits
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.core.identity import Identity
from touchstone.core.patches.conflict_markers import count_markers
from touchstone.system import folders, mirror_repair
from touchstone.system.git import MAX_OUTPUT, TIMEOUT_SECONDS, Git, Remote, complaint, remote_error
from touchstone.system.process import Completed

_SIGN_OF_DAMAGE = re.compile(
    rb"corrupt|is empty|inflate|packfile|packed|index file|(?:unable|failed) to (?:read|unpack)|not a git repository"
    rb"|bad (?:object|tree|config|shallow|ref)|broken|invalid (?:object|shallow)|missing (?:blob|tree)|unresolved delta"
    rb"|did not send all|[Cc]ould not read [0-9a-f]{40}|not a tree"
)
_REF_IN_THE_WAY = re.compile(rb"'(refs/[^']+)' exists; cannot create")
_MARKER_REPORT = re.compile(rb"^(.*):\d+: leftover conflict marker\n", re.MULTILINE)
_DECLINED = re.compile(r"^ ! \[remote rejected\].*\((.*declined.*|non-fast-forward)\)", re.MULTILINE)
_TRIAL_REF = "refs/touchstone/trial"
CI_FILE_NOTE = "touchstone-ci-file"


BOT = Identity("Touchstone", "touchstone@noreply.invalid")


class RefUpdate(NamedTuple):
    """Move `ref` to `new` only if it is still at `expected`; None means that it does not exist."""

    ref: str
    new: str
    expected: str | None = None


class Uncommitted(NamedTuple):
    """A temporary commit of a checkout's files. `untracked` are those that have not been added to git."""

    commit: str
    tree: str
    parent: str
    untracked: Sequence[str]


class MirrorDamaged(Transient):
    """Damage that happened, or was found, after the mirror was opened."""


@dataclass(frozen=True)
class _MirrorGit(Git):
    """Checks the mirror for damage whenever a git error hints at it, so that the error names the true cause."""

    mirror: Path = Path()

    def attempt(self, *args: str, stdin: bytes = b"", max_output: int = MAX_OUTPUT) -> Completed:
        done = super().attempt(*args, stdin=stdin, max_output=max_output)
        if not done.ok and _SIGN_OF_DAMAGE.search(done.stderr):
            _raise_if_damaged(self.mirror)
        return done


class Mirror:
    """A bare repository, with every git command that the runner needs. Only methods with a `remote` use the network."""

    def __init__(self, folder: Path, timeout: float = TIMEOUT_SECONDS) -> None:
        self.folder = folder
        self.git = _MirrorGit(folder, timeout=timeout, mirror=folder).with_variables(GIT_DIR=folder)
        # A run goes back and forth between the base and one other tree.
        self._files_in = lru_cache(maxsize=2)(partial(_list_files, self.git))
        self._has_fetched = False
        self.uncommitted: Uncommitted | None = None

    @classmethod
    def create(cls, folder: Path, timeout: float = TIMEOUT_SECONDS) -> "Mirror":
        """Open the mirror, making or repairing it if need be. No other process may be writing to it."""
        (mirror_repair.repair if folder.exists() else mirror_repair.make)(folder)
        return cls(folder, timeout)

    def default_branch(self, remote: Remote) -> str:
        listing = self._run_remote(remote, "ls-remote", "--symref", "--", remote.url, "HEAD")
        match = re.search(r"^ref: refs/heads/(\S+)\tHEAD$", os.fsdecode(listing.stdout), re.MULTILINE)
        return match[1] if match else "main"

    def remote_commit(self, remote: Remote, ref: str) -> str | None:
        listing = os.fsdecode(self._run_remote(remote, "ls-remote", "--", remote.url, ref).stdout)
        return next((row.split("\t")[0] for row in listing.splitlines() if row.endswith(f"\t{ref}")), None)

    def remote_branches(self, remote: Remote) -> dict[str, str]:
        """Each branch's commit, by the branch's name."""
        listing = os.fsdecode(self._run_remote(remote, "ls-remote", "--heads", "--", remote.url).stdout)
        return {name: commit for commit, _, name in (row.partition("\trefs/heads/") for row in listing.splitlines())}

    def fetch(
        self, remote: Remote, ref: str, into: str | None = None, *, depth: int | None = None, tags: bool = False
    ) -> str | None:
        """Fetch one ref, such as `refs/heads/main`, and give its commit; None if the remote lacks it.

        With `tags`, the mirror's tags become those of the remote.
        """
        options = ("--quiet", "--no-tags", f"--depth={depth}" if depth else "--update-shallow")
        refspecs = [f"+{ref}:{into or ref}", *(["+refs/tags/*:refs/tags/*"] if tags else [])]
        done = self._fetch(remote, *options, *(["--prune"] if tags else []), "--", remote.url, *refspecs)
        if b"couldn't find remote ref" in done.stderr:
            # Git stopped before it compared the hash formats, which must match if we go on to create that ref.
            if not self._has_fetched:
                self._match_object_format(remote)
            return None
        _check_remote(done, remote)
        if tags and any(self.folder.glob("refs/tags/*")):
            # Opening the mirror reads every ref that has a file of its own.
            self.git.raw("pack-refs")
        return self.resolve(into or ref)

    def tags(self, reached_from: str | None = None) -> bytes:
        """A line of `OBJECT REF` for each tag, or for each in the history of a commit."""
        merged = [f"--merged={reached_from}"] if reached_from else []
        return self.git.raw("for-each-ref", "--format=%(objectname) %(refname)", *merged, "refs/tags")

    def fetch_objects(self, remote: Remote, refs: Sequence[str]) -> None:
        """Fetch the refs' objects without keeping a ref to them. A ref that has just been deleted is skipped."""
        done = self._fetch(remote, "--quiet", "--no-tags", "--", remote.url, *refs)
        if gone := re.search(r"couldn't find remote ref (\S+)", complaint(done)):
            if 0 < len(rest := [ref for ref in refs if ref != gone[1]]) < len(refs):
                self.fetch_objects(remote, rest)
        else:
            _check_remote(done, remote)

    def pack(self, wanted: Sequence[str], beyond: str) -> bytes:
        """A pack of the `wanted` commits and trees, without the objects that the commit `beyond` already has."""
        return self.git.raw(
            "pack-objects", "--quiet", "--revs", "--stdout", stdin="\n".join([*wanted, f"^{beyond}", ""]).encode()
        )

    def unpack(self, pack: bytes) -> None:
        self.git.raw("index-pack", "--stdin", stdin=pack)

    def lacks(self, commits: Sequence[str]) -> set[str]:
        rows = self.git.text("cat-file", "--batch-check", stdin="\n".join(commits).encode()) if commits else ""
        return {row.split()[0] for row in rows.splitlines() if row.endswith(" missing")}

    def resolve(self, name: str) -> str | None:
        """The commit that a ref or an id names, if the mirror has it."""
        try:
            return self.git.optional("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
        except MirrorDamaged:
            return None

    def point(self, ref: str, commit: str) -> None:
        self.git.raw("update-ref", ref, commit)

    def fetch_branch(self, remote: Remote, branch: str, *, depth: int | None = None) -> str:
        """Fetch a branch. Without a `depth` it fetches the tags too, as projects take their versions from them."""
        commit = self.fetch(remote, f"refs/heads/{branch}", depth=depth, tags=depth is None)
        if commit is None:
            message = f'{remote.url} has no branch "{branch}"; push it, or set forge.default_branch'
            raise TouchstoneError("branch-missing", message)
        if remote.ci_file:
            folders.replace(self.folder / CI_FILE_NOTE, remote.ci_file().encode())
        return commit

    def push(self, remote: Remote, updates: Sequence[RefUpdate]) -> bool:
        """Make all the updates or none. False when a ref was not where it was expected."""
        guards = [f"--force-with-lease={update.ref}:{update.expected or ''}" for update in updates]
        refspecs = [f"{update.new}:{update.ref}" for update in updates]
        done = self._push(remote, "--atomic", *guards, "--", remote.url, *refspecs)
        if done.ok:
            return True
        # A push can take effect and still report failure, so the remote's refs decide.
        found = [self.remote_commit(remote, update.ref) for update in updates]
        if found == [update.new for update in updates]:
            return True
        if found != [update.expected for update in updates]:
            return False
        raise remote_error(done, remote)

    def refusal_of(self, remote: Remote, update: RefUpdate, held: str) -> str | None:
        """What the remote would refuse the update with. No ref changes. `held` is any commit that the remote has.

        The atomic push also has two refs that cannot both exist, so it fails after the remote has applied its rules.
        """
        clash = (f"{held}:{_TRIAL_REF}", f"{held}:{_TRIAL_REF}/clash")

        def refusal(*refspecs: str) -> str | None:
            said = self._push(remote, "--atomic", "--", remote.url, *refspecs, *clash).stderr.decode(errors="replace")
            found = _DECLINED.search(said)
            return found and " ".join(" ".join([*re.findall("(?m)^remote:(.*)", said), found[1]]).split())[-600:]

        said = refusal(f"{'+' if update.expected else ''}{update.new}:{update.ref}")
        # A remote that takes nothing but branches refuses the two refs themselves, which tells us nothing.
        return said if said and refusal() != said else None

    def _push(self, remote: Remote, *arguments: str) -> Completed:
        if not remote.may_push:
            raise AssertionError("a stage that only reads tried to push")
        return self.git.signed_in(remote).attempt("push", *arguments)

    def delete_branch(self, remote: Remote, branch: str, expected: str) -> bool:
        """True once the branch is gone. False when it has moved from `expected`, and is kept."""
        ref = f"refs/heads/{branch}"
        guard = f"--force-with-lease={ref}:{expected}"
        done = self._push(remote, guard, "--", remote.url, f":{ref}")
        found = None if done.ok else self.remote_commit(remote, ref)
        if found == expected:
            raise remote_error(done, remote)
        return found is None

    def read_file(self, commit: str, path: str) -> bytes | None:
        done = self.git.attempt("cat-file", "blob", f"{commit}:{path}")
        return done.stdout if done.ok else None

    def read_objects(self, names: Collection[str]) -> dict[str, bytes]:
        if not names:
            return {}
        listed = "".join(f"{name}\n" for name in names).encode()
        output, contents = io.BytesIO(self.git.raw("cat-file", "--batch=%(objectsize)", stdin=listed)), {}
        for name in names:
            if not (size := output.readline().strip()).isdigit():
                _raise_if_damaged(self.folder)
                raise TouchstoneError("git-failed", f"{self.folder} has no object {name}")
            contents[name] = output.read(int(size))
            output.readline()
        return contents

    def write_objects(self, contents: Mapping[str, bytes]) -> dict[str, str]:
        """Stores each content as it is, and gives its object under the same key."""
        if not contents:
            return {}
        with mirror_repair.scratch_in(self.folder) as scratch:
            for number, content in enumerate(contents.values()):
                Path(scratch, str(number)).write_bytes(content)
            listed = "".join(f"{Path(scratch).name}/{number}\n" for number in range(len(contents))).encode()
            names = self.git.text("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listed)
        return dict(zip(contents, names.split(), strict=True))

    def files(self, tree: str) -> Mapping[str, str]:
        """Each file's `MODE OBJECT`, by path. `tree` must be an id, since the last two answers are cached."""
        return self._files_in(tree)

    def changed_paths(self, old: str, new: str) -> list[str]:
        return self.git.paths("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)

    def folders(self, tree: str) -> set[str]:
        return set(self.git.paths("ls-tree", "-r", "-d", "-z", "--name-only", tree))

    def message(self, commit: str) -> str:
        return self.git.text("log", "-1", "--format=%B", commit)

    def tree_of(self, commit: str) -> str:
        return self.git.text("rev-parse", f"{commit}^{{tree}}")

    def tree_with_files(self, base: str | None, files: Mapping[str, bytes | None]) -> str:
        """The tree of `base` with these contents at these paths. None removes a file."""
        objects = self.write_objects({path: content for path, content in files.items() if content is not None})
        removed = {path: ("0", "0" * len(base)) for path in files if path not in objects} if base else {}
        return self.tree_with_entries(base, removed | {path: ("100644", name) for path, name in objects.items()})

    def tree_with_entries(self, base: str | None, entries: Mapping[str, tuple[str, str]]) -> str:
        """The tree of `base` with this mode and object at each path. A mode of zero removes the file."""
        with self._index_at(base) as git:
            if rows := "".join(f"{mode} {name}\t{path}\0" for path, (mode, name) in entries.items()):
                git.raw("update-index", "-z", "--index-info", stdin=os.fsencode(rows))
            return git.text("write-tree")

    def tree_of_checkout(self, checkout: Path, given: Mapping[str, tuple[str, str]]) -> str:
        """Stores a checkout's files, committed or not, except those that git ignores. The checkout is only read.

        The `given` paths get that mode and object instead.
        """
        listed = Git(checkout).paths("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        listed = [path for path in listed if path not in given]
        present = [path for path in listed if (checkout / path).is_symlink() or (checkout / path).is_file()]
        with self._index_at(None) as git:
            inside = replace(git, folder=checkout).with_variables(GIT_WORK_TREE=checkout)
            inside.raw("update-index", "--add", "-z", "--stdin", stdin=os.fsencode("\0".join([*present, ""])))
            tree = git.text("write-tree")
        # Git converts a file that was committed before its attribute was set. If nobody has edited it, undo that.
        rows = (row.partition("\t") for row in Git(checkout).paths("ls-files", "-z", "--stage"))
        theirs, ours = {path: details.split()[1] for details, _, path in rows}, self.files(tree)
        differing = [path for path, entry in ours.items() if not entry.endswith(theirs.get(path, entry))]
        raw = self.write_objects({p: (checkout / p).read_bytes() for p in differing if not (checkout / p).is_symlink()})
        untouched = {path: (ours[path].split()[0], name) for path, name in raw.items() if name == theirs[path]}
        return self.tree_with_entries(tree, {**untouched, **given}) if untouched or given else tree

    def applies(self, base: str, patch: bytes) -> bool:
        with self._index_at(base) as git:
            return git.attempt("apply", "--cached", "--check", stdin=patch).ok

    def tree_with_patch(self, base: str, patch: bytes) -> str:
        with self._index_at(base) as git:
            git.raw("apply", "--cached", "--whitespace=nowarn", stdin=patch)
            return git.text("write-tree")

    def whitespace_check(self, base: str, tree: str) -> Completed:
        """`git diff --check`, under the attributes in `tree`. With no files to read, git takes them from the index."""
        with self._index_at(tree) as git:
            empty = Path(git.variables["GIT_INDEX_FILE"]).with_name("empty")
            empty.mkdir()
            git = replace(git, folder=empty, settings={"core.whitespace": "cr-at-eol"}).with_variables(
                GIT_WORK_TREE=empty
            )
            done = git.attempt(
                "diff-index", "--cached", "--check", "--find-renames", base, max_output=limits.OUTPUT_BYTES
            )
        return self._without_false_markers(done, tree)

    def _without_false_markers(self, done: Completed, tree: str) -> Completed:
        """Drops false reports, as git takes the underline of a seven-letter heading for a conflict marker."""
        if done.timed_out or done.truncated or not (paths := set(_MARKER_REPORT.findall(done.stdout))):
            return done
        texts = {path: self.read_file(tree, os.fsdecode(path)) or b"" for path in paths}
        real = {path for path, text in texts.items() if count_markers(os.fsdecode(path), text.decode(errors="replace"))}
        rest = _MARKER_REPORT.sub(lambda report: report[0] if report[1] in real else b"", done.stdout)
        return done._replace(stdout=rest, code=done.code if rest or done.code != 2 else 0)

    def merge(self, base: str, head: str) -> tuple[str, list[str]]:
        """The tree that merging gives, and the paths that conflict, which hold conflict markers in it."""
        done = self.git.attempt("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, head)
        if not done.stdout:
            raise TouchstoneError("git-failed", f"git could not merge {head} into {base}: {complaint(done)}")
        tree, *conflicted = os.fsdecode(done.stdout).split("\0")[:-1]
        return tree, conflicted

    def commit(
        self,
        tree: str,
        parent: str | tuple[str, ...] | None,
        message: str,
        when: datetime,
        author: Identity = BOT,
        *,
        committer: Identity | None = None,
        sign: Callable[[bytes], str] | None = None,
    ) -> str:
        """The same arguments give the same commit. `sign` gives the signature of a commit's bytes."""
        git, date = self.git, f"{int(when.timestamp())} +0000"
        for role, who in (("GIT_AUTHOR", author), ("GIT_COMMITTER", committer or author)):
            git = git.with_variables(**{f"{role}_NAME": who.name, f"{role}_EMAIL": who.email, f"{role}_DATE": date})
        parents = (parent,) if isinstance(parent, str) else parent or ()
        commit = git.text(
            "commit-tree", tree, *(word for each in parents for word in ("-p", each)), stdin=message.encode()
        )
        if sign is None:
            return commit
        unsigned = git.raw("cat-file", "commit", commit)
        header = ("gpgsig " if len(commit) == 40 else "gpgsig-sha256 ") + sign(unsigned).replace("\n", "\n ")
        signed = unsigned.replace(b"\n\n", f"\n{header}\n\n".encode(), 1)
        return git.text("hash-object", "-t", "commit", "-w", "--stdin", stdin=signed)

    @contextmanager
    def _index_at(self, commit: str | None) -> Iterator[Git]:
        with mirror_repair.scratch_in(self.folder) as scratch:
            git = self.git.with_variables(GIT_INDEX_FILE=Path(scratch, "index"))
            git.raw("read-tree", commit or "--empty")
            yield git

    def _fetch(self, remote: Remote, *args: str) -> Completed:
        """Runs `git fetch`, and again if a clashing ref or the wrong hash format in the mirror stopped it."""
        git = self.git.signed_in(remote)
        done = git.attempt("fetch", *args)
        if in_the_way := _REF_IN_THE_WAY.search(done.stderr):
            # The default branch was `release`, and is now `release/2`, or the other way round.
            self.git.raw("update-ref", "-d", os.fsdecode(in_the_way[1]))
        if in_the_way or (b"mismatched algorithms" in done.stderr and self._match_object_format(remote)):
            done = git.attempt("fetch", *args)
        self._has_fetched |= done.ok
        mirror_repair.record_objects(self.folder)
        return done

    def _match_object_format(self, remote: Remote) -> bool:
        """Recreates the mirror if the remote uses another hash for its objects, and says whether it did."""
        first = self._run_remote(remote, "ls-remote", "--heads", "--", remote.url).stdout.partition(b"\t")[0]
        theirs = {40: mirror_repair.SHA1, 64: mirror_repair.SHA256}.get(len(first))
        if theirs is None or theirs == mirror_repair.object_format_of(self.folder):
            return False
        mirror_repair.make(self.folder, theirs)
        return True

    def _run_remote(self, remote: Remote, *args: str) -> Completed:
        done = self.git.signed_in(remote).attempt(*args)
        _check_remote(done, remote)
        return done


def _list_files(git: Git, tree: str) -> Mapping[str, str]:
    rows = (row.partition("\t") for row in git.paths("ls-tree", "-r", "-z", tree))
    return {path: " ".join(details.split()[::2]) for details, _, path in rows}


def _check_remote(done: Completed, remote: Remote) -> None:
    if not done.ok:
        raise remote_error(done, remote)


def _raise_if_damaged(folder: Path) -> None:
    if folder.exists() and (damage := mirror_repair.find_damage(folder)):
        mirror_repair.forget_checks(folder)
        raise MirrorDamaged("mirror-damaged", f"{folder} is damaged, as {damage}; the next run mends it")
