import pytest

from touchstone.core.patches.conflict_markers import count_markers

OURS, MIDDLE, THEIRS = "<" * 7, "=" * 7, ">" * 7


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.md", f"{OURS} HEAD\r\na\r\n{MIDDLE}\r\nb\r\n{THEIRS} topic\r\n"),
        ("a.md", f"{OURS}\na\n{MIDDLE}\nb\n{THEIRS}"),
        ("a.rst", f"{OURS}<< ours\na\n{MIDDLE}==\nb\n{THEIRS}>> theirs\n"),
        ("a.rst", f"b\n{THEIRS} 4d3db84b (Fix the sum)\n"),
        ("a.txt", f"{OURS} Updated upstream\na\n"),
        ("a.py", f"x = 1\n{MIDDLE}\nx = 2\n"),
    ],
)
def test_a_conflict_counts_even_if_half_resolved(path, text):
    assert count_markers(path, text)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.rst", f"{MIDDLE}\nLicense\n{MIDDLE}\n\nAuthors\n{OURS}\n\nHistory\n{MIDDLE}\n\nCredits\n{THEIRS}\n"),
        ("README", f"A longer title\n{MIDDLE}\n"),
        ("a.py", f'"""\nReturns\n{MIDDLE}\n\nThe sum.\n"""\n'),
        ("a.eml", f"{THEIRS} On Monday, you wrote\n"),
    ],
)
def test_headings_and_quotations_do_not_count(path, text):
    assert not count_markers(path, text)
