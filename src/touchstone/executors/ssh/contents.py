"""Sends a commit's submodules and Git LFS content to the host, which has no token to fetch them with."""

from touchstone.core.errors import TouchstoneError
from touchstone.executors.ssh.host import INIT_MIRROR, SSH_FAILED, Host, push_to
from touchstone.system import mirror_repair, process
from touchstone.system.copies import submodules
from touchstone.system.copies.lfs import Objects
from touchstone.system.git import TIMEOUT_SECONDS, complaint
from touchstone.system.mirror import Mirror

_INITIALISE = f'{INIT_MIRROR} --object-format="$format" "$each"'
_MAKE_MIRRORS = f'format=$1; shift; for each; do [ -d "$each" ] || {_INITIALISE} || exit; done'


def push_contents(host: Host, mirror: Mirror, commit: str) -> None:
    theirs = host.mirror
    found = [
        (each, theirs / each.mirror.folder.relative_to(mirror.folder)) for each in submodules.fetched(mirror, commit)
    ]
    if found:
        places = (str(place) for _, place in found)
        _run(host, host.argv("sh", "-c", _MAKE_MIRRORS, "sh", mirror_repair.object_format_of(mirror.folder), *places))
    for submodule, place in found:
        done = push_to(host, submodule.mirror, place, [f"+{submodule.ref}:{submodule.ref}"])
        _check(host, done)
    _send_objects(host, Objects(mirror.folder), Objects(theirs))


def _send_objects(host: Host, ours: Objects, theirs: Objects) -> None:
    if not (names := {file.name for file in ours.folder.glob("*") if file.is_file()}):
        return
    script = 'umask 077; mkdir -p "$1" "$2" && ls "$1"'
    listed = _run(host, host.argv("sh", "-c", script, "sh", str(theirs.folder), str(theirs.incoming)))
    if lacking := sorted(names.difference(listed.split())):
        receive = host.argv("tar", "-C", str(theirs.incoming), "-xf", "-")
        pipe = ["sh", "-c", 'folder=$1; shift; tar -C "$folder" -cf - -T - | "$@"', "sh", str(ours.folder), *receive]
        _run(host, pipe, "".join(f"{name}\n" for name in lacking).encode())


def _run(host: Host, argv: list[str], stdin: bytes = b"") -> str:
    done = process.run(argv, env=host.environment, timeout=TIMEOUT_SECONDS, stdin=stdin)
    _check(host, done)
    return done.stdout.decode(errors="replace")


def _check(host: Host, done: process.Completed) -> None:
    if done.code == SSH_FAILED or done.timed_out:
        raise host.failure(done.stderr.decode(errors="replace"))
    if not done.ok:
        cause = f"{host.name} did not take the submodules or the Git LFS content ({complaint(done)})"
        raise TouchstoneError("ssh-push-failed", f"{cause}; check its disk, and that it has git and tar")
