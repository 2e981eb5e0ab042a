import tomllib

import pytest
import tomlkit

from touchstone.config.toml.edits import Set, edited_data, edited_text, toml_key, toml_value

EDITS = [Set(("actions", "a"), 1), Set(("actions", "b"), 2)]
NEXT = "\n# About the loop.\n[loop]\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"[actions]\nx = 0 # Why.\n{NEXT}", f"[actions]\nx = 0 # Why.\na = 1\nb = 2\n{NEXT}"),
        (f"[actions] # Empty.\n{NEXT}", f"[actions] # Empty.\na = 1\nb = 2\n{NEXT}"),
        (f"actions.a = 0\n{NEXT}", f"actions.a = 1\nactions.b = 2\n{NEXT}"),
        ("actions = { x = 0 }\n", "actions = { x = 0, a = 1, b = 2 }\n"),
        ("actions = {}\n", "actions = { a = 1, b = 2 }\n"),
        ("[loop]\nx = 0", "[loop]\nx = 0\n\n[actions]\na = 1\nb = 2\n"),
        ("[actions.more]\n", "[actions.more]\n\n[actions]\na = 1\nb = 2\n"),
    ],
)
def test_a_new_key_joins_its_own_table_however_that_is_written(before, after, newline):
    before, after = (text.replace("\n", newline) for text in (before, after))
    assert edited_text(before, EDITS) == after
    assert tomllib.loads(after) == edited_data(tomllib.loads(before), EDITS)


def test_keys_and_values_are_written_as_tomlkit_writes_them():
    texts = ["", "plain text", *(f"a{chr(code)}b" for code in (*range(130), 0xE9, 0x2028, 0x1F600))]
    values = [*texts, texts, [], True, False, 0, -7, 2**62, 1.0, 0.1, 1e20]

    assert [toml_value(value) for value in values] == [tomlkit.item(value).as_string() for value in values]
    assert [toml_key((text,)) for text in texts] == [tomlkit.key(text).as_string() for text in texts]
