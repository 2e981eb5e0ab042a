import contextlib
import re

import httpx2

from tests.dashboard.fleets import serving

PROJECT = """version = 1
name = "mine"
[defaults.engine]
name = "claude"
[defaults.loop.code]
brief = "builtin:code-audit"
[member."example-org/api"]
url = "https://forge.example/example-org/api.git"
"""


@contextlib.contextmanager
def reading(child):
    with child:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", child.stdout.readline())
            assert address, child.stderr.read()
            with httpx2.Client(base_url=address[0], trust_env=False) as client:
                yield client
        finally:
            child.terminate()


def test_a_repositorys_run_is_shown_behind_its_password(make_member):
    member = make_member()
    member("run-due", expect=0)
    (found,) = member.status()["findings"]
    password = {"TOUCHSTONE_DASHBOARD_PASSWORD": "made-up-password"}
    with reading(member.start("dashboard", "--port", "0", env=password)) as client:
        assert client.get("/metrics").status_code == 401
        page = client.get("/", auth=("me", "made-up-password")).text
    assert found["title"] in page
    assert "1 thing needs you" in page


def test_a_project_file_here_means_the_fleet_even_without_docker(touchstone, tmp_path):
    (touchstone.home / "touchstone-project.toml").write_text(PROJECT)
    no_docker = {"DOCKER_HOST": f"unix://{tmp_path}/none"}
    with reading(touchstone.start("dashboard", "--port", "0", env=no_docker)) as client:
        assert "Docker" in client.get("/").text
        assert 'member_ok{member="example-org/api"} 0' in client.get("/metrics").text


def test_it_refuses_to_start_and_names_the_fix(touchstone):
    assert "TOUCHSTONE_DASHBOARD_PASSWORD" in touchstone("dashboard", "--host", "0.0.0.0", expect=2).stderr
    assert "touchstone.toml" in touchstone("dashboard", "--port", "0", expect=78).stderr
    with serving([]) as url:
        assert "--port" in touchstone("dashboard", "--port", httpx2.URL(url).port, expect=1).stderr
