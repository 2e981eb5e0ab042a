import json

import pytest
import yaml

DEFAULTS = """\
version = 1
name = "fleet"
[defaults.engine]
name = "claude"
[defaults.loop.code]
brief = "builtin:code-audit"
"""


class Operator:
    """A folder with a project file, in which `sync --compose` is run."""

    def __init__(self, folder, touchstone):
        self.folder, self.touchstone = folder, touchstone

    def declare(self, members, more=""):
        """`members` maps a slug to its checkout, which is made."""
        for path in members.values():
            (self.folder / path).mkdir(parents=True, exist_ok=True)
        tables = "".join(f'[member."{slug}"]\npath = {json.dumps(path)}\n' for slug, path in members.items())
        (self.folder / "touchstone-project.toml").write_text(DEFAULTS + tables + more)

    def sync(self, *args, expect=0, env=None):
        return self.touchstone("sync", "--compose", *args, cwd=self.folder, expect=expect, env=env)

    def rendered(self, path="compose.yaml"):
        return yaml.safe_load((self.folder / path).read_text())

    def snapshot(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.rglob("*")}


@pytest.fixture
def operator(tmp_path, touchstone):
    (tmp_path / "fleet").mkdir()
    made = Operator(tmp_path / "fleet", touchstone)
    made.declare({"acme/app": "repos/app"})
    return made
