import json
import re
from datetime import UTC, datetime

import pytest

from touchstone.core.run_state import CompetingPullRequest
from touchstone.pipeline.analyze.authoring import competitor, finding_id, first_repeat
from touchstone.system.changes import Changes, fingerprint_of
from touchstone.system.mirror import Mirror

SHOP = """import math


def total(items, limit):
    count = len(items)
    if count > limit and limit != 5:
        raise ValueError("too many")
    cost = sum(item.price for item in items)
    return cost / count


def subtotal(items, limit):
    count = len(items)
    if count > limit and limit != 5:
        raise ValueError("too many")
    return count
"""


def swap(old, new):
    return lambda text: text.replace(old, new, 1)


FIX = swap("count > limit", "count >= limit")
GUARD = swap("    return cost /", "    if count == 0:\n        return 0\n    return cost /")


def twin_fix(text):
    return "count >= limit".join(text.rsplit("count > limit", 1))


@pytest.fixture
def mirror(tmp_path):
    return Mirror.create(tmp_path / "mirror")


def commit(mirror, files, parent=None):
    tree = mirror.tree_with_files(parent, {path: text.encode() for path, text in files.items()})
    return mirror.commit(tree, parent, "Change", datetime(2026, 1, 1, tzinfo=UTC))


def change(mirror, edit, text=SHOP, path="shop.py", **more):
    base = commit(mirror, {path: text})
    return Changes(mirror, base, commit(mirror, {path: edit(text), **more}, base))


def repeats(mirror, first, second, **states):
    return first_repeat(fingerprint_of(second), {"a": fingerprint_of(first)}, mirror, second.base, **states) == "a"


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (FIX, swap("count > limit", "count > limit - 1"), True),
        (FIX, lambda text: "import os\n# Why.\n" + FIX(text).replace('"', "'"), True),
        (GUARD, swap("    cost =", "    if not count:\n        raise KeyError\n    cost ="), True),
        (GUARD, swap("cost / count", "cost / count if count else 0"), True),
        (FIX, swap("!= 5", "!= 6"), False),
        (FIX, swap("ValueError", "OverflowError"), False),
        (FIX, twin_fix, False),
        (GUARD, swap("    return cost /", "    if cost < 0:\n        return 0\n    return cost /"), False),
    ],
)
def test_another_fix_of_a_defect_is_a_repeat_and_its_neighbour_is_not(mirror, first, second, same):
    assert repeats(mirror, change(mirror, first), change(mirror, second)) is same


@pytest.mark.parametrize(
    ("text", "path"),
    [
        (SHOP.replace("def total", "def average"), "shop.py"),
        (SHOP.replace("items", "goods").replace("    if", "    log(count)\n    if"), "shop.py"),
        (SHOP.replace("if count > limit and", "if (\n        count > limit\n    ) and"), "shop.py"),
        (SHOP, "store/basket.py"),
    ],
)
def test_a_new_base_does_not_hide_a_repeat(mirror, text, path):
    assert repeats(mirror, change(mirror, FIX), change(mirror, FIX, text, path))
    assert not repeats(mirror, change(mirror, FIX), change(mirror, twin_fix, text, path))


@pytest.mark.parametrize(
    ("fix", "further"), [(FIX, swap(">= limit", ">= limit + 1")), (GUARD, swap("count == 0", "count <= 0"))]
)
def test_a_merged_finding_counts_only_once_it_is_reverted(mirror, fix, further):
    merged = change(mirror, fix)
    assert repeats(mirror, merged, merged, merged={"a"})
    assert not repeats(mirror, merged, change(mirror, further, fix(SHOP)), merged={"a"})


def both(one, other):
    return lambda text: other(one(text))


REWORDED = swap("count > limit", "count > limit - 1")
ELSEWHERE = swap("    return count\n", "    return limit\n")


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (FIX, REWORDED, True),
        (both(FIX, ELSEWHERE), FIX, False),
        (both(FIX, ELSEWHERE), REWORDED, False),
        (both(FIX, swap("cost / count", "cost // count")), FIX, False),
        (both(FIX, ELSEWHERE), both(REWORDED, ELSEWHERE), True),
        (FIX, both(FIX, ELSEWHERE), True),
        (both(FIX, twin_fix), FIX, True),
        (
            lambda text: swap("count > limit", "over(count, limit)")(text) + "\ndef over(a, b):\n    return a >= b\n",
            FIX,
            True,
        ),
    ],
)
def test_a_declined_fix_stays_declined_unless_it_came_with_an_unrelated_edit(mirror, first, second, same):
    assert repeats(mirror, change(mirror, first), change(mirror, second), declined={"a"}) is same


def test_an_unrelated_edit_that_has_since_been_made_does_not_reopen_a_declined_fix(mirror):
    assert repeats(mirror, change(mirror, both(FIX, ELSEWHERE)), change(mirror, FIX, ELSEWHERE(SHOP)), declined={"a"})


@pytest.mark.parametrize(("second", "same"), [(FIX, False), (swap("count > limit", "count<limit"), True)])
def test_a_faulty_patch_binds_only_itself(mirror, second, same):
    faulty = change(mirror, swap("count > limit", "count < limit"))
    assert repeats(mirror, faulty, change(mirror, second, "# Moved.\n" + SHOP), correctable={"a"}) is same


def test_the_id_survives_moved_lines_and_tests_but_tells_occurrences_apart(mirror):
    def name(*args, **more):
        return finding_id(fingerprint_of(change(mirror, *args, **more)))

    assert re.fullmatch("[0-9a-f]{12}", name(FIX))
    assert name(FIX) == name(FIX, "X = 1\n" + SHOP, **{"tests/test_shop.py": "assert total\n"}) != name(twin_fix)
    twice = "def f():\n" + "    check(count > limit)\n" * 2
    assert name(FIX, twice) != name(twin_fix, twice)
    assert name(swap("a", "b"), "\0a", "logo.png") != name(swap("a", "c"), "\0a", "logo.png")


def test_a_change_of_mode_is_identified_by_its_file(mirror):
    base = commit(mirror, {"a.sh": "true\n", "b.sh": "true\n"})
    patches = [f"diff --git a/{p} b/{p}\nold mode 100644\nnew mode 100755\n".encode() for p in ("a.sh", "b.sh")]
    one, other = (Changes.of_patch(mirror, base, patch) for patch in patches)
    assert repeats(mirror, one, one, merged={"a"})
    assert not repeats(mirror, one, other)


def test_a_large_patch_has_a_short_inert_fingerprint_that_still_matches(mirror):
    text = "".join(f"def secret_{n}(a):\n    return a > {n}\n" for n in range(600))
    first = change(mirror, lambda text: text.replace(">", ">="), text)
    fingerprint = fingerprint_of(first)
    assert len(fingerprint) <= 4000
    assert json.dumps(fingerprint) == f'"{fingerprint}"'
    assert not re.search("secret|[-<>]", fingerprint)
    assert repeats(mirror, first, change(mirror, lambda text: text.replace(">", ">=", 590), text))


def test_damaged_fingerprints_match_nothing_among_thousands(mirror):
    fix = change(mirror, FIX)
    good, other = fingerprint_of(fix), fingerprint_of(change(mirror, twin_fix))
    damaged = ["", "é", good[:-1], good[:30] + good[34:], "v2" + good[2:], good * 100]
    earlier = {str(n): text for n, text in enumerate([*damaged, *[other] * 3000])}
    assert first_repeat(good, earlier | {"last": good}, mirror, fix.base) == "last"
    assert first_repeat(good[:-1], {"a": good[:-1]}, mirror, fix.base) is None


@pytest.mark.parametrize(
    ("theirs", "competes"),
    [
        (swap("!= 5", "!= 6"), True),
        (lambda text: "", True),
        (swap("ValueError", "OverflowError"), False),
        (swap("import math", "import math\nimport re"), False),
        (twin_fix, False),
    ],
)
def test_a_person_competes_only_on_the_same_lines_wherever_the_base_has_moved_them(mirror, theirs, competes):
    fork = commit(mirror, {"shop.py": SHOP})
    rival = CompetingPullRequest(url="pull/1", head=commit(mirror, {"shop.py": theirs(SHOP)}, fork))
    today = "A = 1\n" + SHOP
    base = commit(mirror, {"shop.py": today}, fork)
    ours = Changes(mirror, base, commit(mirror, {"shop.py": "import os\n" + FIX(today)}, base))
    unrelated = CompetingPullRequest(url="pull/2", head=commit(mirror, {"shop.py": "x = 1\n"}))
    assert competitor(ours, [unrelated, rival], mirror) == (rival if competes else None)
