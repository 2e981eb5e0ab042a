import tomllib

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from touchstone.config.toml.lines import index_lines

TRICKY = '''\
# [comment] = "x"
text = """
[fake]
fake = \\"""
""""
literal = \'\'\'
hidden = 1\'\'\'
a . "b.c" . 'd' = 1979-05-27 07:32:00 # why = not
inline = { x = { y = [1,
  "],#", { z = true } ] }, w = 2 }
[table.sub]
[table]
"\\u0061" = 1
[[gate]]
[[gate]]
[gate.more]
k = 1
[[gate.steps]]
[[gate.steps]]
last = 1'''


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_way_of_writing_a_key_is_found_on_its_line(newline):
    text = TRICKY.replace("\n", newline)
    tomllib.loads(text)
    lines = index_lines(text)
    expected = {
        ("literal",): 6,
        ("a", "b.c", "d"): 8,
        ("inline", "x", "y", 0): 9,
        ("inline", "x", "y", 2, "z"): 10,
        ("inline", "w"): 10,
        ("table",): 12,
        ("table", "a"): 13,
        ("gate", 1, "more", "k"): 17,
        ("gate", 1, "steps", 1, "last"): 20,
    }
    assert {key: lines[key] for key in expected} == expected
    assert not {("fake",), ("hidden",), ("comment",)} & lines.keys()


def keys_of(value, key=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return {found for part, item in items for found in {(*key, part), *keys_of(item, (*key, part))}}


TEXT = st.text("ab .\"'#[]{},=\\\n", max_size=5)
VALUES = st.recursive(
    TEXT | st.integers() | st.booleans(),
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=8,
)


@given(st.dictionaries(TEXT, VALUES, max_size=4))
def test_the_keys_found_are_the_keys_that_tomllib_reads(data):
    text = tomlkit.dumps(data)
    assert index_lines(text).keys() == keys_of(tomllib.loads(text))
