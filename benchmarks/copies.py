"""What working copies cost, beside the least that the same work could."""

import os
import resource
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from benchmarks import works
from benchmarks.subject import TIMEOUT_SECONDS, Measure, Sample, Subject
from touchstone.config.gates import PlacedGate
from touchstone.config.schema import Gate
from touchstone.core import limits
from touchstone.core.prepared import Prepared
from touchstone.pipeline.verify.gates import run_gates
from touchstone.pipeline.workspace import Workspace
from touchstone.sandbox.confinements import ReadablePaths
from touchstone.sandbox.probe import probed_sandbox
from touchstone.system import clock
from touchstone.system.mirror import Mirror

FILES = 20_000
# 200 MB in 16,000 files.
_PACKAGES, _FILES_IN_PACKAGE, _FILE_BYTES = 1_000, 16, 12_500
_GATE = ("sh", "-c", 'test "$(find node_modules -type f -exec cat {} + | wc -c)" = 200000000')


def dry_run(subject: Subject) -> tuple[Measure, Measure]:
    """`run --dry-run` on a large repository, and one `git clone --shared` of it."""
    ours, clone = works.rehearse(subject, FILES), subject.folder / "cloned"
    argv = ("git", "clone", "--quiet", "--shared", str(subject.folder / f"rehearsed-{FILES}.git"), str(clone))

    def floor() -> Sample:
        sample = _timed(lambda: _by_hand(subject, subject.folder, argv))
        shutil.rmtree(clone)
        return sample

    return ours, floor


def gate(subject: Subject) -> tuple[Measure, Measure]:
    """A gate that reads all of its dependencies, with its copy and its sandbox, and the same command by hand."""
    folder = subject.folder / "gated"
    by_hand, work, store = folder / "by-hand", folder / "work", folder / "store"
    for each in (work, store):
        each.mkdir(parents=True)
    _write_packages(by_hand)
    mirror = Mirror.create(folder / "mirror.git")
    base = mirror.commit(mirror.tree_with_files(None, {"app.js": b"1\n"}), None, "Begin\n", clock.now())
    workspace = Workspace(mirror, probed_sandbox(work, ReadablePaths([], []), limits.DISK_MIB))
    with workspace.copy(base, installed=False) as copy:
        _write_packages(copy.path)
        paths = tuple(copy.take_installed(store))
    workspace = replace(workspace, prepared=Prepared(commit=base, store=str(store), paths=paths))
    patched = mirror.tree_with_files(base, {"app.js": b"2\n"})

    def ours() -> None:
        (run,) = run_gates([PlacedGate("app", ".", Gate(argv=list(_GATE)))], workspace, base, patched)
        if run.result.outcome != "passed":
            raise SystemExit(f"the gate ended as {run.result.outcome}:\n{run.result.output}")

    return lambda: _timed(ours), lambda: _timed(lambda: _by_hand(subject, by_hand, _GATE))


def _write_packages(root: Path) -> None:
    for package in range(_PACKAGES):
        (folder := root / f"node_modules/package-{package}/lib").mkdir(parents=True)
        for number in range(_FILES_IN_PACKAGE):
            (folder / f"{number}.js").write_bytes(os.urandom(_FILE_BYTES))


def _by_hand(subject: Subject, cwd: Path, argv: tuple[str, ...]) -> None:
    subprocess.run(argv, cwd=cwd, env=subject.environment, check=True, timeout=TIMEOUT_SECONDS)


def _timed(work: Callable[[], None]) -> Sample:
    def cpu() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    used, started = cpu(), time.perf_counter()
    work()
    return Sample((time.perf_counter() - started) * 1000, (cpu() - used) * 1000)
