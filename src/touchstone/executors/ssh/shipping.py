"""Pushes what a run needs to the host's mirror, which lacks only what is new."""

import tempfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from touchstone.core.errors import TouchstoneError
from touchstone.core.run_state import Admission
from touchstone.executors.ssh.host import Host
from touchstone.state.folder import StateFolder
from touchstone.system import mirror_repair, process
from touchstone.system.git import TIMEOUT_SECONDS, complaint
from touchstone.system.mirror import Mirror

# With one date, the same files always make the same commit.
_ALWAYS = datetime(2000, 1, 1, tzinfo=UTC)


def ship(host: Host, mirror: Mirror, admission: Admission) -> str | None:
    """Gives the commit that holds an external harness."""
    commits = {"base": admission.base} | {f"rival-{n}": rival.head for n, rival in enumerate(admission.competing)}
    if admission.revision:
        commits["revision"] = mirror.commit(admission.revision.tree, admission.base, "Revision\n", _ALWAYS)
    if admission.harness and admission.harness.folder:
        commits["harness"] = mirror.commit(_tree_of(Path(admission.harness.folder), mirror), None, "Rules\n", _ALWAYS)
    git = replace(mirror.git.with_variables(**host.environment), settings={"protocol.ext.allow": "always"})
    refspecs = (f"+{commit}:refs/touchstone/sent/{name}" for name, commit in commits.items())
    push = ("push", "--quiet", "--", _address(host), *refspecs)
    done = git.attempt(*push)
    # Some versions of git give the second complaint when the other mirror is empty.
    if b"hash algorithm" in done.stderr or b"unexpected capabilities" in done.stderr:
        _change_object_format(host, mirror_repair.object_format_of(mirror.folder))
        done = git.attempt(*push)
    if b"[remote rejected]" in done.stderr or b"protocol error" in done.stderr:
        fix = "check its disk, and that its login scripts print nothing"
        raise TouchstoneError("ssh-push-failed", f"{host.name} did not take the repository ({complaint(done)}); {fix}")
    if not done.ok:
        raise host.trouble(done.stderr.decode(errors="replace"))
    return commits.get("harness")


def _change_object_format(host: Host, object_format: str) -> None:
    """The worker makes its mirror before it knows the repository."""
    theirs = StateFolder(Path(host.settings.state_dir)).mirror
    initialise = 'git init -q --bare --template= --shared=0644 --object-format="$2"'
    script = f'cd "$1" && rm -rf ./* && {initialise} && chmod 700 .'
    argv = host.argv("sh", "-c", script, "sh", str(theirs), object_format)
    done = process.run(argv, env=host.environment, timeout=TIMEOUT_SECONDS)
    if not done.ok:
        raise host.trouble(done.stderr.decode(errors="replace"))


def _address(host: Host) -> str:
    """Git's `ext` transport starts exactly this command, with no shell on our side."""
    theirs = StateFolder(Path(host.settings.state_dir)).mirror
    settings = ("-c", "receive.shallowUpdate=true", "-c", "core.hooksPath=/dev/null", "-c", "gc.autoDetach=false")
    argv = host.argv("git", *settings, "receive-pack", str(theirs))
    return "ext::" + " ".join(word.replace("%", "%%").replace(" ", "% ") for word in argv)


def _tree_of(folder: Path, mirror: Mirror) -> str:
    with tempfile.TemporaryDirectory(dir=mirror.folder, prefix="tmp_index") as scratch:
        git = replace(mirror.git, folder=folder)
        git = git.with_variables(GIT_WORK_TREE=folder, GIT_INDEX_FILE=Path(scratch, "index"))
        git.raw("add", "--all", "--force")
        return git.text("write-tree")
