import pytest
import tomlkit

from tests.support.git import write_files


@pytest.fixture
def sync(touchstone):
    """Writes a project of the given repositories and syncs it."""

    def run(*repositories, mode="--pr", expect=0, by="path", model="large", name="acme", signed_in=True, options=()):
        members = {
            each.slug: {
                by: str(each.checkout) if by == "path" else each.origin,
                "overrides": {"forge": each.forge_settings},
            }
            for each in repositories
        }
        defaults = {"engine": {"model": model}, "loop": {"code": {"brief": "builtin:code-audit"}}}
        project = {"version": 1, "name": name, "defaults": defaults, "member": members}
        write_files(touchstone.home, {"touchstone-project.toml": tomlkit.dumps(project)})
        return touchstone("sync", mode, *options, env=repositories[0].env if signed_in else {}, expect=expect)

    return run


@pytest.fixture
def repository(local_host, tmp_path):
    return local_host.create(tmp_path / "api", {"README.md": "Hello\n"})
