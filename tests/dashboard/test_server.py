import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.dashboard.fleets import Source, change, finding, fleet, fleet_use, member, refused_key, run, serving, tally
from touchstone.core.errors import TouchstoneError, UsageError
from touchstone.core.reporting.report import MemberView
from touchstone.dashboard.access import Access
from touchstone.dashboard.metrics import METRICS
from touchstone.dashboard.site import Site
from touchstone.system.resources import PACKAGE

PASSWORD = "made-up: pässword"


@pytest.fixture(scope="module")
def client():
    with httpx2.Client(trust_env=False, auth=("", PASSWORD)) as client:
        yield client


@pytest.mark.parametrize("path", ["", "metrics", "style.css", "inbox", "change?member=example-org/api&id=3f9a1c07"])
def test_the_password_guards_every_path(client, path):
    with serving(fleet(1), changes=[change()], password=PASSWORD) as url:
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


def test_any_host_is_answered_only_with_a_password():
    headers = {"host": "hub.example", "authorization": "Bearer secret"}
    accesses = (Access("secret", any_host=True), Access(token="secret", any_host=True), Access("other", any_host=True))
    assert [Site(Source([]), access).answer("/", "", headers).status for access in accesses] == [200, 403, 401]


def page_of(members, path="/", query="", **source):
    site = Site(Source(members, **source), Access("secret"))
    answer = site.answer(path, query, {"host": "localhost", "authorization": "Bearer secret"})
    return answer.status, b"".join(answer.body).decode()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"state": "awaiting_checks", "trouble": "lint fails"}, ["Needs a fix", "lint fails"]),
        ({"state": "awaiting_checks", "waiting_for": "the window is closed"}, ["The window is closed"]),
        ({"state": "paused", "waiting_for": "a plan waits"}, ["a plan waits", "touchstone resume 3f9a1c07 approve"]),
        ({"state": "shadowed", "saved_run": "77"}, ["shadow mode", "would be a draft", "touchstone publish 77"]),
        ({"state": "rehearsed", "saved_run": "77"}, ["a dry run", "touchstone publish 77"]),
        ({"state": "proposed", "stopped_by": "push-rejected: no"}, ["Why it was not published", "push-rejected"]),
        ({"state": "closed", "rejection": "Not wanted."}, ["Declined", "Not wanted."]),
    ],
)
def test_a_changes_page_says_why_it_stands_where_it_does(fields, words):
    _, page = page_of([member()], "/change", "member=example-org/api&id=3f9a1c07", changes=[change(**fields)])
    assert [word for word in words if word not in page] == []


def test_a_change_that_only_the_report_knows_has_a_page():
    runs = [run(1, "blocked", "safety-gate", "a test fails", finding="3f9a1c07")]
    members = [member(findings=[finding(state="failed")], runs=runs)]
    status, page = page_of(members, "/change", "member=example-org/api&id=3f9a1c07")
    assert (status, finding().title in page, "safety-gate: a test fails" in page) == (200, True, True)
    assert page_of(members, "/change", "member=example-org/api&id=other")[0] == 404


@pytest.mark.parametrize(
    ("query", "status"),
    [("page=0", 200), ("page=%B2", 200), (f"page={'9' * 5000}", 200), ("kind=x", 404)],
    ids=range(4),
)
def test_an_odd_query_is_no_failure(query, status):
    assert page_of(fleet(2), "/inbox", query)[0] == status


@pytest.mark.parametrize(("health", "command"), [("starting", "fleet validate"), (None, "fleet add")])
def test_a_new_fleet_says_what_to_do_next(health, command):
    assert f"touchstone {command}" in page_of([MemberView(name="a/b", health=health)] if health else [])[1]
    assert "What to do next" not in page_of([member()])[1]


def test_the_page_of_ten_thousand_members_is_small():
    kinds = [*fleet(3), refused_key(member())]
    members = [kinds[n % 4].model_copy(update={"name": f"acme/m{n}"}) for n in range(10_000)]
    _, page = page_of(members)
    assert "2,500 members" in page and len(page) < 150_000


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
    with serving([busy, MemberView(name="gone", health="missing")], use=fleet_use(), password=PASSWORD) as url:
        families = list(text_string_to_metric_families(client.get(url + "metrics").text))
    found = {(s.name.removeprefix("touchstone_"), *s.labels.values()): s.value for f in families for s in f.samples}
    expected = {
        ("fleet_spent_usd",): 121.4,
        ("fleet_max_open_pull_requests",): 10,
        ("fleet_runs",): 2,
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
