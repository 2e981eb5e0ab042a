"""Plays the operator and the maintainer. All that it shows is the output of real commands."""

import os
import shlex
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

from touchstone.config.schema import ForgeSettings
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.demo.fleet import PROJECT_FILE, REPOSITORIES, create_fleet
from touchstone.forges.connect import connect
from touchstone.ports.forge import PullRequest
from touchstone.system import process
from touchstone.system.git import Git

_COMMAND_SECONDS = 300


def tour(folder: Path, doing: Callable[[str], None]) -> Iterator[str]:
    create_fleet(folder)
    yield f"Created {len(REPOSITORIES)} small repositories and {PROJECT_FILE} in {folder}."
    yield "The engine is ruff, removing unused imports. The forge is local: plain bare repositories."
    yield "\n1. The project file reaches each repository as a pull request, which the demo then merges.\n"
    yield from _touchstone(folder, doing, "sync", "--pr")
    for name in REPOSITORIES:
        for pull in _open_pull_requests(folder, name):
            Git(folder / name).raw("pull", "--quiet", "--ff-only", "origin", pull.branch)
            Git(folder / name).raw("push", "--quiet", "origin", "main")
    yield "\n2. Each repository wakes, as its container would."
    for name, (planted, _) in REPOSITORIES.items():
        yield f"\n   {name} {planted}.\n"
        yield from _touchstone(folder, doing, "--config", f"{name}/touchstone.toml", "run-due")
    yield "\n3. These proposals now wait for you."
    for name in REPOSITORIES:
        for pull in _open_pull_requests(folder, name):
            yield from _proposal(folder, name, pull)
    yield "\nNext:"
    status = shlex.join([sys.argv[0], "--config", f"{folder}/invoices/touchstone.toml", "status"])
    yield f"  Look around:         {status}"
    yield "  Run your own fleet:  write a touchstone-project.toml, then `touchstone sync --compose`;"
    yield "                       docs/fleet-tutorial.md has each step."


def _touchstone(folder: Path, doing: Callable[[str], None], *args: str) -> Iterator[str]:
    yield f"   $ touchstone {shlex.join(args)}"
    doing(f"running touchstone {shlex.join(args)}")
    # The user's own Touchstone settings are for their repositories, not these.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TOUCHSTONE_")}
    done = process.run(
        [sys.executable, "-m", "touchstone", *args], env=environment, cwd=folder, timeout=_COMMAND_SECONDS
    )
    if done.code not in (0, Blocked.exit_code):
        raise TouchstoneError("demo-failed", f"`touchstone {shlex.join(args)}` failed:\n{done.output}")
    yield _indented(done.stdout.decode(errors="replace").replace(f"{folder}/", ""))


def _open_pull_requests(folder: Path, name: str) -> list[PullRequest]:
    return connect(ForgeSettings(provider="local"), str(folder / "origins" / f"{name}.git")).open_pull_requests()


def _proposal(folder: Path, name: str, pull: PullRequest) -> Iterator[str]:
    yield f"\n   === {name}: {pull.title} ({'draft' if pull.draft else 'ready'}; {', '.join(pull.labels)})\n"
    yield _indented("\n".join(line for line in pull.body.splitlines() if line and not line.startswith("<!--")))
    yield ""
    yield _indented(Git(folder / "origins" / f"{name}.git").text("diff", "--unified=1", f"main...{pull.branch}"))


def _indented(text: str) -> str:
    return textwrap.indent(text.rstrip(), "   ")
