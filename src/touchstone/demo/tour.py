"""Creates a few small repositories, runs the real commands on them, and shows what came of them."""

import json
import os
import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import tomlkit
from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

from touchstone.config.schema import ForgeSettings
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.demo.examples import EXAMPLES, RECEIVER, SOURCE, Example
from touchstone.demo.hub import DemoHub, running_hub
from touchstone.demo.summary import describe_pull_request, describe_refusal, paragraph
from touchstone.fleet.names import PROJECT_FILE
from touchstone.forges.connect import connect
from touchstone.ports.forge import PullRequest
from touchstone.system import process
from touchstone.system.gitpython import open_git
from touchstone.system.mirror import BOT

_COMMAND_SECONDS = 300
_MATCHED = re.compile(r"searched for \S+, and found \d+ match\w*")


def tour(folder: Path, doing: Callable[[str], None]) -> Iterator[str]:
    create_fleet(folder)
    yield f"Created {len(EXAMPLES)} small repositories in {folder}."
    yield "No model is called: scripts play the agent, and a reviewer that approves everything."
    yield "The rest is the real pipeline and the real hub, on a local forge of bare repositories."
    doing("proposing and merging the fleet's settings")
    _run(folder, ["sync", "--pr"], {})
    for name in EXAMPLES:
        _merge_all(folder, name)
    doing("starting the hub")
    with running_hub(folder, _environment()) as hub:
        _join(folder, hub)
        for number, (name, example) in enumerate(EXAMPLES.items(), start=1):
            yield "\n" + paragraph(f"{number}. {name} {example.story}.") + "\n"
            doing(f"waking {name}")
            if name == RECEIVER:
                _merge_all(folder, SOURCE)
                _wake(folder, hub, SOURCE)
            yield textwrap.indent("\n".join(_outcome(folder, name, _wake(folder, hub, name))), "   ")
    dashboard = shlex.join([sys.argv[0], "dashboard", "--project", str(folder / PROJECT_FILE)])
    yield f"\nTo read each change in full, run:\n   {dashboard}"
    yield "To try a repository of your own, follow docs/single-repository.md."


def _join(folder: Path, hub: DemoHub) -> None:
    """A new hub grants nothing until every member has checked in. The first member does so in its own wake."""

    def check_in(name: str) -> None:
        _run(folder, ["--config", f"{name}/touchstone.toml", "reconcile"], hub.for_member(f"demo/{name}"))

    with ThreadPoolExecutor() as pool:
        list(pool.map(check_in, list(EXAMPLES)[1:]))


def _wake(folder: Path, hub: DemoHub, name: str) -> process.Completed:
    return _run(folder, ["--config", f"{name}/touchstone.toml", "run-due"], hub.for_member(f"demo/{name}"))


def _outcome(folder: Path, name: str, wake: process.Completed) -> Iterator[str]:
    if matched := _MATCHED.search(wake.stderr.decode(errors="replace")):
        yield f"Touchstone {matched[0]}."
    pulls = _open_pull_requests(folder, name)
    for pull in pulls:
        with open_git(folder / "origins" / f"{name}.git") as git:
            diff = git.diff(f"main...{pull.branch}", unified=0)
        yield from describe_pull_request(pull.title, pull.draft, pull.body, diff)
    if not pulls:
        yield from describe_refusal(wake.stdout.decode(errors="replace"))


def _merge_all(folder: Path, name: str) -> None:
    for pull in _open_pull_requests(folder, name):
        with open_git(folder / name) as git:
            git.pull("origin", pull.branch, ff_only=True)
            git.push("origin", "main")


def _environment() -> dict[str, str]:
    """The user's own Touchstone settings are for their repositories, not these."""
    return {name: value for name, value in os.environ.items() if not name.startswith("TOUCHSTONE_")}


def _run(folder: Path, args: Sequence[str], variables: dict[str, str]) -> process.Completed:
    argv = [sys.executable, "-m", "touchstone", *args]
    done = process.run(argv, env=_environment() | variables, cwd=folder, timeout=_COMMAND_SECONDS)
    if done.code not in (0, Blocked.exit_code):
        raise TouchstoneError("demo-failed", f"`touchstone {shlex.join(args)}` failed:\n{done.output}")
    return done


def _open_pull_requests(folder: Path, name: str) -> list[PullRequest]:
    return connect(ForgeSettings(provider="local"), str(folder / "origins" / f"{name}.git")).open_pull_requests()


def create_fleet(folder: Path) -> None:
    fixer = [sys.executable, str(shutil.copy(Path(__file__).with_name("fixer.py"), folder))]
    project = {
        "version": 1,
        "name": "demo",
        "defaults": {
            "forge": {"provider": "local"},
            "engine": {"name": "command", "argv": [*fixer, "ruff", str(find_ruff_bin())]},
            "loop": {"code": {"brief": "builtin:code-audit"}},
        },
        "member": {f"demo/{name}": _member(folder, name, example, fixer) for name, example in EXAMPLES.items()},
    }
    (folder / PROJECT_FILE).write_text(tomlkit.dumps(project), encoding="utf-8")
    for name, example in EXAMPLES.items():
        _create_repository(folder, name, {**example.files, "touchstone.toml": _own_configuration(name)})


def _member(folder: Path, name: str, example: Example, fixer: list[str]) -> dict[str, object]:
    # With no schedule, only the hub's rule can lead to a run.
    overrides: dict[str, object] = {} if name == RECEIVER else {"loop": {"code": {"schedule": "daily@03:00"}}}
    if example.script is None:
        return {"path": name, "overrides": overrides}
    script = folder / f"{name}.json"
    script.write_text(json.dumps(asdict(example.script), indent=2), encoding="utf-8")
    engine = {"argv": [*fixer, "edit", str(script)], "review_argv": [*fixer, "review", str(script)]}
    return {"path": name, "overrides": overrides | {"engine": engine}}


def _own_configuration(name: str) -> str:
    """The gate names this Python, as the machine may have no other."""
    gates = (["git", "diff", "--check"], [sys.executable, "-m", "unittest"])
    target = {"path": ".", "validation": [{"argv": argv, "enabled": True} for argv in gates]}
    return tomlkit.dumps({"version": 2, "state_dir": f"../state/{name}", "target": {name: target}})


def _create_repository(folder: Path, name: str, files: dict[str, str]) -> None:
    origin = folder / "origins" / f"{name}.git"
    with open_git(folder) as git:
        git.init("--bare", origin)
        git.clone(origin, name)
    for path, text in files.items():
        (folder / name / path).write_text(text, encoding="utf-8")
    with open_git(folder / name) as git:
        git.add(all=True)
        git(c=[f"user.name={BOT.name}", f"user.email={BOT.email}"]).commit(message=f"Start {name}")
        git.push("origin", "main")
        git.remote("set-head", "origin", "main")
