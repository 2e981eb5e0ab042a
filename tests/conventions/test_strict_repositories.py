"""Repositories with rules of their own accept our pull requests, and what they would refuse costs nothing."""

import shutil
import signal
from pathlib import Path

import tomlkit

from tests.support.forges.flaky_proxy import FlakyProxy
from tests.support.forges.hosted import BOT, MAINTAINER, STRANGER
from tests.support.forges.signing import as_secret, make_key
from tests.support.git import git
from tests.support.member import FIX, Member, held, proposes, release, wait_until_held

MANUAL = {"code": {"schedule": None}}
CONVENTIONAL = r"""
for commit in $(git rev-list "$3" --not --all); do
    git log -1 --format=%s "$commit" | grep -Eq '^(feat|fix|chore)(\([a-z]+\))?: [a-z]' || { echo bad subject; exit 1; }
    git log -1 --format=%B "$commit" | grep -Fqx "$(git log -1 --format='Signed-off-by: %an <%ae>' "$commit")" ||
        { echo no sign-off; exit 1; }
done
"""


def write_history(repository, *options):
    for subject in ("feat(app): add it", "fix(app): mend it", "chore: tidy it"):
        git(repository.clone, *options, "commit", "--quiet", "--allow-empty", "--message", subject)
    git(repository.clone, "push", "--quiet", "origin", "HEAD:main")


def conventions_row(member):
    return next(row for row in member("doctor", "--json").json()["checks"] if row["id"] == "forge.conventions")


def kill_after_push(member, number, *command):
    steps = member.state.with_name("steps")
    member(*command, env={"TEST_STEPS": str(steps), "TEST_KILL_AFTER_PUSH": str(number)}, expect=-signal.SIGKILL)


def verified(repository, commit):
    return repository.api("GET", f"/git/commits/{commit}")["commit"]["verification"]["verified"]


def test_gitea_that_demands_signatures_fix_branches_conventional_subjects_and_a_sign_off(
    make_member, gitea_host, tmp_path
):
    template = {".gitea/PULL_REQUEST_TEMPLATE.md": "## Checklist\n- [ ] I have read the guide\n"}
    people = {"reviewers": ["nobody-here", f"@{STRANGER}"], "assignees": [MAINTAINER, "gone"], "labels": ["bug"]}
    agent = proposes(f'test -z "$TOUCHSTONE_SIGNING_KEY"; {FIX}', commit_subject="Make add() add.")
    member = make_member(agent, host=gitea_host, files=template, loop=MANUAL, forge=people)
    repository, key = member.repository, make_key(tmp_path / "key")
    write_history(repository)
    allowed = {"enable_push": True, "enable_force_push": True, "require_signed_commits": True}
    for rule in ({"rule_name": "fix/*", **allowed}, {"rule_name": "**", "enable_push": False}):
        repository.api("POST", "/branch_protections", rule)
    gitea_host.add_update_hook(repository.slug, f"#!/bin/sh\n{CONVENTIONAL}")
    member.env |= as_secret(key)

    unknown_key = member.configure(git={"branch_prefix": "fix/", "sign": "ssh", "sign_off": True})("run", "code")
    assert "push-not-allowed" in unknown_key.output and "must be a verified signing key" in unknown_key.output
    assert member.audits() == 0 and member.pushed_nothing()

    gitea_host.add_signing_key(BOT, key)
    # The lease takes two tries, and then come the trial and the branch.
    # Through the proxy, each request is a step of its own.
    with FlakyProxy(gitea_host.url) as proxy:
        kill_after_push(member.configure(forge={"url": proxy.url}), 4, "run", "code")
    member.configure(forge={"url": gitea_host.url})
    assert len(repository.branches()) == 2 and not member.pull_requests()
    opened = member("run-due", expect=0)

    pull = member.only_pull_request()
    assert "the forge refused nobody-here, gone" in opened.stdout and member.audits() == 1
    assert pull.branch.startswith("fix/") and set(repository.branches()) == {"main", pull.branch}
    assert (pull.title, set(pull.labels)) == ("fix(app): make add() add", {"touchstone:code", "bug"})
    assert member.show(pull, "-s", "--format=%s|%ae") == f"fix(app): make add() add|{BOT}@example.invalid"
    assert verified(repository, pull.head) and "### Proof" in pull.body and "- [ ] I have read" in pull.body
    seen = repository.api("GET", f"/pulls/{pull.number}")
    assert [each["login"] for each in seen["requested_reviewers"] + seen["assignees"]] == [STRANGER, MAINTAINER]

    repository.api("PATCH", f"/pulls/{pull.number}", {"body": pull.body.replace("- [ ]", "- [x]")})
    repository.comment(pull.number, "/touchstone revise say how")
    assert "pull-request-revised" in member.configure(proposes("echo Usage. >> README.md"))("run-due", expect=0).stdout
    revised = member.only_pull_request()
    assert revised.head != pull.head and verified(repository, revised.head) and "- [x] I have read" in revised.body


def test_gitea_signs_through_its_api_and_a_kill_leaves_one_pull_request(make_member, gitea_host, tmp_path):
    files = {"old.txt": "old\n"}
    agent = proposes(f"{FIX}; rm old.txt; printf 'a\\r\\n' > new.txt")
    member = make_member(agent, host=gitea_host, files=files, loop=MANUAL, git={"sign": "forge"})
    repository, key = member.repository, make_key(tmp_path / "key")
    assert "the forge did not sign" in member("run", "code").output and member.audits() == 0 and member.pushed_nothing()

    # This server signs a commit whose parent is signed.
    gitea_host.add_signing_key(MAINTAINER, key)
    write_history(repository, "-c", "gpg.format=ssh", "-c", "commit.gpgSign=true", "-c", f"user.signingKey={key}")
    # The lease and the trials take four pushes. The kill comes just after the forge has made the commit.
    kill_after_push(member, 5, "run", "code")
    assert len(set(repository.branches().values())) == 2 and not member.pull_requests()
    member("run-due", expect=0)

    pull = member.only_pull_request()
    assert verified(repository, pull.head) and set(repository.branches()) == {"main", pull.branch}
    assert member.changed_files(pull) == ["app.py", "new.txt", "old.txt"] and member.audits() == 1
    assert member.status()["findings"][0]["head"] == pull.head


def test_gitea_shows_its_rules_to_an_administrator_and_keeps_a_hidden_address_hidden(gitea_host, connect_to, tmp_path):
    repository = gitea_host.create(tmp_path / "app", {"a": "a"})
    signed = {"enable_push": True, "require_signed_commits": True}
    for rule in ({"rule_name": "{fix,feat}/*", **signed}, {"rule_name": "main", **signed}, {"rule_name": "**"}):
        repository.api("POST", "/branch_protections", rule)
    gitea_host.add_person(name := repository.slug.partition("/")[2])
    gitea_host.api("PATCH", "/user/settings", {"hide_email": True}, by=name)
    repository.api("PUT", f"/collaborators/{name}", {"permission": "admin"})
    forge = connect_to(repository, {"GITEA_TOKEN": gitea_host.tokens[name]})

    assert forge.push_rules("fix/a", "main")[:3] == ("", True, True)
    assert '"**"' in forge.push_rules("fix/a/b", "main").closed
    assert forge.identity().email.startswith(f"{name}@noreply.")


def test_githubs_rulesets_are_read_and_it_signs_a_pull_request_and_its_revision(make_member, github_host):
    people = {"reviewers": ["acme/none", MAINTAINER], "assignees": ["gone", STRANGER]}
    member = make_member(host=github_host, loop=MANUAL, forge=people)
    repository = member.repository
    repository.state.rules["touchstone/fix-0123456789ab"] = [
        {"type": "required_signatures"},
        {"type": "branch_name_pattern", "parameters": {"operator": "starts_with", "pattern": "fix/"}},
    ]
    row = conventions_row(member)
    assert row["level"] == "FAIL" and "git.sign" in row["repair"] and "git.branch_prefix" in row["repair"]

    opened = member.configure(git={"branch_prefix": "fix/", "sign": "forge"})("run", "code", expect=0)
    first, (stored,) = member.only_pull_request(), repository.state.pulls
    assert "refused acme/none, gone" in opened.stdout and (stored.reviewers, stored.assignees) == (
        [MAINTAINER],
        [STRANGER],
    )
    repository.comment(first.number, "/touchstone revise say how")
    member.configure(proposes("echo Usage. >> README.md"))("run-due", expect=0)

    pull = member.only_pull_request()
    assert pull.head != first.head and set(repository.branches()) == {"main", pull.branch}
    assert all("\ngpgsig " in git(repository.state.folder, "cat-file", "commit", each.head) for each in (first, pull))


def test_a_pull_request_is_found_under_another_prefix_with_no_state_and_a_persons_is_not_ours(
    make_member, github_host, connect_to, tmp_path
):
    member = make_member(host=github_host, loop=MANUAL, git={"branch_prefix": "fix/"})
    repository = member.repository
    repository.push({"dropped.txt": "By mistake\n"})
    kill_after_push(member, 3, "run", "code")
    assert len(repository.branches()) == 2 and not member.pull_requests()
    member.configure(git={"branch_prefix": "bots/"})("run-due", expect=0)
    pull = member.only_pull_request()
    assert pull.branch.startswith("fix/") and len(repository.branches()) == 2
    assert member.show(pull, "-s", "--format=%ae").endswith(f"+{BOT}@users.noreply.127.0.0.1")
    repository.open_as_stranger("fix/login", "Mend the login", pull.body)
    repository.state.pulls[-1].author = BOT
    shutil.rmtree(member.state)

    assert "open-pull-request" in member("run", "code").output

    assert [each["number"] for each in member.status()["findings"]] == [pull.number]
    assert [each.branch for each in connect_to(repository).open_pull_requests() if each.ours] == [pull.branch]

    git(repository.clone, "push", "--quiet", "--force", "origin", "origin/main~1:refs/heads/main")
    member.configure(git={"sign": "ssh", "sign_off": True})(
        "run-due", env=as_secret(make_key(tmp_path / "key")), expect=0
    )
    rebuilt = git(repository.state.folder, "cat-file", "commit", pull.branch)
    assert (
        f"parent {repository.branches()['main']}" in rebuilt and "\ngpgsig " in rebuilt and "Signed-off-by" in rebuilt
    )


def test_hosts_with_different_prefixes_exclude_each_other_where_only_some_branches_exist(
    make_member, touchstone, tmp_path
):
    member = make_member(held(proposes()), loop=MANUAL, git={"branch_prefix": "fix/"})
    member.repository.push({"mine.txt": "Work\n"}, "bug/explain-touchstone-lease")
    hook = Path(member.repository.origin, "hooks/update")
    hook.write_text(
        '#!/bin/sh\ncase "$1" in refs/heads/fix/* | refs/heads/bug/*) ;; *) echo "$1 is not allowed"; exit 1 ;; esac\n'
    )
    hook.chmod(0o755)
    running = member.start("run", "code")
    wait_until_held(member)

    other = Member(touchstone, member.repository, tmp_path / "other")
    assert "lease-held" in other.configure(proposes(), loop=MANUAL, git={"branch_prefix": "bug/"})("run", "code").output

    release(member)
    running.wait()
    ours = {"fix/touchstone-lease", member.only_pull_request().branch}
    assert set(member.repository.branches()) == {"main", "bug/explain-touchstone-lease", *ours}


def test_a_refused_subject_is_published_once_the_template_is_corrected(make_member):
    agent = proposes(title="HTTP sums are wrong", commit_subject="HTTP sums are wrong")
    member = make_member(agent, loop=MANUAL, git={"sign_off": True, "subject_template": "fix: {subject}"})
    hook = Path(member.repository.origin, "hooks/update")
    hook.write_text(f"#!/bin/sh\n{CONVENTIONAL}")
    hook.chmod(0o755)
    assert "push-rejected" in member("run", "code").output

    member.configure(git={"subject_template": "fix: mend {subject}"})("run-due", expect=0)

    assert member.only_pull_request().title == "fix: mend HTTP sums are wrong" and member.audits() == 1


def test_sync_follows_the_conventions_and_tells_its_commit_from_one_that_a_person_amended(
    touchstone, local_host, tmp_path
):
    repository = local_host.create(tmp_path / "api", {".github/pull_request_template.md": "- [ ] Tested\n"})
    write_history(repository)
    hook = Path(repository.origin, "hooks/update")
    hook.write_text(f'#!/bin/sh\ncase "$1" in refs/heads/fix/*) ;; *) exit 1 ;; esac\n{CONVENTIONAL}')
    hook.chmod(0o755)
    secret = as_secret(make_key(tmp_path / "key"))

    def sync(prefix, model):
        conventions = {"branch_prefix": prefix, "sign": "ssh", "sign_off": True}
        defaults = {"git": conventions, "engine": {"model": model}, "loop": {"code": {"brief": "builtin:code-audit"}}}
        member = {"path": str(repository.checkout), "overrides": {"forge": repository.forge_settings}}
        project = {"version": 1, "name": "acme", "defaults": defaults, "member": {repository.slug: member}}
        (touchstone.home / "touchstone-project.toml").write_text(tomlkit.dumps(project))
        touchstone("sync", "--pr", env=secret, expect=0)
        (pull,) = repository.pull_requests()
        assert "\ngpgsig " in git(repository.origin, "cat-file", "commit", pull.head)
        return pull, int(git(repository.origin, "rev-list", "--count", f"main..{pull.head}"))

    pull, _ = sync("fix/", "large")
    assert pull.title == "chore(app): sync Touchstone's fleet settings" and "- [ ] Tested" in pull.body
    assert sync("other/", "small")[1] == 1

    repository.switch_to(pull.branch)
    (repository.clone / "mine.txt").write_text("Mine\n")
    git(repository.clone, "add", "mine.txt")
    git(repository.clone, "commit", "--quiet", "--amend", "--no-edit")
    git(repository.clone, "push", "--quiet", "--force", "origin", f"HEAD:refs/heads/{pull.branch}")
    assert sync("fix/", "large")[1] == 2
