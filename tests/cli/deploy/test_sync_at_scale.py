import shutil

import tomlkit

from tests.support.forges.github.server import WriteLimit
from tests.support.forges.github.state import Repo
from tests.support.git import write_files


def test_many_members_of_a_rate_limiting_forge_are_proposed_once(touchstone, github_host, tmp_path, exhaustive):
    count = 100 if exhaustive else 20
    first, server = github_host.create(tmp_path / "app", {"README.md": "An app.\n"}), github_host.server
    for number in range(2, count + 1):
        folder = shutil.copytree(first.state.folder, tmp_path / f"{number}.git")
        server.repos.append(Repo(number, f"acme/app-{number}", folder))
    members = {repo.slug: {"url": f"{server.url}/{repo.slug}.git"} for repo in server.repos}
    defaults = {"forge": {"provider": "github"}, "loop": {"code": {"brief": "builtin:code-audit"}}}
    project = {"version": 1, "name": "acme", "defaults": defaults, "member": members}
    write_files(touchstone.home, {"touchstone-project.toml": tomlkit.dumps(project)})
    server.write_limit = limit = WriteLimit(burst=count * 2 // 5, seconds=1)

    assert touchstone("sync", "--pr", env=first.env, expect=0).stdout.count(": opened ") == count
    assert [len(repo.pulls) for repo in server.repos] == [1] * count
    assert (limit.refusals, limit.too_early) == (2, 0)

    pushes = server.pushes
    server.requests.clear()
    assert touchstone("sync", "--pr", env=first.env, expect=0).stdout.count(": already open ") == count
    assert {request.method for request in server.requests} == {"GET"} and server.pushes == pushes >= count
