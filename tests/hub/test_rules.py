"""Who gets a shared rule, and for how long."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from touchstone.core.answers import SearchRule
from touchstone.core.hub.assignments import MOST_OFFERS, Offer, Progress, PullRequest, Standing
from touchstone.core.hub.campaigns import SpreadQuery
from touchstone.core.leads.search_rules import digest_of
from touchstone.hub.spread import read_spread
from touchstone.state.database import migrate
from touchstone.state.hub.database import MIGRATIONS, open_hub_database
from touchstone.state.hub.members import Members

A, B, C, D = (f"acme/{name}" for name in "abcd")


def offer(name="eval", message="Never evaluate text", **more):
    rule = SearchRule(language="py", rule=f"rule: {{pattern: {name}($A)}}", message=message)
    return Offer(rule=rule, finding=f"fix-{name}", url="https://forge.example/acme/a/pull/1", **more)


def ask(core, member, visibility="public", **standing):
    usual = {"owner": f"forge.example/{member.partition('/')[0]}", "languages": ["Python"], "visibility": visibility}
    return core.assignments.exchange(member, Standing(**usual | standing), core.now)


def ids(orders):
    return [order.assignment.id for order in orders.orders]


def done(rule_id, *states):
    pulls = [PullRequest(finding=f"f{number}", state=state) for number, state in enumerate(states)]
    return [Progress(id=rule_id, stage="done", matches=len(states), pull_requests=pulls)]


def woken(core, after=60):
    core.now += after
    return [name for name in core.settings.members if Members(core.database).take_wake(name, core.now)]


def spread(core):
    return read_spread(core.database, SpreadQuery()).rules


def test_a_rule_goes_once_to_the_others_of_its_language_and_wakes_only_them(make_core):
    core = make_core("abcd")
    ask(core, B), ask(core, C, languages=["Go"]), ask(core, D, receives=False)

    assert ids(ask(core, A, offers=[offer()])) == []
    assert woken(core) == [B]
    (order,) = (orders := ask(core, B)).orders
    assert (order.assignment.rule, order.action, order.assignment.private_to) == (offer().rule, "run", None)
    assert "acme" not in orders.model_dump_json() and digest_of(offer().rule) not in order.assignment.id
    assert ids(ask(core, C, languages=["Go"])) == ids(ask(core, D, receives=False)) == []

    ask(core, A, offers=[offer()]), ask(core, D, offers=[offer(message="Other words")])
    assert ask(core, B) == orders and woken(core) == [] and len(spread(core)) == 1
    assert ask(core, B, progress=done(order.assignment.id, "open")).orders[0].has_ended
    assert ask(core, B).orders[0].has_ended

    ask(core, A)
    assert ask(core, B).orders[0].assignment.rule.message == "Other words"
    core.restart([A, B, C])
    assert ids(ask(core, B)) == [] and spread(core) == ()


def test_a_large_fleet_is_woken_in_groups(make_core):
    core = make_core([f"m{number}" for number in range(20)])
    for member in core.settings.members:
        ask(core, member)

    ask(core, "acme/m0", offers=[offer()])

    assert [len(woken(core, after)) for after in (1, 10, 10, 10)] == [8, 8, 3, 0]


@pytest.mark.parametrize("source", ["private", "unknown"])
def test_a_private_rule_reaches_only_private_members_of_its_owner_and_server(make_core, source):
    core = make_core("abc")
    core.restart([A, B, C, "other/d"])
    ask(core, A, source, offers=[offer(message="CANARY")])

    refused = [
        ask(core, B, "public"),
        ask(core, B, "unknown"),
        ask(core, B, "private", owner="elsewhere.example/acme"),
        ask(core, B, "private", owner="forge.example/other"),
        ask(core, "other/d", "private"),
        ask(core, "other/d", "private", owner="forge.example/acme"),
    ]
    assert [ids(each) for each in refused] == [[]] * 6
    (order,) = ask(core, C, "private", owner="Forge.Example/ACME").orders
    assert (order.assignment.rule.message, order.assignment.private_to) == ("CANARY", "forge.example/acme")
    assert ids(ask(core, C, "public")) == []

    ask(core, "other/d", offers=[offer(message="Public words")])
    (order,) = ask(core, B).orders
    assert (order.assignment.rule.message, order.assignment.private_to) == ("Public words", None)


def test_two_members_that_both_name_another_owner_share_nothing_private(make_core):
    core = make_core("ab")
    ask(core, A, "private", owner="forge.example/other", offers=[offer()])

    assert ids(ask(core, B, "private", owner="forge.example/other")) == ids(ask(core, B, "private")) == []
    assert spread(core)[0].reach.startswith("no member")


def test_a_source_that_turns_private_stays_so_and_one_that_was_unknown_does_not(make_core):
    core = make_core("abc")

    def seen_after(visibility):
        ask(core, A, visibility, offers=[offer()])
        return len(ask(core, B).orders), ask(core, C, "private").orders[0].assignment.private_to

    public, private = (1, None), (0, "forge.example/acme")
    stages = ("unknown", "public", "private", "public")
    assert [seen_after(visibility) for visibility in stages] == [private, public, private, private]
    assert spread(core)[0].counts.members == 1


def test_declines_retire_a_rule_for_good_even_if_the_hub_loses_its_volume(make_core):
    core = make_core("abcd")
    ask(core, A, offers=[offer()])
    (rule,) = ids(ask(core, B))
    ask(core, C), ask(core, D), woken(core)

    assert ids(ask(core, B, progress=done(rule, "declined", "closed", "closed"))) == [rule]
    assert ids(ask(core, C, progress=done(rule, "declined", "merged", "merged"))) == [rule]
    assert ids(ask(core, D, progress=done(rule, "declined"))) == []
    assert spread(core)[0].retired == "3 of its pull requests were declined, and 2 merged"
    assert woken(core) == [A] and ask(core, A, offers=[offer()]).retired == ("fix-eval",)

    ask(core, A), ask(core, C, offers=[offer(message="Reworded")])
    assert ids(ask(core, B)) == []

    core.settings = replace(core.settings, key="another-made-up-key")
    core.restart()
    assert ask(core, C, offers=[offer()]).retired == ("fix-eval",) and ids(ask(core, B)) == []

    anew = make_core("abcd")
    ask(anew, A, offers=[offer(is_retired=True), offer("exec")])
    (other,) = ids(ask(anew, B, progress=done(rule, "declined")))
    assert other != rule
    assert [(each.id, bool(each.retired), each.counts.declined) for each in spread(anew)] == [
        (other, False, 0),
        (rule, True, 1),
    ]


def test_a_member_cannot_retire_or_report_on_a_rule_that_it_was_not_given(make_core):
    core = make_core("abc")
    ask(core, A, "private", offers=[offer()]), ask(core, C)
    (rule,) = ids(ask(core, B, "private"))

    ask(core, C, progress=[*done(rule, "declined", "declined"), *done("made-up", "open")])
    ask(core, C, offers=[offer(is_retired=True)])

    assert ids(ask(core, B, "private")) == [rule]
    assert core.database.rows("SELECT id, member FROM assigned") == [{"id": rule, "member": B}]


def test_a_member_adds_a_limited_number_of_rules_a_day_and_each_rule_gets_its_turn(make_core):
    core = make_core("abc")
    first, second = ([offer(f"{name}{n}") for n in range(MOST_OFFERS)] for name in "xy")
    ask(core, A, offers=first), ask(core, A, offers=second)
    assert ids(ask(core, B)) == []

    core.now += 24 * 3600
    ask(core, A, offers=second), ask(core, C, offers=[offer("last")])
    handed = ids(ask(core, B))
    (last,) = set(ids(ask(core, B, progress=[Progress(id=handed[0], stage="nothing-found")]))) - set(handed)

    assert len(handed) == 50 and last == spread(core)[0].id


def test_the_database_of_a_hub_without_rules_is_kept(tmp_path):
    file = tmp_path / "hub.sqlite"
    with closing(sqlite3.connect(file, isolation_level=None)) as old:
        migrate(old, file, MIGRATIONS[:1])
        old.execute("INSERT INTO members (name, awaited, expected_by) VALUES ('acme/a', 0, 0)")

    with open_hub_database(file) as database:
        assert Members(database).name_of(A) == A and read_spread(database, SpreadQuery()).rule_count == 0
