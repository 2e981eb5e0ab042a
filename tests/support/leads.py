"""A small repository with a real linter, whose leads are found and checked in this process."""

import shutil
import sys
from pathlib import Path

import pytest
import tomlkit

from tests.support.git import git, make_checkout, write_files
from touchstone.config.loader import load_file
from touchstone.config.loop import Loop
from touchstone.context.repository_map.commits import CommitMapper
from touchstone.core.leads import Search
from touchstone.core.run_state import Admission
from touchstone.pipeline.leads.finder import LeadFinder
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.workspace import Workspace
from touchstone.sandbox.confinements import Unconfined
from touchstone.sandbox.sessions import ConfinedSandbox
from touchstone.sources.sarif.command import SarifCommand
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror


class Linted:
    def __init__(self, folder, files, source=None, **loop):
        if source and source["kind"] == "eslint" and not shutil.which("eslint"):
            pytest.skip("eslint is not installed")
        self.folder, self.checkout = folder, folder / "app"
        make_checkout(self.checkout, files)
        loop |= {"source": source} if source else {"brief": "builtin:code-audit"}
        settings = {"version": 2, "forge": {"provider": "local"}, "loop": {"lint": loop}}
        (folder / "touchstone.toml").write_text(tomlkit.dumps(settings))
        (folder / "work").mkdir()
        self.loop = Loop("lint", load_file(folder / "touchstone.toml"), None)
        self.mirror = Mirror(self.checkout / ".git")
        self._open()

    def _open(self):
        self.base, source = git(self.checkout, "rev-parse", "HEAD").strip(), self.loop.settings.source
        workspace = Workspace(self.mirror, ConfinedSandbox(Unconfined(), self.folder / "work"))
        baseline, mapper = Baseline(workspace, self.base, []), CommitMapper(self.mirror, self.folder / "maps")
        scanner = source and SarifCommand(source, {})
        self.finder = LeadFinder(self.loop, self.base, workspace, lambda: baseline, scanner, mapper)

    def find(self, taken=(), rule=None, assignment=None):
        search = Search(source="search" if rule else "sarif", rule=rule, taken=frozenset(taken))
        return self.finder.find(Admission(base_branch="main", base=self.base, search=search, assignment=assignment))

    def changes(self, files):
        """None removes a file."""
        contents = {path: None if text is None else text.encode() for path, text in files.items()}
        return Changes(self.mirror, self.base, self.mirror.tree_with_files(self.base, contents))

    def check(self, files, lead=None):
        return self.finder.check(lead or self.find().leads[0], self.changes(files))

    def commit(self, files):
        write_files(self.checkout, {path: text for path, text in files.items() if text is not None})
        for path in (path for path, text in files.items() if text is None):
            (self.checkout / path).unlink()
        git(self.checkout, "add", "--all")
        git(self.checkout, "commit", "--quiet", "--message", "Go on")
        self._open()


RUFF = str(Path(sys.executable).with_name("ruff"))
