import json

import pytest

from tests.support.git import git, write_files
from touchstone.stacks.detect import detect
from touchstone.stacks.tree import CheckoutTree


class Found:
    """A detection, with its targets by path."""

    def __init__(self, detection):
        self.detection = detection
        self.targets = {target.path: target for target in detection.targets}
        self.excluded = {each.path: each.reason for each in detection.excluded}
        self.warnings = [(warning.code, warning.path) for warning in detection.warnings]
        paths = {target.id: target.path for target in detection.targets}
        self.edges = {(target.path, paths[name]) for target in detection.targets for name in target.dependencies}

    def __getitem__(self, path):
        return self.targets[path]

    def gates(self, path="."):
        return [" ".join(gate.argv) for gate in self[path].validation[1:]]

    def verdict(self, profile, path="."):
        return next(((m.verdict, m.detected_version) for m in self[path].matches if m.profile == profile), None)


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "repository"
    folder.mkdir()
    git(folder, "init", "--quiet")
    return folder


@pytest.fixture
def scan(checkout):
    """Adds files to the checkout, with a dict as JSON, and detects."""

    def scan(files, **choices):
        write_files(checkout, {name: json.dumps(c) if isinstance(c, dict) else c for name, c in files.items()})
        return Found(detect(CheckoutTree(checkout), **choices))

    return scan
