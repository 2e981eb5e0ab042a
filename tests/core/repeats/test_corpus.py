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
    first, second = changes_of(mirror, pair["first"]), changes_of(mirror, pair["second"])
    return first_repeat(fingerprint_of(second), {"first": fingerprint_of(first)}, mirror, second.base) is not None


def share(wrong, pairs, same):
    count, total = (sum(pair["same"] is same for pair in group) for group in (wrong, pairs))
    return f"{count} of {total} ({count / total:.0%})"


def test_the_docs_give_the_measured_error_rates(tmp_path):
    mirror = Mirror.create(tmp_path / "mirror")
    pairs = tomllib.loads((HERE / "corpus.toml").read_text())["pair"]
    wrong = [pair for pair in pairs if judged_the_same(mirror, pair) is not pair["same"]]
    row = f"| Current | {share(wrong, pairs, same=True)} | {share(wrong, pairs, same=False)} |"
    print(row, *(f"{pair['name']}: {pair['kind']}, same = {pair['same']}" for pair in wrong), sep="\n")
    docs = (HERE.parents[2] / "docs/repeats.md").read_text()
    assert row in docs
    assert [pair["name"] for pair in wrong if f"`{pair['name']}`" not in docs] == []
