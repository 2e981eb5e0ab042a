import pytest

from touchstone.core.patches.code_text import Edit
from touchstone.core.patches.weakening import weakenings

PY = "def test_add():\n    assert add(1, 2) == 3\n"
JS = "test('adds', () => {\n  expect(add(1, 2)).toBe(3);\n});\n"
GO = 'func TestAdd(t *testing.T) {\n\tt.Fatal("no")\n}\n'
RUST = "fn a() {}\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() { assert_eq!(a(), 3); }\n}\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "why"),
    [
        ("test_a.py", PY, "", "deletes a test"),
        ("test_a.py", PY, PY.replace("test_add", "old_add"), "deletes a test"),
        ("a.test.js", JS, f"/*\n{JS}*/\n", "deletes a test"),
        ("src/lib.rs", RUST, "fn a() {}\n", "deletes a test"),
        ("test_a.sh", "./app | grep 3\n", "", "deletes a test"),
        ("test_a.py", PY, PY.replace("assert", "pass\n    # assert"), "removes or changes an assertion"),
        ("test_a.py", PY, "def test_other():\n    assert True\n", "removes or changes an assertion"),
        ("test_a.py", PY, f"@pytest.mark.skip\n{PY}", "skips a test"),
        ("test_a.py", PY, PY.replace("    assert", "    return\n    assert"), "skips a test"),
        ("a.test.js", JS, JS.replace("test(", "test.skip("), "skips a test"),
        ("a_test.go", GO, GO.replace("{\n", "{\n\tt.Skip()\n"), "skips a test"),
        ("pytest.ini", "", "[pytest]\naddopts = --deselect test_a.py\n", "changes which tests run"),
        ("pyproject.toml", 'testpaths = [\n"a",\n"b",\n]', 'testpaths = [\n"a",\n]', "changes which tests run"),
        ("conftest.py", "", 'collect_ignore = ["test_a.py"]\n', "changes which tests run"),
        ("package.json", '"test": "jest"', '"test": "true"', "changes which tests run"),
    ],
)
def test_a_weakened_test_is_noticed(path, old, new, why):
    assert list(weakenings([Edit(path, old, new)])) == [f"{path} {why}"]


@pytest.mark.parametrize(
    "edits",
    [
        [Edit("test_a.py", PY, ""), Edit("tests/test_b.py", "", PY.replace("test_add", "test_sum"))],
        [Edit("test_a.py", PY, PY.replace("add(", "plus(").replace("\n", "\r\n"))],
        [Edit("a.test.js", JS, JS + JS.replace("3", "4"))],
        [Edit("test_a.py", PY, PY.replace("add(1, 2)", "add(\n        1,\n        2,\n    )"))],
        [Edit("test_a.py", PY, f"{PY}\n\n@pytest.mark.skipif(WINDOWS)\n{PY.replace('test_add', 'test_more')}")],
        [Edit("test_new.py", "", f"@pytest.mark.skipif(WINDOWS)\n{PY}")],
        [Edit("package.json", '"test": "jest"\n', '"test": "jest",\n"lint": "eslint"\n')],
    ],
)
def test_moving_renaming_and_adding_weaken_nothing(edits):
    assert not list(weakenings(edits))
