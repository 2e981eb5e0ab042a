import pytest

from touchstone.core.patches.line_endings import restore_endings


@pytest.mark.parametrize(
    ("old", "new", "restored"),
    [
        (b"a\r\nb\r\n", b"a\nB\nc", b"a\r\nB\r\nc"),
        (b"a\r\nb\r\n", b"a\r\nb\r\nc\n", b"a\r\nb\r\nc\r\n"),
        (b"a\nb\n", b"a\r\nB\r\n", b"a\nB\n"),
        (b"a\n", b"b\r\n", b"b\n"),
        (b"a\rb\r", b"a\nB\n", b"a\rB\r"),
        (b"a\nb\r\nc\n", b"a\nB\nc\nd\n", None),
        (b"a\r\nb\nc\r\nd", b"new\na\nB\nc\nd\ne\n", b"new\r\na\r\nB\nc\r\nd\r\ne\r\n"),
        (b"a\n\nb\r\n\r\nc\n\n", b"a\n\n\nb\n\nc\n\n", b"a\n\n\nb\r\n\r\nc\n\n"),
        (b"a\nb\n", b"a\nHTTP/1.1 200\r\nb\n", None),
        (b"a\rb\nc\n", b"ab\nc\n", None),
        (b"\0a\r\n", b"\0a\n", None),
        (b"a", b"a\r\nb\r\n", None),
    ],
)
def test_flipped_endings_are_restored_and_deliberate_ones_stay(old, new, restored):
    assert restore_endings(old, new) == (restored or new)
