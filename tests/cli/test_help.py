import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from touchstone.cli import reference
from touchstone.cli.dispatch import dispatch
from touchstone.cli.reference import walk, whole_parser


@pytest.fixture
def answer(monkeypatch, capsys):
    def ask(*words):
        monkeypatch.setattr(sys, "argv", list(words))
        with pytest.raises(SystemExit) as stop:
            dispatch()
        return stop.value.code, "".join(capsys.readouterr())

    return ask


def test_every_help_ends_with_examples_that_parse(answer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("first").mkdir()
    for name in ("plan.yaml", "card.yaml"):
        Path(name).touch()
    root = whole_parser()
    for parser, _ in walk(root):
        code, text = answer(*parser.prog.split(), "--help")
        examples = text.partition("\nExamples:\n")[2].splitlines()
        assert code == 0 and examples, parser.prog
        for example in examples:
            assert example.strip().startswith(parser.prog)
            root.parse_args(shlex.split(example)[1:])


def test_help_groups_the_commands_by_task(answer):
    section = answer("touchstone", "--help")[1].partition("Manage a fleet:\n")[2].partition("\n\n")[0]
    assert [line.split()[0] for line in section.splitlines()] == ["fleet", "sync", "hub", "image"]


@pytest.mark.parametrize(("typed", "nearest"), [("stauts", "status"), ("fleet lgos", "logs"), ("zzzz", None)])
def test_an_unknown_command_suggests_the_nearest(answer, typed, nearest):
    code, text = answer("touchstone", *typed.split())
    assert code == 2 and "--help` lists the commands" in text
    assert f'did you mean "{nearest}"' in text if nearest else "did you mean" not in text


def test_the_command_reference_is_current():
    saved = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    assert saved == reference.page() + "\n", "run: python -m touchstone.cli.reference > docs/commands.md"


def test_an_ordinary_command_loads_neither_help_nor_completion(tmp_path):
    program = "import sys; from touchstone.cli.main import main; main(); print(*sys.modules)"
    command = [sys.executable, "-c", program, "config", "schema"]
    loaded = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.split()
    assert "touchstone.cli.configure.config" in loaded
    assert not {"shtab", "touchstone.cli.guidance", "touchstone.cli.reference", "touchstone.cli.repository.run"} & set(
        loaded
    )
