"""The rarer ways in which a rule or a campaign can go. They run with `--exhaustive`."""

from datetime import UTC, datetime, timedelta

from tests.support.fleet import (
    COMMAND,
    DEFECT,
    RULE,
    SOURCE,
    campaign,
    fixes,
    offer,
    parts,
    spread,
    start,
    wake,
)
from tests.support.forges.local_forge import refuse_changes
from tests.support.git import git
from tests.support.member import FILES as SUMS
from tests.support.member import FINDS_NOTHING, FIX, held, proposes, release, wait_until_held


def test_a_rules_matches_are_fixed_one_at_a_time_and_a_lost_state_repeats_none(make_fleet_member, hub):
    fixes_the_first = "f=$(grep -o '[abc]_split.py' | head -1); sed -i 's/\\] \\* parts/ for _ in range(parts)]/' $f"
    files = {f"{name}_split.py": DEFECT.replace("total", f"{name}_total") for name in "ab"}
    member = make_fleet_member("member", proposes(fixes_the_first), files=files)
    member.configure(loop={"code": {"drafts_hold_slot": True}})
    start(hub, [member], [SOURCE])
    offer(hub, SOURCE, RULE)

    member("run-due", expect=0)
    assert "waiting for a person" in member("run-due", expect=0).stderr
    assert len(member.query("SELECT 1 FROM runs")) == 1
    member.repository.close(member.only_pull_request().number)
    member("restore", "--empty", expect=0)
    member("run-due", expect=0)

    assert member.changed_files(member.pull_requests()[1]) == ["b_split.py"] and member.audits() == 1
    (shared,) = spread(hub)
    assert [shared["counts"][name] for name in ("done", "declined")] == [1, 1]
    member.repository.close(2)
    member("run-due", expect=0)
    assert spread(hub)[0]["retired"] and member.audits() == 1


def test_only_a_fix_that_a_person_merged_as_verified_and_kept_is_shared(make_fleet_member, hub):
    cases = ["reverted", "corrected", "auto-merged", "unshared"]
    members = {case: make_fleet_member(case, fixes(search=RULE), audited=True, tested=True) for case in cases}
    start(hub, members.values())
    for case, member in members.items():
        repository = member.repository
        if case == "auto-merged":
            member.configure(loop={"code": {"auto_merge": True}}, forge={"required_workflows": ["ci"]})
            repository.protect("main")
            repository.set_check("ci", "main", "success")
        member("run-due", expect=0)
        pull = member.only_pull_request()
        if case == "corrected":
            repository.push({"NOTES": "It needed more.\n"}, pull.branch)
        if case == "unshared":
            member.configure(fleet_search={"share": False})
        if case == "auto-merged":
            repository.set_check("ci", pull.branch, "success")
        else:
            repository.merge(pull.number)
        member("run-due", expect=0)
        assert member.query("SELECT state FROM findings JOIN lead_findings ON id = finding") == [("merged",)]
        if case == "reverted":
            assert len(spread(hub)) == 1
            git(repository.clone, "revert", "--no-edit", "-m", "1", "HEAD")
            git(repository.clone, "push", "--quiet", "origin", "HEAD:main")
            member.configure(loop={"code": {"schedule": None}})
            member("run-due", at=(datetime.now(UTC) + timedelta(hours=25)).isoformat(), expect=0)
        assert spread(hub) == [], case


def test_a_change_is_not_published_once_its_repository_is_public_or_its_rule_is_withdrawn(
    make_fleet_member, hub, tmp_path
):
    member = make_fleet_member("member", held(fixes()))
    start(hub, [member], [SOURCE])
    offer(hub, SOURCE, RULE)
    with member.start("run-due") as running:
        wait_until_held(member)
        member.repository.set_visibility("public")
        release(member)
        assert running.wait() == 3 and "(rule-private)" in running.stdout.read()
    assert member.pushed_nothing() and RULE["message"] not in repr(member.query("SELECT * FROM assignments"))

    for name, withdraw in (("withdrawn", True), ("alone", False)):
        member = make_fleet_member(name)
        hook = refuse_changes(member.repository)
        hub.kill(with_its_volume=True)
        start(hub, [member], [SOURCE])
        offer(hub, SOURCE, RULE)
        member("run-due", expect=1)
        assert member.query("SELECT publishing FROM progress") == [(1,)]
        hook.unlink()
        if withdraw:
            offer(hub, SOURCE)
            member("run-due", expect=0)
        else:
            member.repository.set_visibility("public")
            assert "(rule-private)" in member("run-due", env={"TOUCHSTONE_HUB_URL": ""}, expect=3).stdout
        assert member.pushed_nothing() and member.query("SELECT 1 FROM progress") == []


def test_a_brief_that_fails_is_tried_twice_and_none_is_paid_for_again_by_a_new_state(make_fleet_member, hub, tmp_path):
    (tmp_path / "brief.md").write_text("Make add() add.\n")
    member = make_fleet_member("member", "cat; exit 1", files=SUMS)
    start(hub, [member])
    campaign(hub, "create", "sums", "--brief", tmp_path / "brief.md")
    campaign(hub, "roll-out", "sums", "--unanswered")

    def later(minutes):
        return (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()

    codes = [member("run-due", at=later(minutes)).code for minutes in (0, 1, 10, 120)]

    assert codes == [1, 0, 1, 0] and "Make add() add." in member.transcript()
    assert campaign(hub, "show", "sums")["members"][0]["state"] == "failed"
    for number, agent in enumerate([FINDS_NOTHING, proposes(FIX)]):
        campaign(hub, "create", f"again-{number}", "--brief", tmp_path / "brief.md")
        campaign(hub, "roll-out", f"again-{number}", "--unanswered")
        wake(member.configure(agent))
        assert member.audits() == (1 if number else 3)
        member("restore", "--empty", expect=0)
        wake(member)
        assert member.audits() == 0
        assert campaign(hub, "show", f"again-{number}")["members"][0]["state"] == ("nothing to fix", "done")[number]


def test_no_order_merges_a_draft_or_a_persons_commit_and_a_moved_base_is_merged_into(make_fleet_member, hub):
    cases = {
        "pushed": "a person has pushed to its branch",
        "draft": "it is a draft",
        "objected": "a maintainer has asked for changes",
        "moved": "",
    }
    members = {case: make_fleet_member(case, "false", files=SUMS) for case in cases}
    start(hub, members.values())
    campaign(hub, "create", "sums", "--command", COMMAND)
    campaign(hub, "roll-out", "sums", "--unanswered")
    wake(*members.values())
    campaign(hub, "merge", "sums")

    for case, member in members.items():
        repository, pull = member.repository, member.only_pull_request()
        if case == "draft":
            file = repository.proposals / "1.json"
            file.write_text(file.read_text().replace('"draft": false', '"draft": true'))
        elif case == "objected":
            repository.request_changes(pull.number, "Not yet.")
            member.configure(loop={"code": {"max_revisions": 0}})
        else:
            repository.push({"NOTES": "More.\n"}, pull.branch if case == "pushed" else None)
        wake(member)
        (seen,) = parts(campaign(hub, "show", "sums"))[repository.slug]["pull_requests"]
        assert seen["refusal"] == cases[case]
        assert member.only_pull_request().state == ("open" if cases[case] else "merged")

    campaign(hub, "close", "sums")
    wake(members["pushed"])
    assert members["pushed"].only_pull_request().state == "open"


def test_a_reanalyzed_pull_request_gets_its_campaigns_work_again_and_no_audit(make_fleet_member, hub):
    member = make_fleet_member("member", "false", files=SUMS)
    start(hub, [member])
    campaign(hub, "create", "sums", "--command", COMMAND)
    campaign(hub, "roll-out", "sums", "--unanswered")
    wake(member)
    member.repository.push({"NOTES": "More.\n"})
    member.repository.comment(1, "/touchstone reanalyze")
    member("reconcile", expect=0)
    wake(member)

    assert [pull.state for pull in member.pull_requests()] == ["closed", "open"]
    assert member.query("SELECT reason FROM runs") == [("pull-request-opened",)] * 2


def test_work_waits_for_a_place_in_the_fleets_queue_and_a_run_whose_campaign_was_closed_is_undone(
    make_fleet_member, hub, tmp_path
):
    (tmp_path / "brief.md").write_text("Make add() add.\n")
    first, second = (
        make_fleet_member("first", proposes(), files=SUMS),
        make_fleet_member("second", held(proposes()), files=SUMS),
    )
    start(hub, [first, second], max_open_pull_requests=1)
    campaign(hub, "create", "sums", "--brief", tmp_path / "brief.md")
    campaign(hub, "roll-out", "sums", "--unanswered")
    wake(first)
    assert [second("run-due").code for _ in range(2)] == [3, 0] and second.audits() == 0
    assert "merge or close one" in parts(campaign(hub, "show", "sums"))[second.repository.slug]["detail"]

    campaign(hub, "merge", "sums")
    wake(first)
    with second.start("run-due") as running:
        wait_until_held(second)
        campaign(hub, "close", "sums")
        release(second)
        assert running.wait() == 0, running.stderr.read()

    assert [member.only_pull_request().state for member in (first, second)] == ["merged", "closed"]
