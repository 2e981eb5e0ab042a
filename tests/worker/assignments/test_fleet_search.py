"""A merged fix's rule goes from member to member, through a real hub."""

from tests.support.fleet import (
    DEFECT,
    FILES,
    RULE,
    SHOWS_ITS_PROMPT,
    SOUND,
    SOURCE,
    fixes,
    offer,
    spread,
    start,
    traces,
)
from tests.support.forges.hosted import unique_name

CANARY = "kestrel"


def test_one_merge_mends_the_members_that_share_the_defect_and_nothing_private_leaves_its_owner(
    make_fleet_member, hub, gitea_host
):
    ours, theirs = gitea_host.create_organization(), gitea_host.create_organization()
    rule = RULE | {"rule": "rule: {pattern: '[$KESTREL // $N] * $N'}", "message": f"As in {CANARY}, the rest is lost."}

    def make(name, agent=None, organization=ours, /, **options):
        return make_fleet_member(name, agent, host=gitea_host, organization=organization, tested=True, **options)

    files = FILES | {"app.py": f"# The {CANARY} ledger.\n{DEFECT}"}
    agent = fixes(title=f"Keep {CANARY}'s remainder", search=rule)
    source = make("source", agent, files=files, audited=True, name=f"{CANARY}-{unique_name()}")
    twins, sound = [make("first"), make("second")], make("sound", files=FILES | {"app.py": SOUND})
    public = make("public", SHOWS_ITS_PROMPT, audited=True)
    foreign = make("foreign", SHOWS_ITS_PROMPT, theirs, audited=True)
    public.repository.set_visibility("public")
    start(hub, [source, *twins, sound, public, foreign])

    source("run-due", expect=0)
    assert spread(hub) == []
    source.repository.merge(source.only_pull_request().number)
    source("run-due", expect=0)
    said = {member: member("run-due", expect=0).output for member in (*twins, sound, public, foreign)}

    for twin in twins:
        pull = twin.only_pull_request()
        assert not pull.draft and "Proof: proven" in pull.body and rule["message"] in pull.body
        assert twin.audits() == 1 and rule["message"] in twin.transcript()
        assert source.repository.slug not in pull.body + twin.transcript()
    assert "found nothing to fix" in said[sound]
    assert sound.query("SELECT 1 FROM usage UNION SELECT 1 FROM runs") == [] and sound.pushed_nothing()
    (shared,) = spread(hub)
    assert [shared["counts"][name] for name in ("members", "open", "done", "unaffected")] == [3, 2, 2, 1]
    canaries = (CANARY, CANARY.upper(), shared["id"])
    assert traces(twins[0], *canaries)
    for outsider in (public, foreign):
        assert "app.py" in outsider.transcript() and outsider.pushed_nothing()
        assert traces(outsider, *canaries) == [] and not any(word in said[outsider] for word in canaries)


def test_a_member_that_was_made_public_stores_no_private_rule_whatever_the_hub_last_heard(
    make_fleet_member, hub, tmp_path
):
    member = make_fleet_member("member")
    start(hub, [member], [SOURCE, "other/open"])
    member("run-due", expect=0)
    member("run-due", env={"TEST_STEPS": str(tmp_path / "steps")}, expect=0)
    assert not [step for step in (tmp_path / "steps").read_text().splitlines() if step.startswith("git")]

    member.repository.set_visibility("public")
    offer(hub, SOURCE, RULE | {"message": CANARY})
    said = member("run-due", expect=0).output

    assert traces(member, CANARY) == [] and CANARY not in said and member.query("SELECT 1 FROM runs") == []

    offer(hub, "other/open", RULE | {"rule": "rule: {pattern: eval($A)}"}, visibility="public")
    assert "found nothing to fix" in member("run-due", expect=0).stderr
