"""A merge gives the default branch plus the reviewed change, within the forge's rules."""

import pytest

from tests.support.git import git
from tests.support.hosted import MAINTAINER, STRANGER
from tests.support.member import gates, held, proposes, release
from tests.support.waiting import wait_until
from touchstone.worker.pull_requests.recheck import run_waiting_rechecks
from touchstone.worker.pull_requests.updating import MOST_UPDATES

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


def wake_when_green(site, pull):
    site.repository.set_check("ci", pull.branch, "success")
    site.member("run-due", expect=0)
    return site.finding()


def automatic(tended, **options):
    site = tended(**AUTOMATIC, **options)
    site.repository.protect("main")
    return site


@pytest.mark.parametrize("updated", [False, True])
def test_a_commit_dropped_from_the_base_does_not_come_back(tended, updated):
    site = automatic(tended)
    site.repository.push({"keys.pem": "by mistake\n"})
    pull = site.open()
    base = drop_last_commit(site.repository, then={"notes.txt": "later\n"})
    if updated:
        update_branch(site.repository, pull.branch)

    rebuilt = wake_when_green(site, pull)
    assert (rebuilt.state, rebuilt.trouble, site.repository.branches()["main"]) == ("awaiting_checks", None, base)
    assert rebuilt.head in site.member.only_pull_request().body

    assert wake_when_green(site, pull).state == "merged"
    assert files_on(site.repository, "main") == {"README.md", "app.py", "notes.txt"}


def test_a_change_that_needed_the_dropped_commit_is_shown_and_its_gates_are_not_run_again(tended):
    site = tended(**MANUAL, target={"app": gates("test -f helper.py")})
    site.repository.push({"helper.py": "\n"})
    pull = site.open(draft=True)
    drop_last_commit(site.repository)
    assert "no longer has" in site.member("resume", "abc123", "approve", expect=3).stderr

    for _ in range(MOST_UPDATES + 1):
        site.reconcile()

    assert "no longer has, and on today's main, the gate" in site.finding().trouble
    assert site.repository.branches()[pull.branch] == pull.head


def test_a_persons_branch_on_a_rewritten_base_is_shown_and_left_alone(tended):
    site = tended(**MANUAL)
    site.repository.push({"keys.pem": "by mistake\n"})
    pull = site.open()
    theirs = site.repository.push({"theirs.txt": "mine\n"}, pull.branch)
    drop_last_commit(site.repository)

    site.member("reconcile", expect=0)

    assert "would bring in commits that main does not have" in site.finding().trouble
    assert site.repository.branches()[pull.branch] == theirs


def test_a_follow_up_takes_an_updated_branch_and_leaves_out_what_was_dropped(tended):
    site = tended(**MANUAL, agent=proposes("echo Adds. >> README.md"))
    site.repository.push({"keys.pem": "by mistake\n"})
    pull = site.open()
    drop_last_commit(site.repository, then={"notes.txt": "later\n"})
    update_branch(site.repository, pull.branch)
    site.repository.comment(pull.number, "/touchstone revise Say what it does")

    assert "pull-request-revised" in site.member("run-due", expect=0).stdout
    assert files_on(site.repository, pull.branch) == {"README.md", "app.py", "notes.txt"}


def test_a_commit_dropped_during_a_run_is_not_pushed_back(make_member):
    member = make_member(held(proposes()))
    member.repository.push({"keys.pem": "by mistake\n"})
    with member.start("run", "code") as runner:
        assert any("audit by" in line for line in runner.stderr)
        drop_last_commit(member.repository)
        release(member)
        assert "base-rewritten" in runner.communicate()[0]

    assert member.pushed_nothing()


def test_a_renamed_base_is_followed_and_a_replaced_one_is_shown(tended):
    site = tended(**MANUAL)
    origin = site.repository.origin
    site.open()
    git(origin, "branch", "--move", "main", "trunk")
    site.member("reconcile", expect=0)
    assert site.finding().trouble is None

    git(origin, "branch", "develop", "trunk")
    git(origin, "symbolic-ref", "HEAD", "refs/heads/develop")
    site.member("reconcile", expect=0)
    assert site.finding().trouble.startswith("It targets trunk, but the default branch is develop")


def test_a_pull_request_closed_with_its_base_is_not_a_rejection(tended, github_host):
    site = tended(host=github_host, **MANUAL)
    pull = site.open()
    git(site.repository.state.folder, "branch", "--move", "main", "trunk")
    site.repository.close(pull.number)

    site.member("reconcile", expect=0)

    assert (site.finding().state, site.finding().memory) == ("closed", "forgotten")


def test_a_change_does_not_follow_a_rename_into_a_protected_path(tended):
    site = automatic(tended)
    site.member.configure(loop={"code": {"protected_paths": ["billing/"]}})
    pull = site.open()
    site.repository.switch_to("main")
    (site.repository.clone / "billing").mkdir()
    git(site.repository.clone, "mv", "app.py", "billing/app.py")
    git(site.repository.clone, "commit", "--quiet", "--message", "Move it")
    git(site.repository.clone, "push", "--quiet", "origin", "HEAD:refs/heads/main")

    found = wake_when_green(site, pull)

    assert found.state == "awaiting_checks"
    assert "its risk is high" in found.trouble


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_on_gitea_update_branch_is_not_an_edit(tended, gitea_host, how):
    site = automatic(tended, host=gitea_host)
    pull = site.open()
    site.repository.push({"notes.txt": "later\n"})
    site.repository.api("POST", f"/pulls/{pull.number}/update?style={how}")
    wait_until(lambda: site.member.only_pull_request().head != pull.head)

    wait_until(lambda: wake_when_green(site, pull).state == "merged")

    assert list(site.repository.branches()) == ["main"]
    site.repository.switch_to("main")
    assert git(site.repository.clone, "log", "-1", "--format=%s") == "Fix abc123"


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_an_edit_inside_an_update_is_a_persons(tended, how):
    site = automatic(tended)
    pull = site.open()
    site.repository.push({"notes.txt": "later\n"})
    update_branch(site.repository, pull.branch, how, edit="Unread.\n")

    assert "someone else has pushed" in wake_when_green(site, pull).waiting_for


def test_an_updated_branch_that_fails_the_gates_is_not_merged(tended):
    site = automatic(tended, target={"app": gates("test ! -f notes.txt")})
    pull = site.open()
    site.repository.push({"notes.txt": "later\n"})
    update_branch(site.repository, pull.branch)

    found = wake_when_green(site, pull)

    assert found.state == "awaiting_checks"
    assert "the gate" in found.trouble


def test_a_branch_that_keeps_falling_behind_is_rebuilt_a_bounded_number_of_times(tended, github_host):
    site = automatic(tended, host=github_host)
    site.repository.state.strict = True
    pull, heads = site.open(), set()
    for number in range(MOST_UPDATES + 1):
        site.repository.push({"notes.txt": f"{number}\n"})
        site.repository.set_check("ci", pull.branch, "success")
        site.reconcile()
        heads.add(site.finding().head)
    assert len(heads - {pull.head}) == MOST_UPDATES
    assert "update its branch on the forge" in site.finding().trouble

    update_branch(site.repository, pull.branch)
    assert wake_when_green(site, pull).state == "merged"


def test_the_gates_of_a_rebuild_can_be_left_to_another_process(tended):
    site = tended(**MANUAL)
    site.repository.push({"keys.pem": "by mistake\n"})
    pull = site.open()
    drop_last_commit(site.repository)
    site.reconcile(may_run_code=False)
    assert (site.finding().head, "would bring in commits" in site.finding().trouble) == (pull.head, True)

    with site.worker() as worker:
        run_waiting_rechecks(worker)
    site.reconcile(may_run_code=False)

    assert "keys.pem" not in files_on(site.repository, pull.branch)


@pytest.mark.parametrize(
    ("standing", "words"),
    [
        ({"review_decision": "REVIEW_REQUIRED"}, "needs an approving review"),
        ({"mergeable_state": "blocked"}, "a rule of the base branch is not met"),
        ({"merge_queue": {"id": "MQ_1"}}, "has a merge queue"),
    ],
)
def test_on_github_no_rule_is_bypassed_and_a_squash_has_the_commits_message(tended, github_host, standing, words):
    site = automatic(tended, host=github_host, agent=proposes(commit_subject="fix(app): add the arguments"))
    site.repository.set_check("ci", "main", "success")
    site.member("run", "code", expect=0)
    pull, state = site.member.only_pull_request(), site.repository.state.pulls[0]
    message = site.member.show(pull, "--no-patch", "--format=%B")
    vars(state).update(standing)
    wake_when_green(site, pull)
    assert (state.state, words in site.member.status()["findings"][0]["trouble"]) == ("open", True)

    vars(state).update(review_decision="APPROVED", mergeable_state="clean", merge_queue=None)
    wake_when_green(site, pull)

    site.repository.switch_to("main")
    assert git(site.repository.clone, "log", "-1", "--format=%B") == message


def test_on_gitea_an_administrators_token_waits_for_the_rules_and_then_squashes(tended, gitea_host):
    site = tended(host=gitea_host, **AUTOMATIC)
    repository, site.member.env["GITEA_TOKEN"] = site.repository, gitea_host.tokens[MAINTAINER]
    rule = {"rule_name": "main", "enable_push": True, "required_approvals": 1, "block_on_outdated_branch": True}
    repository.api("POST", "/branch_protections", rule)
    repository.set_check("ci", "main", "success")
    site.member("run", "code", expect=0)
    pull = site.member.only_pull_request()
    message = site.member.show(pull, "--no-patch", "--format=%B")
    wake_when_green(site, pull)
    assert "approvals" in site.member.status()["findings"][0]["trouble"]

    repository.api("POST", f"/pulls/{pull.number}/reviews", {"event": "APPROVED"}, by=STRANGER)
    wait_until(lambda: wake_when_green(site, pull) or site.member.only_pull_request().state == "merged")

    repository.switch_to("main")
    assert git(repository.clone, "log", "-1", "--format=%B") == message


def test_on_gitea_a_fast_forward_only_repository_merges_with_default_settings(tended, gitea_host):
    site = automatic(tended, host=gitea_host)
    off = dict.fromkeys(("allow_merge_commits", "allow_rebase", "allow_rebase_explicit", "allow_squash_merge"), False)
    site.repository.api("PATCH", "", {"has_pull_requests": True, "allow_fast_forward_only_merge": True, **off})
    pull = site.open()
    site.repository.push({"notes.txt": "later\n"})

    wait_until(lambda: wake_when_green(site, pull).state == "merged")

    assert site.repository.branches() == {"main": site.finding().head}
    assert files_on(site.repository, "main") == {"README.md", "app.py", "notes.txt"}
