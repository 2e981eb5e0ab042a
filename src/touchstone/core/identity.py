"""Who a commit is from."""

from dataclasses import dataclass

SIGNING_KEY_VARIABLE = "TOUCHSTONE_SIGNING_KEY"
NOSTR_KEY_VARIABLE = "TOUCHSTONE_NOSTR_KEY"


@dataclass(frozen=True)
class Identity:
    name: str
    email: str

    def __str__(self) -> str:
        return f"{self.name} <{self.email}>"
