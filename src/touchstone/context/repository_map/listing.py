"""Lists the files in a folder that git would not ignore.

Git is given an empty repository of ours, so it never reads the configuration of the one that it lists.
"""

import os
import stat
import tempfile
from pathlib import Path

from touchstone.core.errors import TouchstoneError
from touchstone.system import process
from touchstone.system.git import Git, complaint

_SECONDS = 60
_POINTER_BYTES = 4096


def list_files(folder: Path) -> list[str]:
    """Relative paths. A repository inside a repository is one entry, which ends with a slash."""
    top = next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)
    # A folder that its repository ignores was still asked for.
    if top and (paths := _listed(folder, top)):
        return paths
    found = []
    for path in _listed(folder, folder):
        found += [path + inner for inner in list_files(folder / path)] if path.endswith("/") else [path]
    return found


def _listed(folder: Path, top: Path) -> list[str]:
    private = _pointed_at(top / ".git", "gitdir:") or top / ".git"
    index, excluded = private / "index", (_pointed_at(private / "commondir") or private) / "info/exclude"
    options = ["-z", "--cached", "--others", "--exclude-standard"]
    options += [f"--exclude-from={excluded}"] if _is_plain_file(excluded) else []
    with tempfile.TemporaryDirectory(prefix="touchstone-map-") as name:
        empty = Path(name)
        (empty / "objects").mkdir()
        (empty / "refs").mkdir()
        (empty / "HEAD").write_text("ref: refs/heads/main\n")
        git = Git(folder, _users_settings(), timeout=_SECONDS).with_variables(GIT_DIR=empty, GIT_WORK_TREE=top)
        # The index adds the files that are tracked although ignored. A split or SHA-256 one cannot be read this way.
        for each in [*([git.with_variables(GIT_INDEX_FILE=index)] if _is_plain_file(index) else []), git]:
            done = each.attempt("ls-files", *options)
            if done.ok and not done.stderr.startswith(b"error:"):
                return sorted(set(os.fsdecode(done.stdout).split("\0")) - {"", "./"})
    raise TouchstoneError("git-failed", f"git could not list the files in {folder}: {complaint(done)}")


def _users_settings() -> dict[str, str]:
    """The user's own configuration may name more files to ignore."""
    home = Path(os.environ.get("HOME", os.devnull))
    files = (home / ".gitconfig", Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "git/config"))
    chosen = next(filter(os.path.isfile, files), os.devnull)
    return {**process.inherited("HOME", "XDG_CONFIG_HOME"), "GIT_CONFIG_GLOBAL": str(chosen)}


def _pointed_at(file: Path, prefix: str = "") -> Path | None:
    """The folder that a worktree's or a submodule's pointer file names."""
    if not _is_plain_file(file):
        return None
    with file.open("rb") as stream:
        return file.parent / os.fsdecode(stream.readline(_POINTER_BYTES)).removeprefix(prefix).strip()


def _is_plain_file(file: Path) -> bool:
    try:
        return stat.S_ISREG(file.lstat().st_mode)
    except (OSError, ValueError):
        return False
