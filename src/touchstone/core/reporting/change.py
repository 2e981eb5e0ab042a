"""One change, with all that a person needs to decide on it."""

from touchstone.core.answers import Value

MOST_CHANGES = 100
"""How many of a member's latest changes are shown."""
LARGEST_CHANGE_BYTES = 512 * 1024
"""The most that one takes as JSON."""


class ChangeDetail(Value):
    id: str
    loop: str
    title: str
