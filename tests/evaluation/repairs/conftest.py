"""A small repository with a history of fixes, and plans that try scripted systems on it."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import tomlkit
import yaml

from tests.support.cli import Touchstone
from tests.support.git import commit_files, git, make_checkout
from tests.support.member import APPROVES

TESTS = "import unittest\nimport app\n\n\nclass Case(unittest.TestCase):\n"
FIRST = {"add": "a - b", "half": "a // 2", "double": "a * 2"}
GATE = {
    "argv": [sys.executable, "-m", "unittest", "discover", "-s", "tests", "-t", "."],
    "capability": "application-test",
}


def source(functions):
    return "\n\n".join(f"def {name}(a, b=0):\n    return {body}\n" for name, body in functions.items())


def checks(*calls):
    return TESTS + "\n".join(
        f"    def test_{number}(self):\n        self.assertEqual(app.{call}, {result})\n"
        for number, (call, result) in enumerate(calls)
    )


@dataclass
class Benchmark:
    touchstone: Touchstone
    checkout: Path
    folder: Path
    commits: dict
    mined: str

    def __call__(self, *args, **options):
        return self.touchstone("eval", *args, cwd=self.folder.parent, **options)

    def tasks(self):
        return [json.loads(line) for line in (self.folder / "tasks.jsonl").read_text().splitlines()]

    def plan(self, name, systems, **params):
        packs = [
            {"id": each, "image": "builtin:repairs", "systems": {"system_under_test": each}, "params": params}
            for each in systems
        ]
        described = {each: {"type": "repair_agent", "params": systems[each]} for each in systems}
        plan = {"plan_name": name, "access_tier": "black_box", "systems": described, "packs": packs}
        (self.folder / f"{name}.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))
        return self.folder / f"{name}.yaml"


@pytest.fixture(scope="session")
def mined(tmp_path_factory):
    """Two commits make tasks: `add`, and then `half`."""
    root = tmp_path_factory.mktemp("benchmark")
    (root / "home").mkdir()
    functions, calls = dict(FIRST), [("double(2)", 4)]
    first = {"app.py": source(functions), "tests/__init__.py": "", "tests/test_app.py": checks(*calls)}
    checkout = make_checkout(root / "app", {**first, ".gitignore": "__pycache__\ntouchstone.toml\n"})
    git(checkout, "tag", "v1")
    commits = {}
    for name, message, change, call in [
        ("add", "Fix the sum\n\nIt subtracted.\n\nSigned-off-by: A <a@example.invalid>", "a + b", ("add(1, 2)", 3)),
        ("double", "Fix the style of double", "a + a", ("double(3)", 6)),
        ("triple", "Fix the lack of triple", "a * 3", ("triple(1)", 3)),
        ("half", "Fix halves of odd numbers", "a / 2", ("half(3)", 1.5)),
    ]:
        functions[name] = change
        calls.append(call)
        commits[name] = commit_files(
            checkout, {"app.py": source(functions), "tests/test_app.py": checks(*calls)}, message
        )
    both = f"{checks(*calls)}\n    def test_both(self):\n        self.assertEqual(app.double(0), 1)\n        app.ONE\n"
    named = source({**functions, "double": "a + a or ONE"}) + "\n\nONE = 1\n"
    commit_files(
        checkout, {"app.py": named, "tests/test_app.py": both}, "Fix zero, with a name that nobody could guess"
    )
    git(checkout, "tag", "--annotate", "--message", "Later", "v2")
    settings = {
        "version": 2,
        "forge": {"provider": "local"},
        "sandbox": {"mode": "none"},
        "engine": {"name": "command", "argv": ["true"], "review_argv": ["sh", "-c", APPROVES]},
        "loop": {"code": {"brief": "builtin:code-audit", "proof_runs": 1}},
        "target": {"app": {"path": ".", "validation": [GATE]}},
    }
    (checkout / "touchstone.toml").write_text(tomlkit.dumps(settings))
    touchstone = Touchstone(root / "home")
    done = touchstone("eval", "mine", "app", "--brief", "builtin:naming", cwd=root, expect=0)
    return Benchmark(touchstone, checkout, root / "evaluation", commits, done.output)
