import pytest

from tests.support.git import write_files
from touchstone.config.files import FolderFiles
from touchstone.config.loader import load
from touchstone.core.errors import ConfigError


@pytest.fixture
def config(tmp_path):
    """Loads a repository whose files are given as text. Its own starts on line 4 or, with both layers, 5."""

    def write_and_load(own="", *, fragment=None, generated=None, files=None, environment=None):
        links = 'generated = "generated.toml"\n' if generated is not None else ""
        links += 'extends = "fleet.toml"\n' if fragment is not None else ""
        forge = "# has its own forge\n" if "forge" in own else 'forge.slug = "acme/api"\n'
        layers = {
            "touchstone.toml": f"version = 2\n{forge}{links or chr(10)}{own}",
            "fleet.toml": fragment or "",
            "generated.toml": generated or "",
        }
        write_files(tmp_path, layers | (files or {}))
        return load(FolderFiles(tmp_path), environment=environment or {})

    return write_and_load


@pytest.fixture
def problems(config):
    def refused(*args, **kwargs):
        with pytest.raises(ConfigError) as refusal:
            config(*args, **kwargs)
        return refusal.value.problems

    return refused
