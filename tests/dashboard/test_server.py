import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.dashboard.fleets import finding, fleet, member, run, serving, tally
from touchstone.core.errors import TouchstoneError, UsageError
from touchstone.core.reporting.report import MemberView
from touchstone.dashboard.access import Access
from touchstone.dashboard.metrics import METRICS
from touchstone.system.resources import PACKAGE

PASSWORD = "made-up: pässword"


@pytest.fixture(scope="module")
def client():
    with httpx2.Client(trust_env=False, auth=("", PASSWORD)) as client:
        yield client


@pytest.mark.parametrize("path", ["", "metrics", "style.css"])
def test_the_password_guards_every_path(client, path):
    with serving(fleet(1), password=PASSWORD) as url:
        assert client.get(url + path, auth=("anyone", PASSWORD)).status_code == 200
        bearer = {"Authorization": f"Bearer {PASSWORD}".encode()}
        assert client.get(url + path, auth=None, headers=bearer).status_code == 200
        for wrong in (
            {},
            {"auth": ("anyone", PASSWORD[:-1])},
            {"headers": {"Authorization": "Basic a"}},
            {"params": {"token": PASSWORD}},
        ):
            answer = client.get(url + path, **{"auth": None, **wrong})
            assert (answer.status_code, answer.headers["WWW-Authenticate"][:5]) == (401, "Basic")
            assert "example-org" not in answer.text


@pytest.mark.parametrize(
    ("host", "by_default", "behind_a_proxy"),
    [
        ("LOCALHOST:9000", 200, 200),
        ("[::1]:9000", 200, 200),
        ("Fleet.example.", 403, 200),
        ("192.0.2.7:8765", 403, 200),
        ("other.example", 403, 403),
        ("localhost.other.example", 403, 403),
        ("127.0.0.1.other.example", 403, 403),
        ("", 403, 403),
    ],
)
def test_only_known_host_names_are_answered(client, host, by_default, behind_a_proxy):
    request = {"headers": {"Host": host, "X-Forwarded-Host": "localhost"}, "auth": ("", PASSWORD)}
    with serving([], token=PASSWORD) as link, serving([], password=PASSWORD, names={"fleet.example"}) as proxied:
        urls = (link.partition("?")[0], proxied)
        assert [client.get(url, **request).status_code for url in urls] == [by_default, behind_a_proxy]


@pytest.mark.parametrize(("address", "names"), [("0.0.0.0", []), ("::", []), ("127.0.0.1", ["fleet.example"])])
def test_going_beyond_this_machine_needs_a_password(address, names):
    Access(PASSWORD, frozenset(names)).check_exposure(address)
    with pytest.raises(UsageError, match="TOUCHSTONE_DASHBOARD_PASSWORD"):
        Access(None, frozenset(names)).check_exposure(address)


def test_it_only_reads_and_allows_no_script(client):
    with serving(fleet(2), password=PASSWORD) as url:
        assert client.head(url).headers["Content-Security-Policy"].startswith("default-src 'none'; style-src 'self';")
        assert client.post(url).status_code == 501
        assert {client.get(url + path).status_code for path in ("dashboard.html.j2", "?member=a/b")} == {404}


def test_unreadable_state_is_named_and_then_recovers(client):
    faults = [TouchstoneError("state-damaged", "the database is damaged")]

    def source():
        if faults:
            raise faults.pop()
        return fleet(1)

    with serving(source, password=PASSWORD) as url:
        answer = client.get(url)
        assert (answer.status_code, "the database is damaged" in answer.text) == (503, True)
        assert "example-org/api" in client.get(url).text


@pytest.mark.parametrize(("seconds", "surveys"), [(3600, 1), (0, 2)])
def test_a_survey_is_shared_until_it_is_old(client, seconds, surveys):
    made = []
    with serving(lambda: made.append(1) or [], cache_seconds=seconds, password=PASSWORD) as url:
        client.get(url)
        client.get(url + "metrics")
    assert len(made) == surveys


def test_prometheus_reads_the_metrics(client):
    name = 'odd "name"\\n\n} 1'
    tallies = [tally(29, tokens=9, unpriced_tokens=4, cost_usd=1.25, merged=2), tally(30, cost_usd=50)]
    busy = member(name, "failing", runs=[run(1, "failed", "r", "d")], findings=[finding()], tallies=tallies)
    with serving([busy, MemberView(name="gone", health="missing")], password=PASSWORD) as url:
        families = list(text_string_to_metric_families(client.get(url + "metrics").text))
    found = {(s.name.removeprefix("touchstone_"), *s.labels.values()): s.value for f in families for s in f.samples}
    expected = {
        ("member_ok", name): 0,
        ("member_health", "gone", "missing"): 1,
        ("member_health", "gone", "healthy"): 0,
        ("inbox_items", name, "merge"): 1,
        ("open_pull_requests", name): 1,
        ("loop_failing", name, "code"): 1,
        ("loop_last_run_timestamp_seconds", name, "code"): busy.report.runs[0].finished_at.timestamp(),
        ("recent_priced_cost_usd", name): 1.25,
        ("recent_unpriced_tokens", name): 4,
        ("recent_pull_requests", name, "merged"): 2,
    }
    assert {key: found[key] for key in expected} == expected
    assert ("recent_priced_cost_usd", "gone") not in found
    assert [(f.name, f.type) for f in families] == [(f"touchstone_{metric}", "gauge") for metric in METRICS]


def test_the_manual_names_every_metric():
    manual = (PACKAGE.parent.parent / "docs/dashboard.md").read_text()
    assert [name for name in METRICS if f"`touchstone_{name}`" not in manual] == []
