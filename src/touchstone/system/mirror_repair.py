"""Creates a mirror, finds damage in it, and repairs that. All that a mirror holds can be fetched or made again."""

import hashlib
import json
import logging
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from touchstone.core import limits
from touchstone.core.errors import TouchstoneError
from touchstone.system import folders
from touchstone.system.git import Git

log = logging.getLogger(__name__)
SHA1, SHA256 = "sha1", "sha256"
_HEAD = b"ref: refs/heads/main\n"
# Each object file's size and change time when its checksum was last right, so that only changed files are read again.
_RECORD = "checked-objects.json"
_OBJECT_FILE = re.compile(
    r"[0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(?:pack|idx|rev|bitmap|mtimes)|info/commit-graph"
)
_LOOSE_REF = re.compile(rb"(?:[0-9a-f]{40}|[0-9a-f]{64})\n")
# These stop git from packing objects. Stale locks on refs are removed when the state folder is locked.
_STALE = ("gc.pid", "gc.log", "packed-refs.new", "objects/*.lock", "objects/info/*.lock")
Stamps = Mapping[str, list[int] | None]


class Damage(NamedTuple):
    what: str
    repair: Callable[[Path], None]


def make(folder: Path, object_format: str = SHA1) -> None:
    """Puts an empty mirror in place of whatever is there.

    Only its folder is private, because sandboxed working copies read its objects.
    """
    unfinished = folder.with_suffix(".new")
    folders.remove(unfinished)
    if os.path.lexists(folder):
        # A half-removed mirror could have a commit without its files.
        folder.rename(unfinished)
        folders.remove(unfinished)
    unfinished.mkdir(parents=True)
    _initialise(unfinished, object_format)
    (unfinished / _RECORD).write_text("{}")
    unfinished.chmod(folders.private_mode())
    unfinished.rename(folder)


def repair(folder: Path) -> None:
    """Applies the smallest repair for each damage. If one does not work the first time, the mirror is recreated."""
    for stale in [path for pattern in _STALE for path in folder.glob(pattern)]:
        folders.remove(stale)
    tried, stamps = set(), _stamps(folder)
    while damage := _damage(folder, stamps, _recorded(folder)):
        log.info("%s is being repaired, as %s", folder, damage.what)
        if damage.repair is _remake or damage.what in tried:
            return _remake(folder)
        tried.add(damage.what)
        damage.repair(folder)
    if stamps != _recorded(folder):
        folders.write_privately(folder / _RECORD, json.dumps(stamps).encode())
    return None


def find_damage(folder: Path) -> str | None:
    """Describes the first damage, if any. It checks every object again, and changes nothing."""
    damage = _damage(folder, _stamps(folder), None)
    return damage.what if damage else None


def forget_checks(folder: Path) -> None:
    """Makes the next `repair` check every object again."""
    with suppress(OSError):
        (folder / _RECORD).unlink()


def record_objects(folder: Path) -> None:
    """Records the object files that a fetch brought, so that `repair` notices if they go missing."""
    recorded = _recorded(folder)
    if recorded is not None and (new := _stamps(folder).keys() - recorded.keys()):
        folders.write_privately(folder / _RECORD, json.dumps({**recorded, **dict.fromkeys(new)}).encode())


def scratch_in(folder: Path) -> tempfile.TemporaryDirectory[str]:
    """A temporary folder inside the mirror."""
    return tempfile.TemporaryDirectory(dir=folder, prefix="tmp_index")


def object_format_of(folder: Path) -> str:
    with suppress(OSError):
        if re.search(rb"objectformat = sha256", (folder / "config").read_bytes()):
            return SHA256
    return SHA1


def _damage(folder: Path, stamps: Stamps, recorded: Stamps | None) -> Damage | None:
    if not (folder / "objects").is_dir():
        return Damage("its objects are missing", _remake)
    if _content(folder / "HEAD") != _HEAD or not (folder / "refs").is_dir():
        return Damage("its HEAD or its refs folder is missing or damaged", _write_head)
    git, object_format = Git(folder).with_variables(GIT_DIR=folder), _format_of_objects(folder, stamps)
    bare = git.optional("config", "--local", "--get-regexp", r"^core\.(bare|sharedrepository)$") or ""
    if "core.bare true" not in bare or "shared" not in bare or object_format != object_format_of(folder):
        return Damage("its config is missing or damaged", _write_config)
    for name, stamp in stamps.items():
        if (recorded or {}).get(name) != stamp and not _is_intact(folder / "objects" / name, object_format):
            return Damage(f"objects/{name} is corrupt", _remake)
    if not all(map(_LOOSE_REF.fullmatch, (_content(folder / "shallow") or b"").splitlines(keepends=True))):
        return Damage("its list of shallow commits is damaged", _remake)
    if _broken_refs(folder):
        return Damage("a ref is damaged", _drop_broken_refs)
    if not git.attempt("for-each-ref", "--format=%(objecttype)").ok:
        return Damage("its refs cannot be read", _drop_refs)
    # A missing file is not damage by itself, as git's own packing also removes files.
    if (recorded is None or recorded.keys() - stamps.keys()) and not _is_complete(git):
        return Damage("some of its objects are missing", _remake)
    return None


def _stamps(folder: Path) -> Stamps:
    stamps = {}
    for parent, _, names in os.walk(folder / "objects"):
        for name in (f"{parent.rpartition('/')[2]}/{name}" for name in names):
            with suppress(FileNotFoundError):
                if _OBJECT_FILE.fullmatch(name):
                    status = (folder / "objects" / name).stat()
                    stamps[name] = [status.st_size, status.st_ctime_ns]
    return stamps


def _recorded(folder: Path) -> Stamps | None:
    try:
        recorded = json.loads((folder / _RECORD).read_bytes())
    except (OSError, ValueError):
        return None
    return recorded if isinstance(recorded, dict) else None


def _format_of_objects(folder: Path, stamps: Stamps) -> str:
    name = next((name for name in stamps if not name.startswith("info/")), None)
    return object_format_of(folder) if name is None else SHA256 if re.search("[0-9a-f]{62}", name) else SHA1


def _is_intact(file: Path, object_format: str) -> bool:
    """Whether the checksum is right. A loose object is named by its checksum, and other files end with theirs."""
    hasher = hashlib.new(object_format)
    try:
        with file.open("rb") as stream:
            if len(file.parent.name) == 2:
                inflater = zlib.decompressobj()
                while chunk := stream.read(1 << 14):
                    hasher.update(inflater.decompress(chunk))
                return inflater.eof and not inflater.unused_data and hasher.hexdigest() == file.parent.name + file.name
            left = file.stat().st_size - hasher.digest_size
            while left > 0 and (chunk := stream.read(min(left, limits.MIB))):
                hasher.update(chunk)
                left -= len(chunk)
            return stream.read() == hasher.digest()
    except FileNotFoundError:
        return True  # Git has just packed it.
    except (OSError, zlib.error):
        return False


def _is_complete(git: Git) -> bool:
    """Whether every commit has its files and its history. A run also uses commits that no ref holds."""
    try:
        rows = git.text("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objecttype) %(objectname)")
    except TouchstoneError as error:
        if error.code != "git-failed":
            raise
        return False
    commits = "".join(f"{name}\n" for name in re.findall(r"^commit (\S+)", rows, re.MULTILINE))
    return git.attempt("rev-list", "--objects", "--quiet", "--all", "--stdin", stdin=commits.encode()).ok


def _broken_refs(folder: Path) -> list[Path]:
    files = (Path(parent, name) for parent, _, names in os.walk(folder / "refs") for name in names)
    return [file for file in files if file.suffix != ".lock" and not _LOOSE_REF.fullmatch(_content(file) or b"")]


def _content(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except OSError:
        return None


def _initialise(folder: Path, object_format: str) -> None:
    Git(folder).raw("init", "--quiet", "--bare", "--template=", "--shared=0644", f"--object-format={object_format}")


def _remake(folder: Path) -> None:
    make(folder, object_format_of(folder))


def _write_head(folder: Path) -> None:
    folders.remove(folder / "HEAD")
    (folder / "HEAD").write_bytes(_HEAD)
    if not (folder / "refs").is_dir():
        _drop_refs(folder)


def _write_config(folder: Path) -> None:
    with scratch_in(folder) as scratch:
        _initialise(Path(scratch), _format_of_objects(folder, _stamps(folder)))
        folders.remove(folder / "config")
        Path(scratch, "config").rename(folder / "config")


def _drop_broken_refs(folder: Path) -> None:
    for file in _broken_refs(folder):
        file.unlink()


def _drop_refs(folder: Path) -> None:
    for name in ("refs", "packed-refs"):
        folders.remove(folder / name)
    (folder / "refs").mkdir()
