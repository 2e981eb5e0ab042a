"""The decision on a loop's level, and the bound behind it."""

import math
import random

import pytest

from benchmarks.autonomy import verdicts_to_merge
from touchstone.core.autonomy.bound import clears, lower_bound
from touchstone.core.autonomy.decide import Harm, Terms, Verdict, decide
from touchstone.core.autonomy.levels import LEVELS

TERMS = Terms("first", "shadow", "merge")


def verdicts(marks, author="first", series=""):
    return [Verdict(f"{author}{series}{number}", author, mark == "+") for number, mark in enumerate(marks)]


AT_MERGE = [TERMS, *verdicts("+" * 20)]


def test_a_loop_of_95_percent_reaches_merge_and_one_of_60_does_so_less_than_once_in_100(pytestconfig):
    loops, life = (1000, 2000) if pytestconfig.getoption("--exhaustive") else (300, 500)

    assert len(verdicts_to_merge(0.95, loops, life)) == loops
    assert len(verdicts_to_merge(0.60, loops, life)) < loops / 100


@pytest.mark.parametrize("rate", [0.4, 0.65, 0.8])
def test_the_bound_ever_passes_the_true_rate_with_a_chance_under_5_percent(rate):
    """Exact, over every sequence of 200 verdicts."""
    chances, wrong = {0: 1.0}, 0.0
    for count in range(1, 201):
        chances = {k: chances.get(k, 0) * (1 - rate) + chances.get(k - 1, 0) * rate for k in range(count + 1)}
        wrong += sum(chances.pop(k) for k in list(chances) if clears(k, count - k, rate))

    assert 0.01 < wrong < 0.05


@pytest.mark.parametrize(("accepted", "declined"), [(5, 0), (20, 0), (30, 4), (12, 12), (950, 50)])
def test_the_bound_agrees_with_its_integral(accepted, declined):
    def ratio(rate):
        higher = (rate + (1 - rate) * (step + 0.5) / 2000 for step in range(2000))
        logs = (accepted * math.log(q / rate) + declined * math.log((1 - q) / (1 - rate)) for q in higher)
        return sum(map(math.exp, logs)) / 2000

    found = lower_bound(accepted, declined)
    assert ratio(found) >= 20 > ratio(found + 0.01)


def test_it_climbs_one_level_at_a_time_and_says_truly_what_each_needs():
    standings = [decide(AT_MERGE[: count + 1]).standing() for count in range(21)]

    assert [each.level for each in standings] == ["shadow"] * 5 + ["draft"] * 6 + ["ready"] * 9 + ["merge"]
    assert {count + each.acceptances_needed for count, each in enumerate(standings)} == {5, 11, 20}


def test_a_drop_is_at_once_and_a_good_past_does_not_undo_it():
    past = [TERMS, *verdicts("+" * 200)]
    dropped = [*past, Harm("first3", "first", "it was reverted")]

    assert decide([*past, *verdicts("--+--", series="b")]).level == "merge"
    assert decide([*past, *verdicts("---", series="b")]).level == "ready"
    now = decide(dropped).standing()
    assert (now.level, now.accepted, now.declined, now.acceptances_needed) == ("ready", 199, 1, 20)
    assert [decide([*dropped, *verdicts("+" * n, series="b")]).level for n in (19, 20)] == ["ready", "merge"]


def test_a_bad_past_is_not_forgotten_at_a_drop():
    assert decide([TERMS, *verdicts("-" * 30 + "+" * 20)]).level == "shadow"


def test_the_same_change_counts_once():
    assert decide([TERMS, *verdicts("+") * 30]).standing().accepted == 1


def test_a_new_author_is_on_probation_and_the_old_one_keeps_its_record():
    changed = [*AT_MERGE, TERMS._replace(author="second")]

    now = decide([*changed, *verdicts("+" * 20, series="late")]).standing()
    assert (now.level, now.on_probation, now.accepted) == ("shadow", True, 0)
    assert decide([*changed, TERMS]).level == "merge"
    assert decide([*changed, Harm("first3", "first", "it was reverted"), TERMS]).level == "ready"
    assert decide([Terms("first", "merge", "merge"), Terms("second", "merge", "merge")]).level == "draft"


def test_no_evidence_takes_it_above_its_ceiling():
    chance, ladder, terms = random.Random(21), decide([TERMS]), TERMS
    seen = set()
    for number in range(3000):
        if chance.random() < 0.03:
            terms = Terms(chance.choice("ab"), chance.choice(LEVELS), chance.choice(LEVELS))
            ladder.take(terms)
        ladder.take(Verdict(str(number), terms.author, chance.random() < 0.95))
        assert LEVELS.index(ladder.level) <= LEVELS.index(terms.ceiling)
        seen.add(ladder.level)
    assert seen == set(LEVELS)


def test_a_brief_that_comes_back_keeps_only_what_it_earned_once_the_start_is_lowered():
    def level(earned):
        first, second = (Terms(author, "merge", "merge") for author in ("first", "second"))
        return decide([first, *verdicts("+" * earned), second, second._replace(start="shadow"), TERMS]).level

    assert (level(0), level(11)) == ("shadow", "ready")
