"""Signs, sends and fetches events through `nostr-sdk`, and counts the relays that answer."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta

import nostr_sdk as sdk

from touchstone.config.locks import LockSettings
from touchstone.coordination.nostr.events import KIND, Draft, Signed
from touchstone.core import sanitize
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.core.identity import NOSTR_KEY_VARIABLE
from touchstone.system import secrets

_MOST_EVENTS = 2000
_MESSAGE_BYTES = 16_384
_PROBLEM_CHARACTERS = 120


class Key:
    def __init__(self, text: str) -> None:
        try:
            self._keys = sdk.Keys.parse(text)
        except sdk.NostrSdkError:
            message = f'{NOSTR_KEY_VARIABLE} is not a secret key; give 64 hexadecimal digits, or one as "nsec1..."'
            raise TouchstoneError("lock-key-missing", message) from None
        secrets.remember(self._keys.secret_key().to_hex())
        self.author: str = self._keys.public_key().to_hex()
        self.shown: str = self._keys.public_key().to_bech32()

    def sign(self, draft: Draft) -> Signed:
        builder = sdk.EventBuilder(sdk.Kind(KIND), draft.content).tags([sdk.Tag.parse(tag) for tag in draft.tags])
        event = builder.custom_created_at(sdk.Timestamp.from_secs(draft.created_at)).finalize(self._keys)
        return Signed.model_validate_json(event.as_json())


def author_of(npub: str) -> str:
    try:
        return str(sdk.PublicKey.parse(npub).to_hex())
    except sdk.NostrSdkError:
        message = f"locks.authors: {npub} is not a public key; copy it again from that host's `touchstone lock health`"
        raise TouchstoneError("lock-misconfigured", message) from None


class Relays:
    """The connections of one operation. A relay that fails is not asked again, so it causes at most one timeout."""

    def __init__(self, settings: LockSettings) -> None:
        self._settings, self.client = settings, sdk.Client()
        self._connected: dict[str, sdk.Relay] = {}
        self.problems: dict[str, str] = {}
        self.urls = [*settings.relays, *settings.fallback_relays]

    async def fetch(self, topics: Iterable[str], authors: Sequence[str] | None) -> list[Signed]:
        """The events of all relays. Fallbacks are read too, as another host may have had to use them."""
        answers = await self.fetch_each(topics, authors)
        self._need_quorum(len(answers), "answered")
        return [event for answer in answers.values() for event in answer]

    async def fetch_each(self, topics: Iterable[str], authors: Sequence[str] | None) -> dict[str, list[Signed]]:
        wanted = sdk.Filter().kind(sdk.Kind(KIND)).hashtags(list(topics)).limit(_MOST_EVENTS)
        if authors is not None:
            wanted = wanted.authors([sdk.PublicKey.parse(author) for author in authors])
        answers = {}

        async def ask(url: str, relay: sdk.Relay) -> None:
            # The library gives an empty answer when its own time limit passes, and when the connection breaks.
            found = await relay.fetch_events(wanted, timedelta(hours=1), max_events=_MOST_EVENTS)
            if relay.status() != sdk.RelayStatus.CONNECTED:
                raise ConnectionError("it closed the connection")
            events = (Signed.model_validate_json(event.as_json()) for event in found if event.verify())
            answers[url] = [event for event in events if authors is None or event.pubkey in authors]

        await self._each(self.urls, ask, self._settings.query_timeout_ms)
        return answers

    async def publish(self, event: Signed) -> None:
        accepted = await self.send(event, self._settings.relays)
        if accepted < self._settings.quorum:
            accepted += await self.send(event, self._settings.fallback_relays)
        self._need_quorum(accepted, "accepted the event")

    async def send(self, event: Signed, urls: Sequence[str]) -> int:
        sendable = sdk.Event.from_json(event.model_dump_json())

        async def offer(url: str, relay: sdk.Relay) -> None:
            await relay.send_event(sendable, wait_for_ok=True, ok_timeout=timedelta(hours=1))

        return await self._each(urls, offer, self._settings.publish_timeout_ms)

    async def _each(self, urls: Sequence[str], step: Callable[[str, sdk.Relay], Awaitable[None]], limit_ms: int) -> int:
        async def attempt(url: str) -> bool:
            try:
                async with asyncio.timeout(limit_ms / 1000):
                    await step(url, self._connected.get(url) or await self._connect(url))
            except TimeoutError:
                self.problems[url] = f"no answer in {limit_ms} ms"
            except (sdk.NostrSdkError, ConnectionError) as error:
                self.problems[url] = sanitize.gist(secrets.safe_to_show(str(error)), _PROBLEM_CHARACTERS)
            return url not in self.problems

        return sum(await asyncio.gather(*(attempt(url) for url in urls if url not in self.problems)))

    async def _connect(self, url: str) -> sdk.Relay:
        address, limits = sdk.RelayUrl.parse(url), sdk.RelayLimits.disable().message_max_size(_MESSAGE_BYTES)
        await self.client.add_relay(address, opts=sdk.RelayOptions().reconnect(False).limits(limits))
        relay = await self.client.relay(address)
        await relay.try_connect(timedelta(hours=1))
        self._connected[url] = relay
        return relay

    def _need_quorum(self, count: int, did: str) -> None:
        if count < self._settings.quorum:
            why = "; ".join(f"{url}: {problem}" for url, problem in self.problems.items())
            message = f"{count} of {len(self.urls)} relays {did}, and the quorum is {self._settings.quorum} ({why})"
            raise Transient("lock-unavailable", message)


@asynccontextmanager
async def connected(settings: LockSettings) -> AsyncIterator[Relays]:
    relays = Relays(settings)
    try:
        yield relays
    finally:
        await relays.client.shutdown()
