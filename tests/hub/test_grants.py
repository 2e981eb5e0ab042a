"""Who gets a turn, a place and money."""

from touchstone.core.hub.messages import Call, Pause, Run
from touchstone.core.hub.snapshot import PauseOrder

A, B, C, D = (f"acme/{name}" for name in "abcd")
HOUR, DAY = 3600, 24 * 3600


def call(name, usd, *, settled=True, tokens=0, month="2031-03"):
    return Call(id=name, month=month, usd=usd, tokens=tokens, settled=settled)


def test_a_free_place_goes_to_priority_then_to_the_merge_record_and_is_held_for_its_member(make_core):
    core = make_core("abcd", max_parallel_runs=1)
    assert core.ask(A) is None
    for member, promise in ((B, {"declined": 5}), (C, {"merged": 5}), (D, {"priority": 1})):
        core.now += 1
        assert core.ask(member, **promise) == "fleet-busy"
    assert [each.member for each in core.use().next_up] == [D, C, B]

    core.check_in(A, ended="code")

    assert (core.ask(A), core.ask(B, declined=5), core.check_in(D).offered) == ("fleet-busy", "fleet-busy", ("code",))
    assert core.ask(D, priority=1) is None


def test_the_least_promising_loop_is_not_starved_by_those_that_always_come_back(make_core):
    core = make_core("abc", max_parallel_runs=1)
    best, worst, hours = {"priority": 1, "merged": 20}, {"priority": 10**6, "declined": 20}, 0
    running, waiting = A, B
    core.ask(running, **best)
    while core.ask(C, **worst):
        core.ask(waiting, **best)
        core.check_in(running, ended="code")
        core.ask(waiting, **best)
        running, waiting, hours, core.now = waiting, running, hours + 1, core.now + 240
        assert hours < 4 * DAY / 240

    assert hours > DAY / 240


def test_an_offer_that_is_not_taken_up_moves_on_and_its_loop_keeps_its_time_in_the_queue(make_core):
    core = make_core("abcd", max_parallel_runs=1)
    core.ask(A, seconds=60)
    for member in (B, C, D):
        core.now += 1
        core.ask(member)

    core.now += 400
    assert (core.use().running, core.check_in(B).offered) == ((), ("code",))
    core.now += 200
    assert core.ask(C) is None
    assert (core.check_in(B).waiting, core.ask(B)) == ({}, "fleet-busy")
    assert core.use().next_up[0].member == B


def test_a_full_queue_stops_what_would_open_a_pull_request_and_nothing_else(make_core):
    core = make_core("abc", max_open_pull_requests=2, max_parallel_runs=3)
    core.check_in(A, pull_requests=1)

    assert (core.ask(B), core.ask(C)) == (None, "fleet-queue-full")
    assert core.ask(A, held={"pull_requests": 1}, opens=False) is None
    # Killed while it published: the place stays taken after its turn has expired.
    assert core.ask(B, publishing=True) is core.ask(B, publishing=True) is None
    core.now += HOUR
    assert (core.use().open_pull_requests, core.ask(C)) == (2, "fleet-queue-full")
    core.check_in(B)
    assert core.ask(C) is None


def test_a_reservation_is_repeatable_and_counts_in_full_until_it_is_settled(make_core):
    core = make_core("ab", monthly_usd=30)
    core.ask(A), core.ask(B)

    assert [core.reserve(A, "one", 20), core.reserve(A, "one", 20), core.reserve(B, "two", 20)] == [
        20,
        20,
        "fleet-busy",
    ]
    core.now += HOUR
    assert (core.ask(B), core.reserve(B, "two", 20), core.use().spent_usd) == (None, 10, 30)
    core.check_in(A, calls=[call("one", 4)])
    core.check_in(A, calls=[call("one", 0)])
    assert core.use().spent_usd == 14
    assert core.check_in(B, calls=[call("two", 26)]).spent.code == core.ask(A) == "budget-spent"
    assert core.ask(B, metered=False) is None
    core.now += 29 * DAY
    assert (core.ask(A), core.use().spent_usd) == (None, 0)


def test_tokens_are_limited_like_money_and_one_members_id_is_not_anothers(make_core):
    core = make_core("ab", monthly_tokens=1000)
    core.ask(A)
    core.reserve(A, "one", 5, tokens=1000)

    core.check_in(B, calls=[call("one", 0)])
    core.check_in(A)

    assert "budget.monthly_tokens" in core.check_in(B).spent.message


def test_a_new_fleet_waits_one_wake_for_a_member_that_never_comes(make_core):
    core = make_core("ab", heard=False)

    assert core.ask(A, held={"wake_seconds": 900}) == "fleet-busy"
    core.now += 1100
    assert core.ask(A, held={"wake_seconds": 900}) is None


def test_after_a_lost_volume_nothing_is_granted_until_each_member_is_heard_or_paused(make_core):
    core, earlier = make_core("abcd", heard=False, monthly_usd=30), {"known_hub": "earlier"}

    assert core.ask(A, held=earlier | {"calls": [call("one", 20, settled=False)]}, started=True) is None
    assert core.reserve(A, "two", 1) == "fleet-busy"
    core.check_in(B, calls=[call("old", 7), call("older", 50, month="2031-02")], pull_requests=3, **earlier)
    core.now += DAY
    assert core.ask(C, held=earlier) == "fleet-busy"
    (repair,) = core.records.own_repairs(core.now)
    assert D in repair.problem and f"fleet pause --member {D}" in repair.next

    core.records.pause(PauseOrder(pause=Pause(id="1"), members=[D]))

    assert (core.ask(C), core.reserve(C, "three", 20), core.use().open_pull_requests) == (None, 3, 3)


def test_an_offer_is_withdrawn_once_its_place_is_gone(make_core):
    core = make_core("abc", max_open_pull_requests=1)
    core.check_in(A, pull_requests=1)
    core.ask(B)
    core.check_in(A)
    assert core.check_in(B).offered == ("code",)

    core.check_in(C, pull_requests=1)

    assert core.ask(B) == "fleet-queue-full"


def test_a_place_is_kept_for_a_member_that_cannot_be_woken_unless_it_is_paused(make_core):
    core = make_core("abc", listening=False, max_open_pull_requests=1)
    core.check_in(A, pull_requests=1)
    core.ask(B, priority=1), core.ask(C)
    core.check_in(A)

    assert core.ask(C) is not None and core.ask(A, opens=False) is None
    core.records.pause(PauseOrder(pause=Pause(id="1"), members=[B]))
    assert core.ask(C) is None


def test_members_that_cannot_be_woken_keep_the_turns_in_use_and_all_get_one(make_core):
    core, ends, ran = make_core(range(30), listening=False, max_open_pull_requests=100), {}, []
    for step in range(12 * 30):
        core.now += 30
        for member in [member for member, end in ends.items() if end <= core.now]:
            core.check_in(member, ended="code", wake_seconds=900), ends.pop(member)
        member = core.settings.members[step % 30]
        if member not in ends and core.ask(member, held={"wake_seconds": 900}, seconds=300) is None:
            ends[member] = core.now + 300
            ran.append(member)

    assert len(ran) > 2 * 36 * 0.6 and len(ran) - len(set(ran)) < len(ran) / 2


def test_a_waiting_loop_that_needs_no_place_any_more_gets_its_turn(make_core):
    core = make_core("ab", listening=False, max_open_pull_requests=1)
    core.check_in(A, pull_requests=1)
    core.ask(B)

    assert core.check_in(B, due=Run(job="code", loop="code")).waiting["code"].code == "fleet-queue-full"
    assert core.check_in(B, due=Run(job="code", loop="code", opens=False)).offered == ("code",)


def test_a_renamed_members_spending_counts_once_and_a_restored_ones_pull_requests_stay_counted(make_core):
    core = make_core("ab")
    core.check_in(A, calls=[call("one", 60)])
    core.check_in(B, pull_requests=2)
    core.restart([B, C])

    core.check_in(C, calls=[call("one", 60)])
    core.check_in(B, has_listed=False)

    assert (core.use().spent_usd, core.use().open_pull_requests) == (60, 2)
