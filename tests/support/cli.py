"""Runs the installed `touchstone` command with a cleared environment and a throwaway home."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

BIN = Path(sys.executable).parent


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr

    def json(self):
        return json.loads(self.stdout)


class Touchstone:
    def __init__(self, home):
        self.home = home
        self.env = {
            "PATH": f"{BIN}{os.pathsep}/usr/local/bin:/usr/bin:/bin",
            "HOME": str(home),
            "LANG": "C.UTF-8",
        }

    def start(self, *args, cwd=None, env=None):
        return subprocess.Popen(
            [BIN / "touchstone", *map(str, args)],
            cwd=cwd or self.home,
            env={**self.env, **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, *args, cwd=None, env=None, stdin="", expect=None):
        with self.start(*args, cwd=cwd, env=env) as child:
            try:
                stdout, stderr = child.communicate(stdin, timeout=600)
            finally:
                child.kill()
        result = Result(child.returncode, stdout, stderr)
        assert expect in (None, result.code), f"exit {result.code}\n{result.output}"
        return result


@pytest.fixture
def touchstone(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    return Touchstone(home)
