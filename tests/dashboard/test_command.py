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
def started(child):
    """The link that it prints."""
    with child:
        try:
            address = re.search(r"http://127\.0\.0\.1:\S+", child.stdout.readline())
            assert address, child.stderr.read()
            yield httpx2.URL(address[0])
        finally:
            child.terminate()


@contextlib.contextmanager
def reading(child):
    with started(child) as link, httpx2.Client(base_url=link.join("/"), trust_env=False) as client:
        client.get(link)
        yield client


def get(url, **request):
    return httpx2.get(url, trust_env=False, **request)


def test_with_no_password_only_the_printed_token_lets_a_reader_in(make_member):
    member = make_member()
    child = member.start("dashboard", "--port", "0", env={"TOUCHSTONE_DASHBOARD_PASSWORD": " "})
    with started(child) as link, started(member.start("dashboard", "--port", "0")) as another:
        token, anothers = link.params["token"], another.params["token"]
        for url in map(link.join, ("/", "/metrics", "/style.css", "/nothing")):
            for secret, admitted in ((token, True), (anothers, False), (token[:-1], False), ("", False)):
                bearer = {"Authorization": f"Bearer {secret}".strip()}
                answers = [get(url, auth=("", secret)), get(url, headers=bearer), get(url, params={"token": secret})]
                assert [answer.status_code != 401 for answer in answers] == [admitted] * 3
        assert "printed" in get(link.join("/")).text
        child.terminate()
        assert token not in child.stdout.read() + child.stderr.read()


def test_the_link_leaves_a_cookie_and_an_address_without_the_token(make_member):
    member = make_member()
    with (
        started(member.start("dashboard", "--port", "0")) as link,
        started(member.start("dashboard", "--port", "0")) as another,
        httpx2.Client(trust_env=False, follow_redirects=True) as browser,
    ):
        page = browser.get(link)
        assert (page.status_code, page.url) == (200, link.join("/"))
        cookie = page.history[0].headers["Set-Cookie"]
        assert "HttpOnly" in cookie
        assert link.params["token"] not in cookie + page.text
        assert browser.get(another.join("/")).status_code == 401
        assert browser.get(another.copy_add_param("member", "a/b")).url.query == b"member=a%2Fb"
        assert [browser.get(each.join("/metrics")).status_code for each in (link, another)] == [200, 200]
        pair = cookie.partition(";")[0]
        assert get(link.join("/"), headers={"Cookie": f'odd={{"a": 1}}; {pair}'}).status_code == 200
        assert get(link.join("/"), headers={"Cookie": pair[:-1]}).status_code == 401


def test_a_repositorys_run_is_shown_behind_its_password(make_member):
    member = make_member()
    with reading(member.start("dashboard", "--port", "0")) as client:
        assert "<code>touchstone run code --dry-run</code>" in client.get("/").text
    member("run-due", expect=0)
    (found,) = member.status()["findings"]
    password = {"TOUCHSTONE_DASHBOARD_PASSWORD": "made-up-password"}
    with reading(member.start("dashboard", "--port", "0", env=password)) as client:
        assert client.get("/metrics").status_code == 401
        page = client.get("/", auth=("me", "made-up-password")).text
        address = re.search(r'href="(change[^"]+)"', page)[1].replace("&amp;", "&")
        assert "return a + b" in client.get(address, auth=("me", "made-up-password")).text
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
