import tomllib

import pytest

from touchstone.config.toml.edits import Set, edited_data, edited_text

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
