"""The rules of docs/architecture.md that import-linter cannot check."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import BIN
from tests.support.member import FINDS_NOTHING
from touchstone.forges.gitea.client import Gitea
from touchstone.ports.forge import ForgeAdmin, ForgeWriter, IssueWriter, read_only
from touchstone.system.mirror import Mirror

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src/touchstone"
SQL = re.compile(r"\b(SELECT .* FROM|INSERT (OR \w+ )?INTO|UPDATE \w+ SET|DELETE FROM)\b", re.DOTALL)
WAKE = """
import sys
before = set(sys.modules)
from touchstone.cli.main import main
main()
print(*set(sys.modules) - before)
"""
STAGES = ("run", "admit", "prepare", "analyze", "verify", "publish", "record")


def loaded_by_a_wake(member):
    env = {**member.touchstone.env, **member.env}
    argv = [sys.executable, "-c", WAKE, "run-due"]
    done = subprocess.run(argv, cwd=member.checkout, env=env, capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_a_wake_loads_the_stages_only_for_a_job_and_next_to_nothing_once_it_is_cached(make_member):
    member = make_member(FINDS_NOTHING, loop={"code": {"schedule": "weekly@MON,02:00"}})
    stages = {f"touchstone.pipeline.{name}" for name in STAGES}

    with_a_job, full, cached = (loaded_by_a_wake(member) for _ in range(3))

    assert stages <= with_a_job
    assert "touchstone.worker.wake" in full and not stages & full
    ours = {name for name in cached if name.startswith("touchstone")}
    assert len(ours) == 5
    assert {name.partition(".")[0] for name in cached - ours} <= sys.stdlib_module_names


def test_sql_stays_in_state():
    def has_sql(file):
        texts = (node.value for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Constant))
        return any(isinstance(text, str) and SQL.search(text) for text in texts)

    assert {file.relative_to(SOURCE).parts[0] for file in SOURCE.rglob("*.py") if has_sql(file)} == {"state"}


def test_no_folder_holds_much_over_twenty_modules():
    sizes = {folder.parent.name: len(list(folder.parent.glob("[!_]*.py"))) for folder in SOURCE.rglob("__init__.py")}

    assert {name: size for name, size in sizes.items() if size > 22} == {}


def test_the_forge_of_a_stage_that_reads_can_neither_write_nor_push(tmp_path):
    forge = Gitea("https://git.example.invalid", "acme/app", "made-up-token")
    writes = {
        name for kind in (ForgeWriter, ForgeAdmin, IssueWriter) for name in vars(kind) if not name.startswith("_")
    }

    reader = read_only(forge)

    assert all(hasattr(forge, name) for name in writes)
    assert [name for name in writes if hasattr(reader, name)] == []
    with pytest.raises(AssertionError, match="only reads"):
        Mirror(tmp_path).delete_branch(reader.remote(), "main", "0" * 40)


def test_handing_a_whole_forge_to_a_stage_that_reads_is_a_type_error(tmp_path):
    (tmp_path / "wrong.py").write_text(
        "from touchstone.core.run_state import Analyzing\n"
        "from touchstone.pipeline.admit import admit\n"
        "from touchstone.pipeline.services import Services\n"
        "def both(state: Analyzing, run: Services) -> None:\n"
        "    admit(state, run.forge_reader, run.source, run.harness, run.control, run.recorder)\n"
        "    admit(state, run.forge_writer, run.source, run.harness, run.control, run.recorder)\n"
    )

    done = subprocess.run([BIN / "mypy", tmp_path / "wrong.py"], cwd=ROOT, capture_output=True, text=True)

    assert re.findall(r"wrong.py:(\d+): error.*\[(.*)\]", done.stdout) == [("6", "arg-type")]
