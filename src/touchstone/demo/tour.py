"""Creates a few small repositories, runs the real commands on them, and shows the output."""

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
from touchstone.forges.connect import connect
from touchstone.ports.forge import PullRequest
from touchstone.system import process
from touchstone.system.gitpython import open_git
from touchstone.system.mirror import BOT

_COMMAND_SECONDS = 300
PROJECT_FILE = "touchstone-project.toml"
_WIDTH = 100
# What the demo shows of a pull request's body, less the frames of tracebacks and the Markdown.
_SHOWN = re.compile(r"^> .*?$|^### (?:Proof|Review).*?(?=^### |^---|^To replay|^<details>|\Z)", re.M | re.S)
_SEARCHED = re.compile(r"^\S+ (\S+: searched for .*\n)", re.M)
_TRACEBACK = re.compile(r"^Traceback .*?^(\w*Error\b[^\n]*).*?^```$", re.M | re.S)
_MARKUP = re.compile(r"^```.*$|^### |^> |\*\*|\\(?=[_*\[\]])", re.M)


def tour(folder: Path, doing: Callable[[str], None]) -> Iterator[str]:
    create_fleet(folder)
    yield f"Created {len(EXAMPLES)} small repositories and {PROJECT_FILE} in {folder}."
    yield "No model is called: scripts play the agent, and a reviewer that approves everything."
    yield "The rest is the real pipeline and the real hub, on a local forge of bare repositories."
    yield "\n1. The project file reaches each repository as a pull request, which the demo then merges.\n"
    yield from _touchstone(folder, doing, "sync", "--pr")
    for name in EXAMPLES:
        _merge_all(folder, name)
    doing("starting the hub")
    with running_hub(folder, _environment()) as hub:
        _join(folder, hub)
        for number, (name, example) in enumerate(EXAMPLES.items(), start=2):
            yield "\n" + textwrap.fill(f"{number}. {name} {example.story}.", _WIDTH, subsequent_indent="   ") + "\n"
            if name == RECEIVER:
                _merge_all(folder, SOURCE)
                yield from _wake(folder, doing, hub, SOURCE)
            yield from _wake(folder, doing, hub, name)
    yield "\nNext:"
    status = shlex.join([sys.argv[0], "--config", f"{folder}/invoices/touchstone.toml", "status"])
    dashboard = shlex.join([sys.argv[0], "dashboard", "--project", str(folder / PROJECT_FILE)])
    yield f"  See each change:     {dashboard}"
    yield "                       or `touchstone dashboard` in that folder. It needs no Docker."
    yield f"  Look around:         {status}"
    yield "  Run your own fleet:  write a touchstone-project.toml, then `touchstone sync --compose`;"
    yield "                       docs/fleet-tutorial.md has each step."


def _join(folder: Path, hub: DemoHub) -> None:
    """A new hub grants nothing until it has heard from every member. The first to run speaks for itself."""

    def check_in(name: str) -> None:
        _run(folder, ["--config", f"{name}/touchstone.toml", "reconcile"], hub.for_member(f"demo/{name}"))

    with ThreadPoolExecutor() as pool:
        list(pool.map(check_in, list(EXAMPLES)[1:]))


def _wake(folder: Path, doing: Callable[[str], None], hub: DemoHub, name: str) -> Iterator[str]:
    variables = hub.for_member(f"demo/{name}")
    yield from _touchstone(folder, doing, "--config", f"{name}/touchstone.toml", "run-due", **variables)
    for pull in _open_pull_requests(folder, name):
        yield from _proposal(folder, name, pull)


def _merge_all(folder: Path, name: str) -> None:
    for pull in _open_pull_requests(folder, name):
        with open_git(folder / name) as git:
            git.pull("origin", pull.branch, ff_only=True)
            git.push("origin", "main")


def _environment() -> dict[str, str]:
    """The user's own Touchstone settings are for their repositories, not these."""
    return {name: value for name, value in os.environ.items() if not name.startswith("TOUCHSTONE_")}


def _touchstone(folder: Path, doing: Callable[[str], None], *args: str, **variables: str) -> Iterator[str]:
    yield f"   $ touchstone {shlex.join(args)}"
    doing(f"running touchstone {shlex.join(args)}")
    done = _run(folder, args, variables)
    searches = _SEARCHED.findall(done.stderr.decode(errors="replace"))[:1]
    if said := "".join([*searches, done.stdout.decode(errors="replace")]):
        yield _indented(said.replace(f"{folder}/", ""))


def _run(folder: Path, args: Sequence[str], variables: dict[str, str]) -> process.Completed:
    argv = [sys.executable, "-m", "touchstone", *args]
    done = process.run(argv, env=_environment() | variables, cwd=folder, timeout=_COMMAND_SECONDS)
    if done.code not in (0, Blocked.exit_code):
        raise TouchstoneError("demo-failed", f"`touchstone {shlex.join(args)}` failed:\n{done.output}")
    return done


def _open_pull_requests(folder: Path, name: str) -> list[PullRequest]:
    return connect(ForgeSettings(provider="local"), str(folder / "origins" / f"{name}.git")).open_pull_requests()


def _proposal(folder: Path, name: str, pull: PullRequest) -> Iterator[str]:
    yield f"\n   === {'DRAFT' if pull.draft else 'READY'}: {pull.title}\n"
    with open_git(folder / "origins" / f"{name}.git") as git:
        diff = git.diff(f"main...{pull.branch}", unified=0)
    changed = (line.removeprefix("+++ b/") for line in diff.splitlines() if re.match(r"(?!---)[-+].", line))
    yield _indented("\n".join(changed))
    for part in _SHOWN.findall(pull.body):
        lines = _MARKUP.sub("", _TRACEBACK.sub(r"\1", part)).splitlines()
        yield "\n" + _indented("\n".join(textwrap.fill(line, _WIDTH) for line in lines if line.strip()))


def _indented(text: str) -> str:
    return textwrap.indent(text.rstrip(), "   ")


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
