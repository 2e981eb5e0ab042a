"""The settings of locks over Nostr."""

from typing import Annotated, Literal

from pydantic import Field

from touchstone.config.values import InsidePath
from touchstone.core.identity import NOSTR_KEY_VARIABLE
from touchstone.core.tables import Positive, Table, shaped

Cadence = Literal["daily", "weekly"]
LOCK_NAME = r"(?a)\w[\w.-]{0,99}"
LockName = Annotated[str, shaped(LOCK_NAME, 'write up to 100 letters, digits, "-", "_" and ".", such as "docs-agent"')]
RelayUrl = Annotated[
    str,
    shaped(
        r"(?a)wss?://(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::\d{1,5})?(?:/[\w./~%-]*)?",
        'write a relay\'s address, such as "wss://relay.example.com", with no password or query',
    ),
]
Relays = Annotated[list[RelayUrl], Field(max_length=20)]
Author = Annotated[str, shaped("npub1[a-z0-9]{58}", 'write a public key as "npub1...", as `lock health` prints it')]
Timeout = Annotated[int, Field(ge=100, le=120_000)]


class LockSettings(Table):
    relays: Relays = []
    """The relays that hold the locks. There is no default."""
    fallback_relays: Relays = []
    """Relays that are always read, and written to when too few of `relays` accept an event."""
    namespace: LockName | None = None
    """The repository's name on the relays, where anyone may read it. Each repository needs its own."""
    authors: list[Author] = []
    """The public keys whose locks count, besides that of `TOUCHSTONE_NOSTR_KEY`."""
    trust_anyone: bool = False
    """Whether every key's locks count. TORCH needs this, as it signs each event with a new key."""
    quorum: Positive = 1
    """How many relays must answer a query, and accept an event."""
    ttl_seconds: Annotated[int, Field(ge=1, le=604_800)] = 7200
    """How long a lock lasts unless it is renewed or completed."""
    query_timeout_ms: Timeout = 30_000
    """The longest wait for a relay to connect, and to answer a query."""
    publish_timeout_ms: Timeout = 15_000
    """The longest wait for a relay to accept an event."""
    strict: bool = True
    """Whether a run fails at once without a quorum. With `false`, it is deferred first."""
    max_deferrals: Annotated[int, Field(ge=0)] = 3
    """How many runs in a row may be deferred."""
    deferral_window_ms: Annotated[int, Field(ge=0)] = 3_600_000
    """For how long after the first deferral another is allowed."""
    hashtag: LockName | None = None
    """The tag that TORCH's dashboard follows. Unset, it is `<namespace>-agent-lock`."""
    torch_config: InsidePath | None = None
    """A `torch-config.json`, relative to this file, which supplies the keys that are not set here, except relays."""
    torch_relays: bool = False
    """Whether that file may supply the relays too."""

    @property
    def key_variables(self) -> list[str]:
        return [NOSTR_KEY_VARIABLE] if self.relays or self.torch_config else []


class LoopLock(Table):
    agent: LockName
    """The work's name on the relays, where anyone may read it. To share with TORCH, use its agent's name."""
    cadence: Cadence = "daily"
    """Whether a completed lock keeps others away for the UTC day or for the ISO week."""
