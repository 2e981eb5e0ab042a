"""The HTTP client under both servers' adapters, against a server that misbehaves."""

import socket
import time
from types import SimpleNamespace

import pytest

from tests.forges.page import Page, self_signed
from tests.support.forges.github.host import GitHub
from tests.support.forges.github.routing import Reply, error, invalid
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.forges.common import api
from touchstone.ports.forge import NewPullRequest

NEW = NewPullRequest("touchstone/fix", "main", "Fix it", "Because.")


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(api, "time", SimpleNamespace(sleep=waits.append))
    return waits


@pytest.fixture
def repository(github_host, tmp_path):
    repository = github_host.create(tmp_path / "app", {"README.md": "An app.\n"})
    repository.push({"a": "1"}, NEW.branch)
    return repository


@pytest.fixture
def forge(repository, connect_to):
    return connect_to(repository)


def creates(github_host):
    return sum(request.method == "POST" for request in github_host.requests)


def failure(call, *args):
    with pytest.raises(TouchstoneError) as caught:
        call(*args)
    return caught.value


@pytest.mark.parametrize("reply", [error(502, "Bad Gateway"), None], ids=["502", "dropped"])
def test_a_read_is_tried_a_few_times_and_then_left_for_later(github_host, forge, reply):
    github_host.fail("GET", "/pulls", reply, times=3)
    assert forge.open_pull_requests() == []

    github_host.fail("GET", "/pulls", reply, times=4)
    fault = failure(forge.open_pull_requests)
    assert isinstance(fault, Transient) and fault.code == "forge-unavailable"


@pytest.mark.parametrize(
    "reply",
    [error(502, "Bad Gateway"), None, invalid(code="custom", message="A pull request already exists")],
    ids=["502", "dropped", "raced"],
)
def test_a_create_that_took_effect_is_found_and_not_resent(github_host, forge, reply):
    github_host.fail("POST", "/pulls", reply, after_effect=True)

    assert forge.create_pull_request(NEW).number == 1
    assert creates(github_host) == 1


def test_a_create_that_failed_is_left_for_the_next_attempt(github_host, forge):
    github_host.fail("POST", "/pulls", error(502, "Bad Gateway"))

    assert isinstance(failure(forge.create_pull_request, NEW), Transient)
    assert creates(github_host) == 1
    assert forge.create_pull_request(NEW).number == 1


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (error(429, "Slow down", {"Retry-After": "7"}), 7),
        (error(403, "Slow down", {"Retry-After": "0"}), 1),
        (error(403, "You have exceeded a secondary rate limit"), 60),
        (invalid(code="custom", message="was submitted too quickly"), 60),
    ],
)
def test_a_short_rate_limit_is_waited_out(github_host, repository, forge, waits, reply, seconds):
    github_host.fail("POST", "/pulls", reply)

    forge.create_pull_request(NEW)

    assert waits == [seconds]
    assert len(repository.pull_requests()) == 1


@pytest.mark.parametrize(
    "reply",
    [
        error(429, "Slow down", {"Retry-After": "9" * 400}),
        error(403, "API rate limit exceeded", {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": 99_999_999_999}),
        error(503, "Down", {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}),
    ],
)
def test_no_stated_wait_is_longer_than_six_hours(github_host, forge, reply):
    github_host.fail("GET", "/pulls", reply)

    assert failure(forge.open_pull_requests).retry_after == 6 * 3600


def test_a_long_rate_limit_says_when_to_come_back(github_host, forge, waits):
    headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": int(time.time()) + 3000}
    github_host.fail("GET", "/pulls", error(403, "API rate limit exceeded", headers))

    fault = failure(forge.open_pull_requests)

    assert fault.code == "forge-rate-limited" and 2000 < fault.retry_after <= 3000
    assert waits == []


@pytest.mark.parametrize(("seconds", "expected"), [("40", [40]), ("2", [2, 2, 2])])
def test_a_limit_that_keeps_coming_is_not_waited_on_for_ever(github_host, forge, waits, seconds, expected):
    github_host.fail("GET", "/pulls", error(429, "Slow down", {"Retry-After": seconds}), times=100)

    assert failure(forge.open_pull_requests).code == "forge-rate-limited"
    assert waits == expected


def test_a_rejection_gives_the_servers_reason_as_plain_text(github_host, repository, forge):
    token = repository.env["GH_TOKEN"]
    github_host.fail("POST", "/pulls", invalid(code="custom", message=f"\x1b[31mNo\nway {token}"))

    fault = failure(forge.create_pull_request, NEW)

    assert fault.code == "forge-rejected" and "(Validation Failed: No way <redacted>)" in str(fault)


def test_neither_a_redirect_nor_a_next_page_leads_to_another_server(github_host, repository, forge, tmp_path):
    with GitHub(tmp_path) as other:
        elsewhere = f"{other.url}/api/v3/repos/{repository.slug}/pulls"
        github_host.fail("GET", "/pulls", error(301, "Moved", {"Location": elsewhere}))
        assert "set forge.url" in str(failure(forge.open_pull_requests))

        link = {"Link": f'<{elsewhere}?page=2>; rel="next"'}
        github_host.fail("GET", "/pulls", Reply(200, [{"number": 9}], link))
        assert [pull.number for pull in forge.open_pull_requests()] == [9]
        assert github_host.requests[-1].query == {"page": "2"}
        assert other.requests == []


def test_a_server_that_is_down_is_unavailable(repository, connect_to):
    with socket.socket() as unlistened:
        unlistened.bind(("127.0.0.1", 0))
        forge = connect_to(repository, url=f"http://127.0.0.1:{unlistened.getsockname()[1]}")
        assert failure(forge.open_pull_requests).code == "forge-unavailable"


def test_a_web_page_in_place_of_the_api_points_at_the_address(repository, connect_to):
    with Page() as page:
        assert "check forge.url" in str(failure(connect_to(repository, url=page.url).open_pull_requests))


def test_requests_go_through_the_proxy_that_the_environment_names(github_host, forge, monkeypatch):
    with Page() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        failure(forge.open_pull_requests)

    assert proxy.targets[0].startswith(f"{github_host.url}/api/v3/")
    assert github_host.requests == []


def test_a_private_certificate_is_trusted_only_through_its_variable(repository, connect_to, tmp_path, monkeypatch):
    certificate = self_signed(tmp_path / "server.pem")
    with Page(certificate) as page:
        assert "certificate" in str(failure(connect_to(repository, url=page.url).open_pull_requests))
        assert page.targets == []

        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        failure(connect_to(repository, url=page.url).open_pull_requests)
        assert len(page.targets) == 1

        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
        assert "SSL_CERT_FILE" in str(failure(connect_to(repository, url=page.url).open_pull_requests))
