"""Creates three small repositories, runs the real commands on them, and shows the output."""

import os
import shlex
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import tomlkit
from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

from touchstone.config.schema import ForgeSettings
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.forges.connect import connect
from touchstone.ports.forge import PullRequest
from touchstone.system import process
from touchstone.system.gitpython import open_git
from touchstone.system.mirror import BOT

_COMMAND_SECONDS = 300
PROJECT_FILE = "touchstone-project.toml"


def _test(module: str, claim: str) -> str:
    body = f"    def test_it(self):\n        self.assertTrue({claim})\n"
    return f"import unittest\n\nimport {module}\n\n\nclass Test(unittest.TestCase):\n{body}"


# Each repository's name, the problem planted in it, and its files.
REPOSITORIES = {
    "invoices": (
        "has two imports that nothing uses",
        {
            "invoice.py": "import json\nimport os\nfrom decimal import Decimal\n\n\n"
            "def total(prices):\n    return sum(map(Decimal, prices))\n",
            "test_invoice.py": _test("invoice", 'str(invoice.total(["0.10", "0.20"])) == "0.30"'),
        },
    ),
    "warehouse": (
        "has one in a database migration, which is a protected path",
        {
            "migrations/add_shelves.py": 'import sys\n\nSTATEMENT = "ALTER TABLE items ADD shelf TEXT"\n',
            "stock.py": "def remaining(held, sold):\n    return max(held - sold, 0)\n",
            "test_stock.py": _test("stock", "stock.remaining(2, 5) == 0"),
        },
    ),
    "reports": (
        "has one that only looks unused: removing it breaks a test",
        {
            "formats.py": "KNOWN = []\n",
            "csv_format.py": 'import formats\n\nformats.KNOWN.append("csv")\n',
            "report.py": "import csv_format\nimport formats\n\n\n"
            "def can_write(name):\n    return name in formats.KNOWN\n",
            "test_report.py": _test("report", 'report.can_write("csv")'),
        },
    ),
}


def tour(folder: Path, doing: Callable[[str], None]) -> Iterator[str]:
    create_fleet(folder)
    yield f"Created {len(REPOSITORIES)} small repositories and {PROJECT_FILE} in {folder}."
    yield "The engine is ruff, removing unused imports. The forge is local: plain bare repositories."
    yield "\n1. The project file reaches each repository as a pull request, which the demo then merges.\n"
    yield from _touchstone(folder, doing, "sync", "--pr")
    for name in REPOSITORIES:
        for pull in _open_pull_requests(folder, name):
            with open_git(folder / name) as git:
                git.pull("origin", pull.branch, ff_only=True)
                git.push("origin", "main")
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
    with open_git(folder / "origins" / f"{name}.git") as git:
        diff = git.diff(f"main...{pull.branch}", unified=1)
    yield _indented(diff)


def _indented(text: str) -> str:
    return textwrap.indent(text.rstrip(), "   ")


def create_fleet(folder: Path) -> None:
    fixer = [sys.executable, str(shutil.copy(Path(__file__).with_name("fixer.py"), folder))]
    engine = {
        "name": "command",
        "argv": [*fixer, "fix", str(find_ruff_bin())],
        "review_argv": [*fixer, "review"],
    }
    project = {
        "version": 1,
        "name": "demo",
        "defaults": {
            "forge": {"provider": "local"},
            "engine": engine,
            "loop": {"imports": {"brief": "builtin:code-audit", "schedule": "daily@03:00"}},
        },
        "member": {f"demo/{name}": {"path": name} for name in REPOSITORIES},
    }
    (folder / PROJECT_FILE).write_text(tomlkit.dumps(project), encoding="utf-8")
    for name, (_, files) in REPOSITORIES.items():
        _create_repository(folder, name, {**files, "touchstone.toml": _own_configuration(name)})


def _own_configuration(name: str) -> str:
    """Only a repository can enable a gate that runs its code."""
    gates = (["git", "diff", "--check"], [sys.executable, "-m", "unittest"])
    target = {"path": ".", "validation": [{"argv": argv, "enabled": True} for argv in gates]}
    return tomlkit.dumps({"version": 2, "state_dir": f"../state/{name}", "target": {name: target}})


def _create_repository(folder: Path, name: str, files: dict[str, str]) -> None:
    origin = folder / "origins" / f"{name}.git"
    with open_git(folder) as git:
        git.init("--bare", origin)
        git.clone(origin, name)
    for path, text in files.items():
        (folder / name / path).parent.mkdir(exist_ok=True)
        (folder / name / path).write_text(text, encoding="utf-8")
    with open_git(folder / name) as git:
        git.add(all=True)
        git(c=[f"user.name={BOT.name}", f"user.email={BOT.email}"]).commit(message=f"Start {name}")
        git.push("origin", "main")
        git.remote("set-head", "origin", "main")
