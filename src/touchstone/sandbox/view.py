"""Plans the file system that a command sees in its namespaces: only what it may read, and its own /tmp.

Many tools look for settings in every parent folder, and fail on a file that is there but cannot be opened.
"""

import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from touchstone.ports.sandbox import SandboxSession
from touchstone.sandbox import toolchains
from touchstone.sandbox.launcher import TMP
from touchstone.sandbox.launcher.request import View

USER = "touchstone"
# Programs such as PostgreSQL and Chromium refuse to run as root, and tests expect file modes to apply to them.
_INSTEAD_OF_ROOT = 1000
# These are mounted whole, and Landlock refuses access to what is private in them.
_WHOLE = ("/etc", "/dev", "/proc")
_MOST_LINKS = 40


def plan(session: SandboxSession, readable: Iterable[str]) -> View:
    user, group = os.getuid() or _INSTEAD_OF_ROOT, os.getgid() or _INSTEAD_OF_ROOT
    scratch = os.path.realpath(session.scratch)
    writable = [os.path.realpath(folder) for folder in session.writable if folder.is_dir()]
    # On one mount, files can be renamed and linked between the folders. But Landlock's rule for /tmp covers all that
    # is mounted below it, so there each folder is mounted alone.
    together = not _is_within(scratch, [TMP])
    mounted = [scratch] if together else _outermost(writable)
    wanted = {path: os.path.realpath(path) for path in readable if not _is_within(path, _WHOLE)}
    real = {*filter(os.path.exists, wanted.values())} - {TMP, "/"}
    through_links = [path for path in wanted if wanted[path] != path]
    read_only = [path for path in _outermost([*_WHOLE, *real]) if not _is_within(path, mounted)]
    root = session.folder.resolve() / "root"
    others = toolchains.excluding([Path(scratch)], [root, *map(Path, writable)]) if together else ()
    return View(
        root=str(root),
        tmp=str(session.tmp),
        read_only=read_only,
        writable=mounted,
        protected=[*map(str, others)],
        links=_links([*through_links, *map(str, session.writable), "/etc/resolv.conf"], [*read_only, *mounted]),
        replaced=_replace_settings(session, user, group),
        user=user,
        group=group,
    )


def shares_from_tmp(view: View) -> bool:
    """Whether a shared folder is mounted below /tmp, where Landlock's rule would open the sockets in it."""
    return any(_is_within(path, [TMP]) for path in view["read_only"])


def _is_within(path: str, folders: Iterable[str]) -> bool:
    return f"{path}/".startswith(tuple(f"{folder}/" for folder in folders))


def _outermost(paths: Iterable[str]) -> list[str]:
    found: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):
        if not _is_within(path, found[-1:]):
            found.append(path)
    return found


def _links(wanted: list[str], mounts: list[str]) -> dict[str, str]:
    """The links on the way to `wanted`, and those beside that way which lead to a mount, such as `current`."""
    parents = {str(parent) for mount in mounts for parent in Path(mount).parents} - {TMP}
    beside = (entry.path for parent in parents for entry in toolchains.entries(parent) if entry.is_symlink())
    useful = [link for link in beside if (end := os.path.realpath(link)) in parents or _is_within(end, mounts)]
    found = {link: text for path in (*wanted, *useful) for link, text in _followed(path)}
    return {link: text for link, text in found.items() if link != TMP and not _is_within(link, mounts)}


def _followed(path: str) -> Iterator[tuple[str, str]]:
    """Each link that opening `path` follows, with its text."""
    here, names, count = "/", path.split("/")[::-1], 0
    while names and count < _MOST_LINKS:
        step = os.path.normpath(f"{here.rstrip('/')}/{names.pop()}")
        try:
            text = os.readlink(step)  # noqa: PTH115 - pathlib is slow, and this runs for every command
        except OSError:
            here = step
            continue
        yield step, text
        here, count = "/" if text.startswith("/") else here, count + 1
        names += text.split("/")[::-1]


def _replace_settings(session: SandboxSession, user: int, group: int) -> dict[str, str]:
    """Writes the files that name the command's user and machine. Java and ssh take the home folder from them."""
    contents = {
        "passwd": [f"{USER}:x:{user}:{group}::{session.home}:/bin/sh", *_other_accounts("passwd", user)],
        "group": [f"{USER}:x:{group}:", *_other_accounts("group", group)],
    }
    if not session.role.online:
        loopback = [line for line in _lines("hosts") if line.startswith(("127.", "::1"))]
        contents["hosts"] = [*loopback, "127.0.0.1 localhost", f"127.0.0.1 {socket.gethostname()}"]
    replaced = {}
    for name, lines in contents.items():
        if (original := Path("/etc", name)).exists():
            (file := session.folder / name).unlink(missing_ok=True)
            file.write_bytes(os.fsencode("\n".join([*lines, ""])))
            replaced[str(original.resolve())] = str(file)
    return replaced


def _other_accounts(name: str, number: int) -> list[str]:
    return [line for line in _lines(name) if line.split(":")[2:3] != [str(number)] and not line.startswith(f"{USER}:")]


def _lines(name: str) -> list[str]:
    with suppress(OSError):
        return os.fsdecode(Path("/etc", name).read_bytes()).splitlines()
    return []
