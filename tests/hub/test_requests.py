"""What the real server takes, and from whom."""

import hashlib
import hmac
import json

import pytest

from tests.support.cli import Touchstone
from tests.support.hub import Hub
from touchstone.core.hub import STEERING_PATHS

A, B = "acme/a", "Acme/B"
NOW = "2031-03-03T01:00:00Z"
REPORT = {"repository": A, "written_at": NOW, "loops": [], "runs": [], "findings": [], "tallies": []}
TALLY = {"day": "2999-01-01", "loop": "code", "engine": "claude"}
RUN = {"loop": "code", "started_at": NOW, "finished_at": NOW, "outcome": "failed", "reason": "x", "finding": None}
CALL = {"id": "1", "month": "2031-03", "settled": True}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    hub = Hub(Touchstone(folder), folder).start([A, B])
    yield hub
    hub.close()


def test_a_member_speaks_only_for_itself_and_reads_nothing(hub):
    borrowed = {"Authorization": f"Bearer {B.lower()}:{hub.token(A).partition(':')[2]}"}

    assert hub.request("/member/probe", by=B).status_code == 200
    assert hub.request("/member/probe", headers=borrowed).status_code == 401
    assert hub.request("/member/probe", headers={}).status_code == hub.request("/member/probe").status_code == 401
    assert hub.request("/member/probe", by="acme/left").status_code == 403
    assert hub.request("/member/status", {"report": REPORT}, by=B).status_code == 422
    for path in ("/operator/snapshot", "/operator/change", "/operator/pause", "/operator/spread", *STEERING_PATHS):
        assert hub.request(path, {}, by=A).status_code == 401
    for path in ("/", "/metrics"):
        assert [hub.request(path, by=by, method="GET").status_code for by in (A, None)] == [401, 200]


def test_the_dashboard_s_password_steers_no_campaign(hub):
    assert [hub.request(path, {}).status_code for path in STEERING_PATHS] == [401] * 3


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("status", {"report": REPORT | {"version": 2}}, "report.version"),
        ("status", {"report": REPORT | {"tallies": [TALLY | {"cost_usd": -1}]}}, "tallies.0.cost_usd"),
        ("status", {"report": REPORT | {"runs": [RUN | {"detail": ""}] * 201}}, "at most 200 runs"),
        ("status", {"report": REPORT | {"runs": [RUN | {"detail": "x" * 9000}]}}, "too long"),
        ("status", {"report": None, "setbacks": {"wake": {"cause": "x", "detail": "x" * 10**6, "since": NOW}}}, "long"),
        ("check-in", {"holdings": {"calls": [CALL | {"usd": -5}]}}, "calls.0.usd"),
        ("check-in", {"holdings": {"pull_requests": -1}}, "pull_requests"),
        ("reservation", {"holdings": {}, "id": "1", "wanted": {"usd": 1}}, "needs a run"),
        ("check-in", [], "object"),
        ("assignments", {"owner": "", "progress": [{"id": "../x", "stage": "done"}]}, "progress.0.id"),
        ("assignments", {"owner": "", "progress": [{"id": "x", "stage": "done"}] * 201}, "at most 200"),
    ],
)
def test_a_malformed_message_is_refused_with_its_place(hub, path, body, words):
    answer = hub.request(f"/member/{path}", body, by=A)

    assert answer.status_code == 422 and words in answer.text


def test_an_oversized_report_is_refused_whether_or_not_it_gives_its_length(hub):
    megabytes = [b" " * 2**20] * 5

    for content in (b"".join(megabytes), iter(megabytes)):
        assert hub.request("/member/status", by=A, content=content).status_code == 413


def test_the_largest_figures_of_one_member_leave_the_views_readable(hub):
    huge = [TALLY | {"day": f"2999-01-{day:02}", "tokens": 10**18 - 1, "cost_usd": 9e11} for day in range(1, 29)]

    hub.request("/member/status", {"report": REPORT | {"tallies": huge}, "has_history": True}, by=A).raise_for_status()

    assert [member["member"] for member in hub.fleet("status", "--json").json()["members"]] == [B, A]


def test_only_a_signed_webhook_about_a_pull_request_or_an_issue_wakes_its_member(hub):
    secret = hub.fleet("token", "--webhook").stdout.strip()
    hub.request("/member/check-in", {"holdings": {}}, by=B).raise_for_status()

    def wakes(event, key=secret):
        body = json.dumps({"repository": {"full_name": "acme/b"}, **event}).encode()
        signature = f"sha256={hmac.new(key.encode(), body, hashlib.sha256).hexdigest()}"
        answer = hub.request("/webhook", content=body, headers={"X-Hub-Signature-256": signature})
        return answer.status_code, hub.wants_awake(B)

    assert wakes({"issue": {"number": 1}}, key="another") == (401, False)
    assert wakes({"ref": "refs/heads/touchstone/fix"}) == (202, False)
    assert wakes({"issue": {"number": 1}}) == (202, True)
    assert wakes({"pull_request": {"number": 1}}) == (202, False), "the next wake keeps its distance"


def test_gitlabs_webhook_wakes_a_member_in_a_subgroup_if_it_carries_the_secret(hub):
    slug = "acme/platform/app"
    hub.kill()
    hub.start([slug])
    secret = hub.fleet("token", "--webhook").stdout.strip()
    hub.request("/member/check-in", {"holdings": {}}, by=slug).raise_for_status()

    def wakes(kind, key=secret):
        event = {"object_kind": kind, "project": {"path_with_namespace": slug}, "repository": {"name": "app"}}
        answer = hub.request("/webhook", content=json.dumps(event).encode(), headers={"X-Gitlab-Token": key})
        return answer.status_code, hub.wants_awake(slug)

    assert wakes("note", key="another") == wakes("note", key="") == (401, False)
    assert wakes("push") == (202, False)
    assert wakes("merge_request") == (202, True)


def test_a_second_hub_on_one_folder_and_an_address_that_is_none_are_refused(hub):
    def start(expect, **env):
        args = ("hub", "--port", 0, "--state", hub.state)
        return hub.touchstone(*args, cwd=hub.folder, env=hub.env | env, expect=expect).stderr

    assert "another hub is using this folder" in start(1)
    refusal = start(78, TOUCHSTONE_NOTIFY="json://localhost nothing://my-secret-token")
    assert "address 2 (nothing) is not valid" in refusal and "my-secret-token" not in refusal


def test_a_misspelt_table_of_limits_is_refused(touchstone):
    (touchstone.home / "touchstone-project.toml").write_text(
        '[budgets]\nmonthly_usd = 5\n[member."acme/a"]\nurl = "x"\n'
    )

    assert 'did you mean "budget"' in touchstone("hub", "--port", 0, expect=78).stderr
