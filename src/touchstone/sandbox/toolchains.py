"""What a confined command may read on a host: the system, and the toolchains on PATH."""

import os
import re
import shutil
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from touchstone.system import process

# Not /opt, /usr/src or /usr/local/etc, where people also keep checkouts and secrets.
_SYSTEM_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
_SYSTEM = (
    *(
        f"{prefix}/{part}"
        for prefix in ("", "/usr", "/usr/local")
        for part in _SYSTEM_PARTS
        if prefix or part != "share"
    ),
    *("/nix/store", "/snap", "/System", "/Library/Developer", "/Library/Frameworks", "/Applications/Xcode.app"),
)
_SYSTEM_PROGRAMS = frozenset(map(Path, ("/usr/bin", "/usr/sbin", "/bin", "/sbin", "/usr/local/bin", "/usr/local/sbin")))
# A folder with one of these holds only a toolchain, so all of it is shared. Any other may be someone's project.
_WHOLE_TOOLCHAIN = (
    *("pyvenv.cfg", "conda-meta", "shims", "Cellar", "pkg/tool", "tools/image"),
    *("jmods", "lib/jvm.cfg", "bin/m2.conf", "share/postgres.bki"),
)
_DOTNET = "host/fxr"
_CREDENTIAL = re.compile(rb"(?i)auth|passw|token|key|secret|//\S*@")
_TOOLCHAIN_PARTS = ("lib", "lib64", "libexec", "include")
_HOMES = ("RUSTUP_HOME", "JAVA_HOME", "GOROOT", "DOTNET_ROOT", "PYENV_ROOT", "ASDF_DATA_DIR", "VOLTA_HOME")


def variables() -> dict[str, str]:
    """The variables that locate toolchains, which would otherwise look under the session's empty HOME."""
    rustup = Path.home() / ".rustup"
    found = {"RUSTUP_HOME": str(rustup)} if os.access(rustup, os.X_OK) else {}
    return found | process.inherited(*_HOMES, "PYENV_VERSION")


def readable(programs: Iterable[Path], private: Collection[Path]) -> set[Path]:
    """The system's folders and the toolchains on PATH or of `programs`, except for anything `private`."""
    on_path = (Path(entry) for entry in os.get_exec_path() if entry.startswith("/"))
    roots = {*map(Path, _SYSTEM), *(Path(value) for name, value in variables().items() if name in _HOMES)}
    folders = [*on_path, Path(sys.executable).parent]
    for folder in dict.fromkeys(folder.resolve() for folder in folders):
        _add_toolchain(folder, roots)
        for link in _links_out_of_system(folder) if folder in _SYSTEM_PROGRAMS else ():
            _add_program(link, roots)
    for program in programs:
        _add_program(program, roots)
    real = {root: root.resolve() for root in (*roots, *folders, Path("/etc/resolv.conf"))}
    shared = {*excluding({*real.values()}, private)}
    # The links by which these are reached must exist in a command's view too.
    return {*_public_settings(), *shared, *(root for root in real if real[root] in shared)}


def node_settings(path: str) -> list[str]:
    """The settings that were installed with Node, unless they may hold a credential.

    Yarn 1 fails on an unreadable one.
    """
    found = []
    for name in ("npmrc", "yarnrc") if (node := shutil.which("node", path=path)) else ():
        with suppress(OSError):
            file = Path(node or "").resolve().parent.parent / "etc" / name
            if file.stat().st_mode & stat.S_IROTH and not _CREDENTIAL.search(file.read_bytes()):
                found.append(str(file))
    return found


def excluding(roots: Iterable[Path], private: Collection[Path]) -> Iterator[Path]:
    """Yields paths that cover `roots` but nothing `private`, since sandbox rules can only allow, not deny."""
    above = {parent for secret in private for parent in secret.parents}
    for root in roots:
        if root in private or not os.access(root, os.F_OK):
            continue
        if root in above:
            yield from excluding((Path(entry.path) for entry in entries(root) if not entry.is_symlink()), private)
        else:
            yield root


def _add_toolchain(folder: Path, roots: set[Path]) -> None:
    if folder in roots or folder in _SYSTEM_PROGRAMS or not os.access(folder, os.R_OK):
        return
    roots.add(folder)
    prefix = folder.parent
    if prefix.name == "node_modules" or any(os.access(prefix / mark, os.F_OK) for mark in _WHOLE_TOOLCHAIN):
        roots.add(prefix)
    elif folder.name == "bin":
        roots.update(prefix / part for part in _TOOLCHAIN_PARTS)
    for entry in entries(folder):
        if entry.is_symlink() and os.access(entry.path, os.X_OK) and entry.is_file():
            _add_program(Path(entry.path), roots)


def _add_program(program: Path, roots: set[Path]) -> None:
    target = program.resolve()
    roots.update((program, target))
    roots.update(folder for folder in target.parents if folder.name == "node_modules")
    for folder in (program.parent.resolve(), target.parent):
        if folder.name == "bin" or os.access(folder / _DOTNET, os.F_OK):
            _add_toolchain(folder, roots)


@cache
def _links_out_of_system(folder: Path) -> list[Path]:
    """The programs in a system folder that are links to elsewhere, as into a CI runner's tool cache."""
    links = (Path(entry) for entry in entries(folder) if entry.is_symlink())
    system = tuple(f"{root}/" for root in _SYSTEM)
    outside = (link for link in links if link.readlink().parent.parts and not os.path.realpath(link).startswith(system))
    return [link for link in outside if os.access(link, os.X_OK) and link.is_file()]


@cache
def _public_settings() -> list[Path]:
    return list(map(Path, _world_readable(os.path.realpath("/etc"))))


def _world_readable(folder: str) -> list[str]:
    """The paths under `folder` that everyone may read. A runner that is root would otherwise share /etc/shadow."""
    parts: list[str] = []
    whole = True
    for entry in entries(folder):
        if entry.is_symlink():
            continue
        public = entry.stat().st_mode & stat.S_IROTH
        found = [] if not public else _world_readable(entry.path) if entry.is_dir() else [entry.path]
        whole &= found == [entry.path]
        parts += found
    return [folder] if whole else parts


def entries(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
