"""Runs a test gate on a few files in a real sandbox, and returns what its runner reported."""

import os
import sys
import tempfile
from pathlib import Path

from tests.support.compiled import toolchain_variables
from tests.support.git import write_files
from touchstone.pipeline.runners.launch import run_tests
from touchstone.ports.sandbox import Command, Role, Supplies
from touchstone.sandbox.confinements import Landlock, ReadablePaths
from touchstone.sandbox.launcher import landlock
from touchstone.sandbox.sessions import ConfinedSandbox


def run_gate(folder, files, script, selection=None, *, cwd=".", cache=None, **env):
    """`script` is for the shell, or an argv. Each call has a new copy of the files."""
    work = Path(tempfile.mkdtemp(dir=folder))
    write_files(repo := work / "repo", files)
    sandbox = ConfinedSandbox(Landlock(ReadablePaths([], []), landlock.abi(), False), work)
    variables = toolchain_variables() | env
    readable = [Path(sys.prefix), Path(sys.base_prefix), *map(Path, variables["PATH"].split(os.pathsep))]
    supplies = Supplies(variables, [path for path in readable if path.is_dir()], [cache] if cache else [])
    with sandbox.session(repo, Role.GATE, supplies=supplies) as session:
        argv = ("sh", "-c", script) if isinstance(script, str) else script
        return run_tests(session, Command(argv, timeout=300, cwd=cwd), set(files), selection)


def outcomes(report):
    return {str(case.id): " ".join(filter(None, (case.outcome, case.cause))) for case in report.by_id.values()}
