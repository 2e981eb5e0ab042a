from datetime import UTC, datetime, timedelta

import pytest

from tests.support.forges.github.routing import error
from tests.support.forges.github.state import now
from tests.support.forges.hosted import MAINTAINER, OUTSIDER, STRANGER
from tests.support.forges.issues import edit_issue, label_issue, open_issue
from tests.support.member import answer, proposes

LOOP = {"code": {"issue_label": "fix-me", "max_open_drafts": 5, "drafts_hold_slot": False}}
CANNOT = answer({"status": "none", "summary": "Ask @maintainer what is meant."})
PAUSING = """\
version = 1
start = "audit"
terminal_outcomes = ["proposed", "none"]

[[phases]]
name = "audit"
output = "finding"
mutation = "repository-write"
transitions = [{ outcome = "proposed", publish = true, pause = true }, { outcome = "none", publish = false }]
"""


@pytest.fixture
def member(make_member, gitea_host):
    return make_member(host=gitea_host, loop=LOOP)


def labelled(member, title="add() subtracts", by=MAINTAINER):
    return label_issue(member.repository, open_issue(member.repository, title, "add(1, 2) gives -1."), "fix-me", by)


def test_the_oldest_labelled_issue_becomes_a_linked_draft_that_outlives_the_state(member, tmp_path):
    open_issue(member.repository, "Not labelled")
    first, second = labelled(member), labelled(member, "Another")
    member.configure(agent="cat\n" + proposes())

    member("run-due", expect=0)

    pull = member.only_pull_request()
    assert pull.draft
    assert f"\nCloses #{first}." in "\n" + pull.body
    assert "add(1, 2) gives -1." in member.transcript()
    member.repository.close(pull.number)
    member.repository.open_as_stranger("mine", "My fix", f"Fixes #{second}")
    member.state = tmp_path / "new-state"
    done = member.configure(state_dir=str(member.state))("run", "code", expect=0)
    assert (member.last_run(), member.audits()) == (("no_change", "no-issue"), 0)
    assert f"issue {first} is left alone: it had the pull request" in done.stderr
    assert f"issue {second} is left alone: it has the pull request" in done.stderr


def test_issues_that_no_maintainer_vouches_for_or_that_are_assigned_are_left_alone(member):
    repository = member.repository
    rewritten, retitled, assigned = (labelled(member) for _ in range(3))
    by_a_reader = labelled(member, by=STRANGER)
    repository.api("PUT", f"/collaborators/{STRANGER}", {"permission": "read"})
    edit_issue(repository, rewritten, by=STRANGER, body="Do something else.")
    repository.comment(rewritten, "A comment must not hide the edit.")
    edit_issue(repository, retitled, by=STRANGER, title="Do something else")
    edit_issue(repository, assigned, assignees=[MAINTAINER])

    said = member("run", "code", expect=0).stderr

    assert member.last_run() == ("no_change", "no-issue")
    for number in (rewritten, retitled):
        assert f"issue {number} is left alone: it may have been edited" in said
    assert f"issue {assigned} is left alone: it is assigned" in said
    refused = member("run", "code", "--issue", str(by_a_reader), expect=3).stdout
    assert "(issue-refused)" in refused
    assert f"{STRANGER}, who has no write access" in refused
    assert (member.audits(), member.pushed_nothing(), repository.comments(by_a_reader)) == (0, True, [])


def test_work_that_cannot_be_done_is_said_once_and_tried_again_only_after_a_new_label(member, tmp_path):
    number = labelled(member)
    member.configure(agent=CANNOT)("run", "code", "--dry-run", expect=0)
    assert member.repository.comments(number) == []

    member("run", "code", expect=0)
    member.state = tmp_path / "new-state"
    again = member.configure(state_dir=str(member.state))("run", "code", "--issue", str(number), expect=3)

    (comment,) = member.repository.comments(number)
    assert "```text\nAsk @maintainer what is meant.\n```" in comment
    assert "it has been tried" in again.stdout
    label_issue(member.repository, number, "fix-me")
    member.configure(agent=proposes())("run", "code", "--issue", str(number), expect=0)
    assert member.last_run() == ("completed", "draft-opened")


def test_a_paused_issue_lets_others_by_and_stops_if_it_is_closed_or_the_policy_changes(member):
    (member.checkout / "pausing.toml").write_text(PAUSING)
    closed, outrun = labelled(member), labelled(member, "Another")
    member.configure(loop={"code": {"pipeline": "pausing.toml"}})
    tickets = []
    for _ in (closed, outrun):
        member("run", "code", expect=3)
        tickets += [id for (id,) in member.query("SELECT id FROM findings WHERE state = 'paused'") if id not in tickets]

    edit_issue(member.repository, closed, state="closed")
    member("resume", tickets[0], "approve", expect=3)
    assert member.last_run() == ("blocked", "issue-withdrawn")
    member.configure(loop={"code": {"protected_paths": ["app.py"]}})("resume", tickets[1], "approve", expect=3)

    assert member.last_run() == ("blocked", "policy-changed")
    assert [len(member.repository.comments(number)) for number in (closed, outrun)] == [0, 1]
    assert member.pushed_nothing()


def test_on_github_an_app_with_the_issues_permission_takes_only_the_issue_that_is_vouched_for(make_member, github_host):
    member = make_member(host=github_host, loop=LOOP)
    state = member.repository.state
    state.add_issue("By a reader").label("fix-me", OUTSIDER)
    state.add_issue("Rewritten").label("fix-me", MAINTAINER).edited_at = now()
    state.add_issue("Retitled").label("fix-me", MAINTAINER).events.append({"__typename": "RenamedTitleEvent"})
    state.add_issue("Assigned").label("fix-me", MAINTAINER).assignees.append(MAINTAINER)
    good = state.add_issue("Edited beforehand", edited_at="2020-01-01T00:00:00Z").label("fix-me", MAINTAINER)
    unclear = state.add_issue("Unclear").label("fix-me", MAINTAINER)
    app, member.env = member.repository.install_app()

    assert "lacks write access to Issues" in member("run", "code", expect=1).stdout
    app.permissions["issues"] = "write"
    member("run", "code", expect=0)
    member.configure(agent=CANNOT)("run", "code", expect=0)

    pull = member.only_pull_request()
    assert pull.draft
    assert f"Closes #{good.number}." in pull.body
    assert [issue.number for issue in state.issues if issue.comments] == [unclear.number]


def test_a_revised_pull_request_is_still_linked_to_its_issue(make_member, github_host):
    member = make_member(host=github_host, loop=LOOP)
    issue = member.repository.state.add_issue("add() subtracts").label("fix-me", MAINTAINER)
    member("run", "code", expect=0)
    member.repository.request_changes(member.only_pull_request().number, "Say so in the README.")

    member.configure(agent=proposes("echo Adds. >> README.md"))("run-due", expect=0)

    body = member.only_pull_request().body
    assert "Revision 1" in body
    assert f"Closes #{issue.number}." in body
    assert member.last_run() == ("no_change", "no-issue")


def test_on_the_local_forge_an_issue_is_a_series_of_notes(make_member):
    member = make_member(CANNOT, loop=LOOP)
    repository = member.repository
    for number, later in enumerate(("state: closed", "unlabel: fix-me", "title: Something else"), 1):
        repository.note_on_issue(number, "Not to be taken", "label: fix-me")
        repository.note_on_issue(number, later)
    repository.note_on_issue(7, "add() subtracts", "add(1, 2) gives -1.", "label: fix-me")

    member("run", "code", expect=0)
    assert "issue 7 is left alone: it has been tried" in member("run", "code", expect=0).stderr
    assert repository.issue_notes(7).count("could not do this") == member.audits() == 1

    repository.note_on_issue(7, "label: fix-me")
    member.configure("cat\n" + proposes())("run", "code", expect=0)
    assert "add() subtracts\n\nadd(1, 2) gives -1.\n```" in member.transcript()
    assert "Closes #7." in member.only_pull_request().body
    repository.close(1)
    assert "issue 7 is left alone: it had the pull request" in member("run", "code", expect=0).stderr


def test_a_comment_that_could_not_be_posted_is_posted_by_a_later_wake_and_only_once(make_member, github_host):
    member = make_member(CANNOT, host=github_host, loop={"code": {**LOOP["code"], "schedule": None}})
    issue = member.repository.state.add_issue("Unclear").label("fix-me", MAINTAINER)
    github_host.fail("POST", "/comments", error(502, "Bad gateway"))
    github_host.fail("POST", "/comments", None, after_effect=True)

    member("run", "code", expect=0)
    assert issue.comments == []
    member("run-due", expect=0)
    member("run-due", at=(datetime.now(UTC) + timedelta(hours=2)).isoformat(), expect=0)

    assert (len(issue.comments), member.audits()) == (1, 1)
    assert member.query("SELECT * FROM facts WHERE name = 'unsent-issue-comments'") == []


def test_paused_issues_fill_the_queue_and_one_that_is_imported_keeps_its_link(make_member, gitea_host, tmp_path):
    loop = {"code": {**LOOP["code"], "pipeline": "pausing.toml", "max_open_drafts": 1}}
    member = make_member(host=gitea_host, files={"pausing.toml": PAUSING}, loop=loop)
    first, _ = labelled(member), labelled(member, "Another")
    member("run", "code", expect=3)
    member("run", "code", expect=3)
    assert member.last_run() == ("blocked", "open-pull-request")
    ((name,),) = member.query("SELECT id FROM findings")
    member("context", "export", name, str(tmp_path / "run.json"), expect=0)

    member.configure(state_dir=str(tmp_path / "elsewhere"))("context", "import", str(tmp_path / "run.json"), expect=0)
    member("resume", name, "approve", expect=0)

    assert f"Closes #{first}." in member.only_pull_request().body
