import tomllib
from datetime import UTC, datetime
from pathlib import Path

from touchstone.pipeline.analyze.authoring import first_repeat
from touchstone.system.changes import Changes, fingerprint_of
from touchstone.system.mirror import Mirror

HERE = Path(__file__).parent


def changes_of(mirror, side):
    before, after = (
        mirror.tree_with_files(None, {path: text.encode() for path, text in side[state].items()})
        for state in ("before", "after")
    )
    return Changes(mirror, mirror.commit(before, None, "Base", datetime(2026, 1, 1, tzinfo=UTC)), after)


def judged_the_same(mirror, pair):
    """When the first is open, and when it was declined."""
    first, second = changes_of(mirror, pair["first"]), changes_of(mirror, pair["second"])
    compared = fingerprint_of(second), {"first": fingerprint_of(first)}, mirror, second.base
    return [first_repeat(*compared, declined=declined) is not None for declined in ((), {"first"})]


def share(wrong, pairs, same):
    count, total = (sum(pair["same"] is same for pair in group) for group in (wrong, pairs))
    return f"{count} of {total} ({count / total:.0%})"


def test_the_docs_give_the_measured_error_rates(tmp_path):
    mirror = Mirror.create(tmp_path / "mirror")
    pairs = tomllib.loads((HERE / "corpus.toml").read_text())["pair"]
    judged = [judged_the_same(mirror, pair) for pair in pairs]
    docs = (HERE.parents[2] / "docs/pull-requests.md").read_text()
    expected = []
    for index, state in enumerate(("Open", "Declined")):
        wrong = [pair for pair, same in zip(pairs, judged, strict=True) if same[index] is not pair["same"]]
        row = f"| {state} | {share(wrong, pairs, same=True)} | {share(wrong, pairs, same=False)} |"
        print(row, *(f"{pair['name']}: {pair['kind']}, same = {pair['same']}" for pair in wrong), sep="\n")
        expected += [row, *(f"`{pair['name']}`" for pair in wrong)]
    assert [text for text in expected if text not in docs] == []
