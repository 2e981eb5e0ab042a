"""A merge gives the default branch plus the reviewed change, within the forge's rules."""

import pytest

from tests.support.forges.hosted import MAINTAINER, STRANGER
from tests.support.git import git
from tests.support.member import gates, held, proposes, release
from tests.support.waiting import wait_until
from touchstone.worker.pull_requests.updating import MAX_UPDATES, run_waiting_rechecks

AUTOMATIC = {"forge": {"required_workflows": ["ci"]}, "loop": {"code": {"auto_merge": True, "schedule": None}}}
MANUAL = {"loop": {"code": {"schedule": None}}}


def drop_last_commit(repository, then=None):
    repository.switch_to("main")
    git(repository.clone, "push", "--quiet", "--force", "origin", "HEAD~1:refs/heads/main")
    return repository.push(then) if then else repository.branches()["main"]


def files_on(repository, branch):
    repository.switch_to(branch)
    return set(git(repository.clone, "log", "--format=", "--name-only").split())


def update_branch(repository, branch, how="merge", edit=None):
    repository.switch_to(branch)
    git(repository.clone, how, "--quiet", "origin/main")
    if edit:
        (repository.clone / "README.md").write_text(edit)
        git(repository.clone, "commit", "--quiet", "--all", "--amend", "--no-edit")
    git(repository.clone, "push", "--quiet", "--force", "origin", f"HEAD:refs/heads/{branch}")


def wake_when_green(pulls, pull):
    pulls.repository.set_check("ci", pull.branch, "success")
    pulls.member("run-due", expect=0)
    return pulls.finding()


def automatic(make_pulls, **options):
    pulls = make_pulls(**AUTOMATIC, **options)
    pulls.repository.protect("main")
    return pulls


@pytest.mark.parametrize("updated", [False, True])
def test_a_commit_dropped_from_the_base_does_not_come_back(make_pulls, updated):
    pulls = automatic(make_pulls)
    pulls.repository.push({"keys.pem": "by mistake\n"})
    pull = pulls.open()
    base = drop_last_commit(pulls.repository, then={"notes.txt": "later\n"})
    if updated:
        update_branch(pulls.repository, pull.branch)

    rebuilt = wake_when_green(pulls, pull)
    assert (rebuilt.state, rebuilt.trouble, pulls.repository.branches()["main"]) == ("awaiting_checks", None, base)
    assert rebuilt.head in pulls.member.only_pull_request().body

    assert wake_when_green(pulls, pull).state == "merged"
    assert files_on(pulls.repository, "main") == {"README.md", "app.py", "notes.txt"}


def test_a_change_that_needed_the_dropped_commit_is_shown_and_its_gates_are_not_run_again(make_pulls):
    pulls = make_pulls(**MANUAL, target={"app": gates("test -f helper.py")})
    pulls.repository.push({"helper.py": "\n"})
    pull = pulls.open(draft=True)
    drop_last_commit(pulls.repository)
    assert "no longer has" in pulls.member("resume", "abc123", "approve", expect=3).stderr

    for _ in range(MAX_UPDATES + 1):
        pulls.reconcile()

    assert "no longer has, and on today's main, the gate" in pulls.finding().trouble
    assert pulls.repository.branches()[pull.branch] == pull.head


def test_a_persons_branch_on_a_rewritten_base_is_shown_and_left_alone(make_pulls):
    pulls = make_pulls(**MANUAL)
    pulls.repository.push({"keys.pem": "by mistake\n"})
    pull = pulls.open()
    theirs = pulls.repository.push({"theirs.txt": "mine\n"}, pull.branch)
    drop_last_commit(pulls.repository)

    pulls.member("reconcile", expect=0)

    assert "would bring in commits that main does not have" in pulls.finding().trouble
    assert pulls.repository.branches()[pull.branch] == theirs


def test_a_follow_up_takes_an_updated_branch_and_leaves_out_what_was_dropped(make_pulls):
    pulls = make_pulls(**MANUAL, agent=proposes("echo Adds. >> README.md"))
    pulls.repository.push({"keys.pem": "by mistake\n"})
    pull = pulls.open()
    drop_last_commit(pulls.repository, then={"notes.txt": "later\n"})
    update_branch(pulls.repository, pull.branch)
    pulls.repository.comment(pull.number, "/touchstone revise Say what it does")

    assert "pull-request-revised" in pulls.member("run-due", expect=0).stdout
    assert files_on(pulls.repository, pull.branch) == {"README.md", "app.py", "notes.txt"}


def test_a_commit_dropped_during_a_run_is_not_pushed_back(make_member):
    member = make_member(held(proposes()))
    member.repository.push({"keys.pem": "by mistake\n"})
    with member.start("run", "code") as runner:
        assert any("audit by" in line for line in runner.stderr)
        drop_last_commit(member.repository)
        release(member)
        assert "base-rewritten" in runner.communicate()[0]

    assert member.pushed_nothing()


def test_a_renamed_base_is_followed_and_a_replaced_one_is_shown(make_pulls):
    pulls = make_pulls(**MANUAL)
    origin = pulls.repository.origin
    pulls.open()
    git(origin, "branch", "--move", "main", "trunk")
    pulls.member("reconcile", expect=0)
    assert pulls.finding().trouble is None

    git(origin, "branch", "develop", "trunk")
    git(origin, "symbolic-ref", "HEAD", "refs/heads/develop")
    pulls.member("reconcile", expect=0)
    assert pulls.finding().trouble.startswith("It targets trunk, but the default branch is develop")


def test_a_pull_request_closed_with_its_base_is_not_a_rejection(make_pulls, github_host):
    pulls = make_pulls(host=github_host, **MANUAL)
    pull = pulls.open()
    git(pulls.repository.state.folder, "branch", "--move", "main", "trunk")
    pulls.repository.close(pull.number)

    pulls.member("reconcile", expect=0)

    assert (pulls.finding().state, pulls.finding().memory) == ("closed", "forgotten")


def test_a_change_does_not_follow_a_rename_into_a_protected_path(make_pulls):
    pulls = automatic(make_pulls)
    pulls.member.configure(loop={"code": {"protected_paths": ["billing/"]}})
    pull = pulls.open()
    pulls.repository.switch_to("main")
    (pulls.repository.clone / "billing").mkdir()
    git(pulls.repository.clone, "mv", "app.py", "billing/app.py")
    git(pulls.repository.clone, "commit", "--quiet", "--message", "Move it")
    git(pulls.repository.clone, "push", "--quiet", "origin", "HEAD:refs/heads/main")

    found = wake_when_green(pulls, pull)

    assert found.state == "awaiting_checks"
    assert "its risk is high" in found.trouble


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_on_gitea_update_branch_is_not_an_edit(make_pulls, gitea_host, how):
    pulls = automatic(make_pulls, host=gitea_host)
    pull = pulls.open()
    pulls.repository.push({"notes.txt": "later\n"})
    pulls.repository.api("POST", f"/pulls/{pull.number}/update?style={how}")
    wait_until(lambda: pulls.member.only_pull_request().head != pull.head)

    wait_until(lambda: wake_when_green(pulls, pull).state == "merged")

    assert list(pulls.repository.branches()) == ["main"]
    pulls.repository.switch_to("main")
    assert git(pulls.repository.clone, "log", "-1", "--format=%s") == "Fix abc123"


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_an_edit_inside_an_update_is_a_persons(make_pulls, how):
    pulls = automatic(make_pulls)
    pull = pulls.open()
    pulls.repository.push({"notes.txt": "later\n"})
    update_branch(pulls.repository, pull.branch, how, edit="Unread.\n")

    assert "someone else has pushed" in wake_when_green(pulls, pull).waiting_for


def test_an_updated_branch_that_fails_the_gates_is_not_merged(make_pulls):
    pulls = automatic(make_pulls, target={"app": gates("test ! -f notes.txt")})
    pull = pulls.open()
    pulls.repository.push({"notes.txt": "later\n"})
    update_branch(pulls.repository, pull.branch)

    found = wake_when_green(pulls, pull)

    assert found.state == "awaiting_checks"
    assert "the gate" in found.trouble


def test_a_branch_that_keeps_falling_behind_is_rebuilt_a_bounded_number_of_times(make_pulls, github_host):
    pulls = automatic(make_pulls, host=github_host)
    pulls.repository.state.strict = True
    pull, heads = pulls.open(), set()
    for number in range(MAX_UPDATES + 1):
        pulls.repository.push({"notes.txt": f"{number}\n"})
        pulls.repository.set_check("ci", pull.branch, "success")
        pulls.reconcile()
        heads.add(pulls.finding().head)
    assert len(heads - {pull.head}) == MAX_UPDATES
    assert "update its branch on the forge" in pulls.finding().trouble

    update_branch(pulls.repository, pull.branch)
    assert wake_when_green(pulls, pull).state == "merged"


def test_the_gates_of_a_rebuild_can_be_left_to_another_process(make_pulls):
    pulls = make_pulls(**MANUAL)
    pulls.repository.push({"keys.pem": "by mistake\n"})
    pull = pulls.open()
    drop_last_commit(pulls.repository)
    pulls.reconcile(may_run_code=False)
    assert (pulls.finding().head, "would bring in commits" in pulls.finding().trouble) == (pull.head, True)

    with pulls.worker() as worker:
        run_waiting_rechecks(worker)
    pulls.reconcile(may_run_code=False)

    assert "keys.pem" not in files_on(pulls.repository, pull.branch)


@pytest.mark.parametrize(
    ("standing", "words"),
    [
        ({"review_decision": "REVIEW_REQUIRED"}, "needs an approving review"),
        ({"mergeable_state": "blocked"}, "a rule of the base branch is not met"),
        ({"merge_queue": {"id": "MQ_1"}}, "has a merge queue"),
    ],
)
def test_on_github_no_rule_is_bypassed_and_a_squash_has_the_commits_message(make_pulls, github_host, standing, words):
    pulls = automatic(make_pulls, host=github_host, agent=proposes(commit_subject="fix(app): add the arguments"))
    pulls.repository.set_check("ci", "main", "success")
    pulls.member("run", "code", expect=0)
    pull, state = pulls.member.only_pull_request(), pulls.repository.state.pulls[0]
    message = pulls.member.show(pull, "--no-patch", "--format=%B")
    vars(state).update(standing)
    wake_when_green(pulls, pull)
    assert (state.state, words in pulls.member.status()["findings"][0]["trouble"]) == ("open", True)

    vars(state).update(review_decision="APPROVED", mergeable_state="clean", merge_queue=None)
    wake_when_green(pulls, pull)

    pulls.repository.switch_to("main")
    assert git(pulls.repository.clone, "log", "-1", "--format=%B") == message


def test_on_gitea_an_administrators_token_waits_for_the_rules_and_then_squashes(make_pulls, gitea_host):
    pulls = make_pulls(host=gitea_host, **AUTOMATIC)
    repository, pulls.member.env["GITEA_TOKEN"] = pulls.repository, gitea_host.tokens[MAINTAINER]
    rule = {"rule_name": "main", "enable_push": True, "required_approvals": 1, "block_on_outdated_branch": True}
    repository.api("POST", "/branch_protections", rule)
    repository.set_check("ci", "main", "success")
    pulls.member("run", "code", expect=0)
    pull = pulls.member.only_pull_request()
    message = pulls.member.show(pull, "--no-patch", "--format=%B")
    wake_when_green(pulls, pull)
    assert "approvals" in pulls.member.status()["findings"][0]["trouble"]

    repository.api("POST", f"/pulls/{pull.number}/reviews", {"event": "APPROVED"}, by=STRANGER)
    wait_until(lambda: wake_when_green(pulls, pull) or pulls.member.only_pull_request().state == "merged")

    repository.switch_to("main")
    assert git(repository.clone, "log", "-1", "--format=%B") == message


def test_on_gitea_a_fast_forward_only_repository_merges_with_default_settings(make_pulls, gitea_host):
    pulls = automatic(make_pulls, host=gitea_host)
    off = dict.fromkeys(("allow_merge_commits", "allow_rebase", "allow_rebase_explicit", "allow_squash_merge"), False)
    pulls.repository.api("PATCH", "", {"has_pull_requests": True, "allow_fast_forward_only_merge": True, **off})
    pull = pulls.open()
    pulls.repository.push({"notes.txt": "later\n"})

    wait_until(lambda: wake_when_green(pulls, pull).state == "merged")

    assert pulls.repository.branches() == {"main": pulls.finding().head}
    assert files_on(pulls.repository, "main") == {"README.md", "app.py", "notes.txt"}
