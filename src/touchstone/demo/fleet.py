"""Creates the demo's repositories and its project file."""

import shutil
import sys
from pathlib import Path

import tomlkit
from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

from touchstone.system import clock
from touchstone.system.git import Git
from touchstone.system.mirror import Mirror

PROJECT_FILE = "touchstone-project.toml"


def _test(module: str, claim: str) -> str:
    body = f"    def test_it(self):\n        self.assertTrue({claim})\n"
    return f"import unittest\n\nimport {module}\n\n\nclass Test(unittest.TestCase):\n{body}"


# Each name has what is planted in that repository, and its files.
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
    Git(folder).raw("init", "--quiet", "--bare", str(origin))
    bare = Mirror(origin)
    tree = bare.tree_with_files(None, {path: text.encode() for path, text in files.items()})
    bare.point("refs/heads/main", bare.commit(tree, None, f"Start {name}\n", clock.now()))
    Git(folder).raw("clone", "--quiet", str(origin), name)
