from fnmatch import fnmatchcase

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec

from touchstone.core.patches.risk import ABSENT, FILE, SYMLINK, FileChange, PathPolicy, assess
from touchstone.core.paths import permits, protects

names = st.text("abcXYZ09 é[]!#-_", min_size=1, max_size=6).filter(lambda name: name == name.strip())
folders = st.lists(names, max_size=3).map(lambda parts: "".join(f"{part}/" for part in parts))
paths = st.builds(str.__add__, folders, names)
patterns = st.lists(st.text("ab*?![]/.#\\ -", min_size=1, max_size=8), max_size=3)
SECRETS = [".env", ".ENV.local", "credentials.json", "id.pem", "Migrations/1.sql", "schema.rb", "CLAUDE.md"]


def edit(path):
    return FileChange(path=path, old_mode=FILE, new_mode=FILE)


@given(folders, st.sampled_from(SECRETS), patterns)
def test_what_is_always_protected_is_so_at_any_depth_whatever_is_configured(folder, name, configured):
    policy = PathPolicy(protected=[*configured, f"!{name}"])

    assert assess("low", [edit(folder + name)], policy).risk == "high"


@given(paths, paths)
def test_a_path_protects_itself_and_all_below_it_whatever_its_characters(path, below):
    assert protects([path], path)
    assert protects([f"./{path}/"], f"{path}/{below}")


@given(st.lists(paths, max_size=4), paths, patterns, st.sampled_from(["low", "medium", "high"]))
def test_risk_never_falls_below_the_claim_or_when_a_file_is_added(touched, extra, protected, claimed):
    order, policy = ["low", "medium", "high"].index, PathPolicy(protected=protected)

    before = assess(claimed, list(map(edit, touched)), policy).risk
    after = assess(claimed, list(map(edit, [*touched, extra])), policy).risk

    assert order(claimed) <= order(before) <= order(after)


@given(paths)
def test_confining_to_a_folder_permits_only_that_folder_at_the_root(path):
    assert permits(["docs/"], f"docs/{path}")
    assert not permits(["docs/"], f"src/docs/{path}")
    assert not permits(["docs"], f"docs-old/{path}")


@pytest.mark.parametrize("path", ["src/environment.py", "docs/schemas.md", "keys.txt", "src/actions/a.js"])
def test_an_ordinary_file_keeps_the_claimed_risk(path):
    assert assess("low", [edit(path)], PathPolicy()).risk == "low"


@pytest.mark.parametrize(
    ("ordinary", "protected"),
    [
        ("src/forms/schema.py", "src/db/schema.py"),
        ("lib/schema.js", "src/schema.ts"),
        ("schema.py", "migrations/schema.py"),
        ("src/schema.test.ts", "src/schema.test.sql"),
        ("tests/schema/person.json", "schema/tests/person.json"),
        ("tests/migrations/test_0002.py", "migrations/test_0002.py"),
        ("pkg/testdata/schema.sql", "contests/schema.sql"),
        ("docs/migrations/v2.md", "docs/migrations/2.sql"),
        ("docs/schema.md", "docs/credentials.md"),
        ("test/fixtures/old/yarn.lock", "test/app/yarn.lock"),
        ("tests/fixtures/requirements.txt", "tests/requirements.txt"),
        ("parser/testdata/go.mod", "parser/testdata/id.pem"),
    ],
)
def test_a_name_is_protected_only_where_it_can_mean_dependencies_or_stored_data(ordinary, protected):
    assert assess("low", [edit(ordinary)], PathPolicy()).escalations == ()
    assert assess("low", [edit(protected)], PathPolicy()).escalations == (f"{protected} is protected",)
    assert assess("low", [edit(ordinary)], PathPolicy(protected=[ordinary])).risk == "high"


@pytest.mark.parametrize(
    ("target", "refused"),
    [
        ("../README.md", False),
        ("b/c", False),
        ("../../x", True),
        ("/etc", True),
        ("b/../../..", True),
        ("../.git", True),
    ],
)
def test_a_link_is_refused_if_it_may_lead_outside(target, refused):
    link = FileChange(path="docs/link", old_mode=ABSENT, new_mode=SYMLINK, link_target=target)

    assessment = assess("low", [link], PathPolicy())

    assert (assessment.risk, bool(assessment.refusals)) == ("high", refused)


@given(st.text("ab*?[]/.", min_size=1, max_size=6), st.lists(st.text("ab[].", min_size=1, max_size=3), min_size=1))
def test_a_pattern_protects_all_that_it_matches_as_a_glob_or_in_gitignore(pattern, parts):
    path = "/".join(parts)
    assume(not pattern.startswith("./"))

    if fnmatchcase(path, pattern) or GitIgnoreSpec.from_lines([pattern]).match_file(path):
        assert protects([pattern], path)
