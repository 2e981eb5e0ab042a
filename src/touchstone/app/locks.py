"""Opens a repository's locks. Only this loads `nostr-sdk`, and only when it is called."""

import hashlib
from importlib.util import find_spec
from typing import TYPE_CHECKING

from touchstone.coordination.nostr.settings import lock_settings
from touchstone.core.errors import TouchstoneError
from touchstone.core.identity import NOSTR_KEY_VARIABLE
from touchstone.core.lazy import LazyModule
from touchstone.state.repository import Repository
from touchstone.state.store import open_store
from touchstone.system.secrets import read_secret

if TYPE_CHECKING:
    from touchstone.coordination.nostr import locks, relays
else:
    locks, relays = (LazyModule(f"touchstone.coordination.nostr.{name}") for name in ("locks", "relays"))


def open_locks(repository: Repository, loop: str = "") -> "locks.Locks":
    """Each loop is a holder of its own, and `touchstone lock` is one more, so they honour each other's locks."""
    settings = lock_settings(repository.config)
    if find_spec("nostr_sdk") is None:
        message = 'locks need the extra "nostr"; in a clone of Touchstone, run `pipx install --force ".[nostr]"`'
        raise TouchstoneError("lock-misconfigured", message)
    secret = read_secret(NOSTR_KEY_VARIABLE)
    key = relays.Key(secret) if secret else None
    # A folder with a runner's id and no database is taken to have lost it.
    if not repository.state.database.exists():
        with open_store(repository):
            pass
    holder = hashlib.sha256(f"{repository.state.runner_id()} {loop}".encode()).hexdigest()[:16]
    return locks.Locks(settings, key, holder)
