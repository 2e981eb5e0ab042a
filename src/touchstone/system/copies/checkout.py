"""Brings a person's checkout into a mirror as it stands: its history, its tags and its uncommitted files."""

import hashlib
from pathlib import Path

from touchstone.core.errors import TouchstoneError
from touchstone.core.patches.risk import SUBMODULE
from touchstone.system import clock
from touchstone.system.git import Git, Remote
from touchstone.system.mirror import Mirror, Uncommitted
from touchstone.system.mirror_repair import object_format_of

_BRANCH = "refs/heads/main"


def take_checkout(mirror: Mirror, checkout: Path) -> tuple[str, str]:
    """The last commit, and one of the files as they are now. In a working copy of either, HEAD is the first."""
    git = Git(checkout)
    is_partial = git.optional("config", "--get-regexp", r"^(remote\..*\.promisor|extensions\.partialclone)$")
    base = mirror.fetch(Remote(str(checkout)), "HEAD", _BRANCH, depth=1 if is_partial else None, tags=not is_partial)
    if base is None:
        raise TouchstoneError("branch-missing", f"{checkout} has no commit; make one first")
    if is_partial:
        _take_commits(mirror, git)
    rows = (row.partition("\t") for row in git.paths("ls-files", "-z", "--stage"))
    staged = {path: (details.split()[0], details.split()[1]) for details, _, path in rows}
    pointers = _untouched_lfs_files(git, staged, object_format_of(mirror.folder))
    if uncommitted := mirror.lacks([name for _, name in pointers.values()]):
        mirror.unpack(git.raw("pack-objects", "--quiet", "--stdout", stdin="\n".join([*uncommitted, ""]).encode()))
    tree = mirror.tree_of_checkout(checkout, _submodules(checkout, staged) | pointers)
    if tree == mirror.tree_of(base):
        return base, base
    present = mirror.commit(tree, base, "Uncommitted\n", clock.now())
    mirror.uncommitted = Uncommitted(present, tree, base, [path for path in mirror.files(tree) if path not in staged])
    return base, present


def _take_commits(mirror: Mirror, git: Git) -> None:
    """Takes the history and the tags without their files, most of which a partial clone lacks."""
    options = ("--quiet", "--revs", "--stdout", "--filter=tree:0", "--missing=allow-any")
    tags = git.raw("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    tips = [b"HEAD", *(row.split()[0] for row in tags.splitlines()), b""]
    mirror.unpack(git.raw("pack-objects", *options, stdin=b"\n".join(tips)))
    (mirror.folder / "packed-refs").write_bytes(tags)
    (mirror.folder / "shallow").unlink(missing_ok=True)
    if (shallow := git.folder / git.text("rev-parse", "--git-path", "shallow")).exists():
        (mirror.folder / "shallow").write_bytes(shallow.read_bytes())


def _submodules(checkout: Path, staged: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
    """Each submodule at the commit that is checked out, or else at the one that is recorded."""

    def head(path: str) -> str | None:
        has_repository = (checkout / path / ".git").exists()
        return Git(checkout / path).optional("rev-parse", "--verify", "HEAD") if has_repository else None

    return {path: (mode, head(path) or commit) for path, (mode, commit) in staged.items() if mode == SUBMODULE}


def _untouched_lfs_files(git: Git, staged: dict[str, tuple[str, str]], hash_name: str) -> dict[str, tuple[str, str]]:
    """The files that hold just what their staged Git LFS pointers name."""
    untouched = {}
    for path in git.paths("ls-files", "-z", "--", ":(attr:filter=lfs)"):
        if (file := git.folder / path).is_file() and not file.is_symlink():
            with file.open("rb") as stream:
                digest, size = hashlib.file_digest(stream, "sha256").hexdigest(), stream.tell()
            pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {size}\n"
            if hashlib.new(hash_name, f"blob {len(pointer)}\0{pointer}".encode()).hexdigest() == staged[path][1]:
                untouched[path] = staged[path]
    return untouched
