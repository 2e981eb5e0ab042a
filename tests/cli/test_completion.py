"""Presses Tab in each real shell."""

import re
import shutil
import subprocess

import pytest

from tests.support.terminal import at_a_terminal
from touchstone.cli import completion

# What is typed, and what its last word becomes.
CASES = {
    "run-d": "run-due",
    "fleet inb": "inbox",
    "fleet logs --fo": "--follow",
    "config show --ef": "--effective",
    "init --provider gith": "github",
    "resume 3f9a app": "approve",
    "run --dr": "--dry-run",
    "validate --target web --js": "--json",
    "sync --compose --dr": "--dry-run",
    "sync --project my": "my file.toml",
    "restore my": "my file.toml",
    "fleet add sub": "subfolder",
    "status --config my": "my file.toml",
    "--config a.toml fleet inb": "inbox",
}
INTERACTIVE = {
    "bash": (["--norc", "-i"], "source ../_touchstone"),
    "zsh": (["-f", "-i"], "fpath=(${PWD:h} $fpath); autoload -U compinit; compinit -u"),
}
SHOWS_ITS_WORDS = """touchstone() { printf '<%s>' "$@"; echo EN''D; }"""


def prepare(shell, home):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (home / "_touchstone").write_text(completion.script(shell))
    (home / "work/subfolder").mkdir(parents=True)
    (home / "work/my file.toml").touch()
    return {"cwd": home / "work", "env": {"HOME": str(home), "PATH": "/usr/bin:/bin"}}


@pytest.mark.parametrize("shell", INTERACTIVE)
def test_tab_completes_commands_options_choices_and_files(shell, tmp_path):
    where, (flags, load), completed = prepare(shell, tmp_path), INTERACTIVE[shell], {}
    with at_a_terminal([shutil.which(shell), *flags], **where) as terminal:
        terminal.type(f"{load}; {SHOWS_ITS_WORDS}; touchstone\n")
        terminal.read("END")
        for typed in CASES:
            terminal.type(f"touchstone {typed}\t\n")
            completed[typed] = re.findall(r"<([^<>]*?)/?>", terminal.read("END"))[-1]
    assert completed == CASES


def test_fish_offers_the_same(tmp_path):
    where = prepare("fish", tmp_path)
    program = 'source ../_touchstone; for typed in $argv; echo (complete -C "touchstone $typed")[1]; end'
    command = [shutil.which("fish"), "--no-config", "-c", program, "--", *CASES]
    offers = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120, **where).stdout
    assert [line.partition("\t")[0].rstrip("/") for line in offers.splitlines()] == list(CASES.values())
