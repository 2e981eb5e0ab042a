"""`touchstone merge-order`, on real branches."""

import pytest

from tests.support.git import commit_files, git, make_checkout
from touchstone.ports.forge import PullRequest
from touchstone.system.mirror import Mirror
from touchstone.worker.merge_order import order
from touchstone.worker.merge_order.changes import Change

LINES = "".join(f"line {number}\n" for number in range(30))


def edited(*numbers, by):
    return "".join(f"{by}\n" if number in numbers else f"line {number}\n" for number in range(30))


def test_the_order_merges_cleanly_and_names_each_real_conflict(make_member, exhaustive, request):
    host = request.getfixturevalue("gitea_host" if exhaustive else "local_host")
    member = make_member(host=host, files={"list.txt": LINES, "old/a.txt": "a\n", "note.txt": "a\n"})
    repository = member.repository
    changes = {
        "both": {"list.txt": edited(2, 20, by="both")},
        "top": {"list.txt": edited(2, by="top")},
        "bottom": {"list.txt": edited(20, by="bottom")},
        "stale": {"note.txt": "b\n"},
        "adds": {"old/b.txt": "b\n"},
    }
    for branch, files in changes.items():
        repository.push(files, branch)
    repository.switch_to("main")
    git(repository.clone, "mv", "old", "new")
    git(repository.clone, "commit", "--quiet", "--message", "Move")
    git(repository.clone, "push", "--quiet", "origin", "HEAD:refs/heads/moves")
    for branch in (*changes, "moves"):
        repository.open_as_stranger(branch, branch)
    repository.push({"note.txt": "c\n"})
    member("run", "code", expect=0)
    before = repository.branches()

    found = member("merge-order", "--json", expect=0).json()

    assert [(step["number"], step["merge"]) for step in found["order"]] == [
        *((number, "clean") for number in (7, 2, 3, 5)),
        *((number, "conflicts-with-earlier") for number in (6, 1)),
        (4, "conflicts-with-base"),
    ]
    assert [step["number"] for step in found["order"] if step["ours"]] == [7]
    assert [(each["numbers"], each["files"], each["conflicts"]) for each in found["overlaps"]] == [
        ([1, 2], ["list.txt"], ["list.txt"]),
        ([1, 3], ["list.txt"], ["list.txt"]),
        ([2, 3], ["list.txt"], []),
        ([5, 6], [], ["new/b.txt"]),
    ]
    assert "conflicts with main now: note.txt" in member("merge-order", expect=0).stdout
    assert repository.branches() == before
    for branch in ("top", "bottom", "adds"):
        repository.merge_with_git(branch)
    with pytest.raises(AssertionError):
        repository.merge_with_git("both")
    assert git(repository.clone, "diff", "--name-only", "--diff-filter=U") == "list.txt"


def change(number, path, head="", base="", tree=""):
    pull = PullRequest(number, "", "open", f"b{number}", "main", head, "", "", draft=False, labels=(), ours=False)
    return Change(pull, base, tree, frozenset([path]))


def test_pull_requests_that_do_not_overlap_are_never_merged_with_each_other(tmp_path):
    changes = [change(number, f"src/{number}.py") for number in range(20_000)]

    found = order.merge_order(Mirror(tmp_path / "absent"), changes)

    assert (len(found.steps), found.overlaps, found.has_all_overlaps) == (20_000, [], True)


def test_past_the_limit_on_pairs_the_order_is_still_tried(tmp_path, monkeypatch):
    monkeypatch.setattr(order, "MOST_PAIRS", 2)
    checkout = make_checkout(tmp_path / "app", {"lock": "0\n"})
    base, mirror, changes = git(checkout, "rev-parse", "HEAD"), Mirror(checkout / ".git"), []
    for number in range(1, 6):
        git(checkout, "switch", "--quiet", "--detach", base)
        head = commit_files(checkout, {"lock": f"{number}\n"})
        changes.append(change(number, "lock", head, base, mirror.tree_of(head)))

    found = order.merge_order(mirror, changes)

    assert (len(found.overlaps), found.has_all_overlaps) == (2, False)
    assert [step.verdict for step in found.steps] == ["clean", *["conflicts-with-earlier"] * 4]
