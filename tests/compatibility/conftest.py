"""Puts what a release stored back in place, with git and files alone."""

import json
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from tests.support.forges.local_forge import LocalRepository
from tests.support.git import git
from tests.support.member import Member


class Release:
    """One folder from `make_fixtures.py`."""

    def __init__(self, folder):
        self.folder, self.facts = folder, json.loads((folder / "facts.json").read_text())
        self.key = {"TOUCHSTONE_STATE_KEY": "made-up-state-key-of-some-length"}
        self.soon_after = (datetime.fromisoformat(self.facts["made_at"]) + timedelta(minutes=1)).isoformat()

    def json(self, name):
        return json.loads((self.folder / name).read_text())

    def id_of(self, loop):
        return next(finding["id"] for finding in self.json("status.json")["findings"] if finding["loop"] == loop)

    def forge(self, checkout, part="."):
        """Its local forge, with every ref and pull request, and a checkout of it."""
        forge = LocalRepository("acme/app", "main", {"provider": "local"}, {})
        forge.origin, forge.checkout, forge.clone = f"{checkout}.git", checkout, checkout.with_name("person")
        git(checkout.parent, "clone", "--quiet", "--mirror", self.folder / part / "origin.bundle", forge.origin)
        git(forge.origin, "config", "--remove-section", "remote.origin")
        shutil.copytree(self.folder / part / "proposals", forge.proposals)
        for place in (forge.checkout, forge.clone):
            git(checkout.parent, "clone", "--quiet", forge.origin, place)
        return forge


@pytest.fixture(params=sorted(file.parent for file in Path(__file__).parent.glob("*/facts.json")), ids=lambda p: p.name)
def release(request):
    return Release(request.param)


@pytest.fixture
def stateless(release, touchstone, tmp_path):
    """The release's repository and touchstone.toml, a minute later, with no state folder."""
    member = Member(touchstone, release.forge(tmp_path / "app"), tmp_path / "state")
    shutil.copy(release.folder / "touchstone.toml", member.checkout)
    member.env["TEST_NOW"] = release.soon_after
    return member


@pytest.fixture
def member(release, stateless):
    shutil.copytree(release.folder / "state", stateless.state)
    return stateless
