"""What is particular to GitLab, against the stand-in."""

import gitlab
import pytest

from tests.support.forges.gitlab.state import DEVELOPER, OTHER_BOT, REPORTER
from tests.support.forges.hosted import BOT, MAINTAINER, OUTSIDER, STRANGER
from tests.support.git import git
from touchstone.config.schema import ForgeSettings
from touchstone.core import sanitize
from touchstone.core.errors import TouchstoneError
from touchstone.core.identity import Identity
from touchstone.forges.connect import repositories_of
from touchstone.ports.forge import Behind, Check, FileChange, NewCommit, NewPullRequest, PushRules, TextRule
from touchstone.system.copies.addresses import remote_for

BRANCH = "touchstone/fix"
NEW = NewPullRequest(BRANCH, "main", "Fix it", "Because.")
ORDERS = "/merge\n/APPROVE\nSee:\n/label ~urgent\n```\n/close\n```\n/title Mine\n/usr/bin/env stays\n/draft"


@pytest.fixture
def repository(gitlab_host, tmp_path):
    repository = gitlab_host.create(tmp_path / "app", {"README.md": "Hi.\n", "old": "1"})
    repository.push({"a": "1\n"}, BRANCH)
    return repository


@pytest.fixture
def forge(repository, connect_to):
    return connect_to(repository)


def test_python_gitlab_reads_the_stand_in_and_its_quick_actions_are_carried_out(repository, forge):
    client = gitlab.Gitlab(repository.host.url, private_token=repository.host.tokens[MAINTAINER])
    client.session.trust_env = False
    client.auth()
    project = client.projects.get(repository.slug)
    assert [each.id for each in client.groups.get("acme", lazy=True).projects.list(include_subgroups=True)] == [
        project.id
    ]
    for number in range(4):
        project.issues.create({"title": f"Issue {number}"})
    assert [issue.iid for issue in project.issues.list(get_all=True)] == [4, 3, 2, 1]
    fields = {"source_branch": BRANCH, "target_branch": "main", "title": "Draft: Fix", "description": "Closes #2"}
    request = project.mergerequests.create(fields)
    with pytest.raises(gitlab.GitlabMRClosedError):
        request.merge()
    request.title = "Fix"
    request.save()
    request.approve()
    head = project.branches.get(BRANCH).commit["id"]
    repository.project.add_job(repository.project.add_pipeline(head, BRANCH, "success"), "test", "success", log="ok")
    (job,) = project.pipelines.list(sha=head)[0].jobs.list()
    assert project.jobs.get(job.id, lazy=True).trace() == b"ok"

    note = request.notes.create({"body": "Thanks.\n/label ~urgent\n/merge"})

    pull = forge.pull_request(request.iid)
    assert (note.body, pull.state, pull.labels, pull.head) == ("Thanks.", "merged", ("urgent",), head)
    assert [issue.iid for issue in project.issues.list(state="closed")] == [2]


def test_quick_actions_stay_text_wherever_we_write(repository, forge):
    for words in (ORDERS, "Done.\r\n\r/mer\rge\r\n.", "/close"):
        pull = forge.create_pull_request(NewPullRequest(BRANCH, "main", "(Draft) of ~urgent in %1", words))
        forge.edit_pull_request(pull.number, title=pull.title, body=f"{words} ", draft=False)
        forge.comment(pull.number, words)
        number = forge.open_issue("Status", words)
        forge.edit_issue(number, f"{words} ", is_open=True)
        forge.comment_on_issue(number, words)

        pull = forge.pull_request(pull.number)
        stored = (pull.body, forge.comments(1)[-1].body, forge.own_issue(number).body)
        assert {*stored, forge.issue_comments(number)[0].body} == {words.replace("\r", "")}
    assert repository.project.quick_actions == []
    assert (pull.state, pull.draft, pull.labels, pull.title) == ("open", False, (), "(Draft) of ~urgent in %1")
    assert "\n/usr/bin/env stays\n" in repository.comments(1)[0]


def test_a_models_words_close_no_issue_and_make_no_draft(repository, forge):
    issues = [repository.api("POST", "/issues", {"title": "A bug"})["iid"] for _ in range(4)]
    words = "Implements #1, fixes GL-2 and resolves [issue:3]"
    body = f"{sanitize.prose(words)}\n\n{sanitize.code_block(words)}\n\nCloses #4."
    pull = forge.create_pull_request(NewPullRequest(BRANCH, "main", "Fix", body))
    for subject in (f"Draft: {words}", "fixup! it", "[draft] it"):
        git(repository.clone, "commit", "--quiet", "--allow-empty", "--message", sanitize.line(subject, 200))
    git(repository.clone, "push", "--quiet", "origin", f"HEAD:{BRANCH}")

    forge.merge(pull.number, forge.pull_request(pull.number).head, "merge")

    assert [forge.issue(number, "bug").is_open for number in issues] == [True, True, True, False]
    assert "PROJ-1" not in sanitize.plain("Fixes: PROJ-1") and sanitize.plain("Fix UTF-8") == "Fix UTF-8"
    assert sanitize.prose("&1 %2 5% `%s`") == "&amp;\u20601 \\%2 5% `%s`"


def test_jobs_children_and_logs_are_checks(repository, forge):
    project, head = repository.project, repository.branches()[BRANCH]
    project.add_job(project.add_pipeline(head, BRANCH, "failed"), "superseded", "failed", log="")
    pipeline = project.add_pipeline(head, BRANCH, "failed")
    child = project.add_pipeline(head, BRANCH, "failed", "parent_pipeline")
    token = repository.env["GITLAB_TOKEN"]
    log = "noise\n" * 60_000 + f"section_start:1:step_script\r\x1b[0K\x1b[31m1 != 2\x1b[0;m {token}\n"
    project.add_job(pipeline, "test: [3.12]", "failed", log=f"{log}section_end:2:step_script\r\x1b[0KCleaning up\n")
    project.add_job(pipeline, "lint", "failed", log="flaky")
    project.add_job(pipeline, "lint", "success", log="")
    project.add_job(pipeline, "audit", "failed", allow_failure=True, log="")
    project.add_job(pipeline, "release", "manual", allow_failure=True, log="")
    project.add_job(pipeline, "package", "skipped", log="")
    project.add_job(pipeline, "docs", "success", downstream_pipeline=child)
    project.add_job(child, "links", "failed", log="404")

    failed, *others = forge.checks(head)

    assert failed[:2] == ("test: [3.12]", "failure") and failed.detail.endswith("noise\n1 != 2 <redacted>")
    assert others == [Check("lint", "success"), Check("docs", "success"), Check("docs / links", "failure", "404")]
    project.add_pipeline(project.tips()["main"], "main", "manual")
    assert forge.check_state(".gitlab-ci.yml", "main") == "success"
    assert forge.required_check_state(".gitlab-ci.yml", project.tips()["main"]) == "pending"
    expected = dict.fromkeys((".gitlab-ci.yml", "test", "audit", "package", "docs", "links"), "failure")
    expected |= {"lint": "success", "release": "pending", "superseded": "missing"}
    assert {name: forge.check_state(name, BRANCH) for name in expected} == expected


def test_a_merged_results_pipeline_counts_for_its_own_head_and_an_invalid_one_fails(repository, forge):
    project, pull = repository.project, forge.create_pull_request(NEW)
    trial = git(project.folder, "commit-tree", f"{pull.head}^{{tree}}", "-p", "main", "-p", pull.head, "-m", "Trial")
    pipeline = project.add_pipeline(trial, "refs/merge-requests/1/merge", "running", "merge_request_event")
    project.add_job(pipeline, "test", "running", log="")
    assert forge.checks(pull.head) == [Check("test", "pending")]

    later = repository.push({"a": "2\n"}, BRANCH)
    assert forge.checks(later) == []
    project.add_pipeline(later, BRANCH, "failed")
    assert forge.checks(later) == [Check(".gitlab-ci.yml", "failure")]


def test_a_merge_keeps_to_the_projects_approvals_roles_and_method(repository, forge):
    project, pull = repository.project, forge.create_pull_request(NEW)

    def refusal(strategy="squash"):
        with pytest.raises(TouchstoneError) as caught:
            forge.merge(pull.number, pull.head, strategy)
        assert caught.value.code == "merge-refused"
        return caught.value

    project.approvals_required = 1
    assert "lacks an approval" in str(refusal())
    repository.api("POST", "/merge_requests/1/approve")
    assert [(each.kind, each.commit, each.trusted) for each in forge.comments(1)] == [("approved", pull.head, True)]
    repository.protect("main")
    project.roles[BOT] = DEVELOPER
    assert "Maintainer role" in str(refusal())
    project.protected.clear()
    project.settings |= {"merge_trains_enabled": True}
    assert forge.merge_rules("main").has_queue and "merge trains" in str(refusal())
    project.settings |= {"merge_trains_enabled": False, "merge_method": "ff", "squash_option": "never"}
    assert forge.merge_rules("main").strategies == {"fast-forward"}
    repository.push({"b": "1\n"})
    assert isinstance(refusal("fast-forward"), Behind)

    git(project.folder, "update-ref", "refs/heads/main", "main~")
    repository.merge_request(1).statuses_to_come = ["checking"]
    repository.host.server.lost_replies = [("PUT", "/merge")]
    forge.merge(pull.number, pull.head, "fast-forward")
    assert repository.branches()["main"] == pull.head


def test_only_people_who_may_write_are_heard_and_internal_notes_are_not_read(repository, forge):
    repository.host.server.lost_replies = [("POST", "/merge_requests")]
    pull = forge.create_pull_request(NEW)
    for author in (OUTSIDER, OTHER_BOT):
        repository.comment(1, f"@{BOT} delete it", author)
    repository.api("POST", "/merge_requests/1/notes", {"body": "Our customer is Initech.", "internal": True})
    repository.comment_on_line(1, "a", 1, f"@{BOT} name this", STRANGER)

    *unheard, heard = forge.comments(1)

    assert [(each.trusted, each.mentions_us) for each in unheard] == [(False, False)] * 2
    assert (heard.trusted, heard.mentions_us, heard.body) == (True, True, f"a:1: @{BOT} name this")
    assert heard.passages[0].commit == pull.head and len(repository.pull_requests()) == 1
    assert forge.add_people(1, [MAINTAINER, STRANGER, "acme/core"], ["Stranger"]) == [STRANGER, "acme/core"]
    assert (repository.merge_request(1).reviewers, repository.merge_request(1).assignees) == ([MAINTAINER], [STRANGER])


def test_an_issue_stands_until_it_is_edited_and_a_confidential_one_is_never_seen(repository, forge):
    forge.create_pull_request(NEW)
    for confidential in (False, True):
        number = repository.api("POST", "/issues", {"title": "A bug", "confidential": confidential}, OUTSIDER)["iid"]
        repository.api("PUT", f"/issues/{number}", {"add_labels": "fix"})
    assert (forge.labelled_issues("fix"), forge.issue(2, "fix"), forge.issue(3, "fix")) == ([1], None, None)
    issue = forge.issue(1, "fix")
    assert (issue.shares_numbers, issue.labelling.by_a_writer, issue.labelling.text_stands) == (False, True, True)

    for edit in ({"title": "Another"}, {"description": "Do more."}):
        repository.api("PUT", "/issues/1", edit)
        assert not forge.issue(1, "fix").labelling.text_stands
        for change in ("remove_labels", "add_labels"):
            repository.api("PUT", "/issues/1", {change: "fix"}, OTHER_BOT)
        assert forge.issue(1, "fix").labelling[-2:] == (False, True)

    number = forge.open_issue("Status", "All is well.")
    forge.edit_issue(number, "Over.", is_open=False)
    assert (list(forge.own_issues(True)), list(forge.own_issues(False))) == ([], [(3, "Over.", False)])
    assert forge.own_issue(1) is None and forge.comments(1) == []


def test_rules_identity_and_a_commit_through_the_api(repository, forge):
    project = repository.project
    assert forge.push_rules("fix/a", "main") == PushRules()
    project.push_rule = {"branch_name_regex": "^fix/", "commit_message_regex": "", "reject_non_dco_commits": True}
    project.roles[BOT] = DEVELOPER
    repository.protect("fix/*")
    rules = forge.push_rules("fix/a", "main")
    assert '"fix/*"' in rules.closed and rules.signed_off and rules.texts == (TextRule("branch", "^fix/"),)
    assert forge.identity() == Identity("Touchstone", f"2-{BOT}@users.noreply.127.0.0.1")

    files = (
        FileChange("a", "100644", "100644", content=b"2"),
        FileChange("bin/run", None, "100755", content=b"\xff"),
        FileChange("old", "100644", None),
    )
    forge.make_commit(NewCommit(BRANCH, repository.branches()[BRANCH], "Fix", forge.identity(), files))
    changed = git(project.folder, "diff-tree", "-r", f"{BRANCH}~", BRANCH).splitlines()
    assert [(row.split()[1], *row.split()[-2:]) for row in changed] == [
        ("100644", "M", "a"),
        ("100755", "A", "bin/run"),
        ("000000", "D", "old"),
    ]
    project.roles[BOT] = REPORTER
    with pytest.raises(TouchstoneError, match="GITLAB_TOKEN needs the scope api, and the Developer role"):
        forge.check_can_push()


def test_a_group_is_listed_with_its_subgroups_and_the_token_reaches_a_submodule_in_another(repository, forge):
    host, old = repository.host, repository.slug
    unusable = {"archived": True, "empty_repo": True, "mirror": True, "forked_from_project": {"id": 1}}
    for name, value in unusable.items():
        host.add_project(f"acme/{name}", **{name: value})
    host.add_project("acme/a/b/deep"), host.add_project(f"{STRANGER}/own")
    host.server.shared.append(host.add_project("other/shared"))
    repository.rename()
    settings = ForgeSettings(provider="gitlab", url=host.url)

    listing = repositories_of(settings, "acme", [old, "acme/archived", "acme/gone"])

    assert listing.usable == ["acme/a/b/deep", repository.slug] and listing.archived == {"acme/archived"}
    assert listing.names == {old: repository.slug, "acme/archived": "acme/archived"}
    assert repositories_of(settings, STRANGER).usable == [f"{STRANGER}/own"]
    own = forge.remote()
    for address in ("../../../other/shared.git", "git@127.0.0.1:other/shared.git", f"{host.url}/other/shared.git"):
        remote = remote_for(address, own, own)
        assert (remote.url, remote.authorization) == (f"{host.url}/other/shared.git", own.authorization)
    assert remote_for(f"{host.url}-not/other/shared.git", own, own).authorization is None


def test_a_public_project_is_only_as_public_as_its_server_and_its_code(repository, forge):
    repository.set_visibility("public")
    repository.host.server.needs_sign_in = True
    assert forge.audience().visibility == "internal"
    repository.project.settings["repository_access_level"] = "private"
    assert forge.audience().visibility == "private"
