import pytest

from touchstone.core.patches.code_text import Edit, changes_behaviour, renamed

PY = "def total(days):\n    span = timedelta(days=days)\n    return min(span, 'a')\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "changes"),
    [
        ("a.py", PY, PY.replace("    span =", '    """Sums."""\n    # Why.\n    span  =').replace("'", '"'), False),
        ("a.py", 'run(\n    """select 1"""\n)\n', 'run(\n    """select 2"""\n)\n', True),
        ("a.py", "if a:\n    b()\n    c()\n", "if a:\n    b()\nc()\n", True),
        ("a.js", "f(1); // One.\n", "/* Two. */\nf(\n  1\n);\n", False),
        ("a.ts", "const a = /^[/]\\//; f(1);\n", "const a = /^[/]\\//; f(2);\n", True),
        ("a.ts", "f(`a // b`);\n", "f(`a // c`);\n", True),
        ("docs/use.rst", "One.\n", "Two.\n", False),
        ("words.txt", "one\n", "two\n", True),
    ],
)
def test_comments_layout_and_documents_change_no_behaviour(path, old, new, changes):
    assert changes_behaviour(Edit(path, old, new)) is changes


@pytest.mark.parametrize(
    ("old", "new", "names"),
    [("span", "length", {"span"}), ("total", "sum_of", {"total"}), ("min", "max", None), ("(days=", "(hours=", None)],
)
def test_only_a_new_name_for_something_defined_there_is_a_rename(old, new, names):
    assert renamed([Edit("a.py", PY, PY.replace(old, new))]) == names
