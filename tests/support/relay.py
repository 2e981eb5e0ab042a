"""Nostr relays on loopback: the one in `nostr-sdk`, and some that do not work."""

import asyncio
import base64
import hashlib
import json
import re
import socket
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import nostr_sdk as sdk


class Relay:
    def __init__(self, url):
        self.url = url

    def _ask(self, step):
        async def ask():
            client, address = sdk.Client(), sdk.RelayUrl.parse(self.url)
            await client.add_relay(address)
            relay = await client.relay(address)
            await relay.try_connect(timedelta(seconds=30))
            try:
                return await step(relay)
            finally:
                await client.shutdown()

        return asyncio.run(ask())

    def events(self):
        wanted = sdk.Filter().kind(sdk.Kind(30078))
        found = self._ask(lambda relay: relay.fetch_events(wanted, timedelta(seconds=30)))
        return [json.loads(event.as_json()) for event in found]

    def put(self, tags, content, at, keys=None):
        builder = sdk.EventBuilder(sdk.Kind(30078), content).tags([sdk.Tag.parse(tag) for tag in tags])
        event = builder.custom_created_at(sdk.Timestamp.from_secs(at)).finalize(keys or sdk.Keys.generate())
        self._ask(lambda relay: relay.send_event(event))

    def put_as_torch(self, agent, at, *, status="started", cadence="daily", namespace="shop", keys=None):
        """The shape that TORCH 0.1.0 was seen to write. It signs each event with a new key."""
        day, expires = f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d}", at + 7200
        topics = (f"{namespace}-agent-lock", f"{namespace}-lock-{cadence}", f"{namespace}-lock-{cadence}-{day}")
        tags = [["d", f"{namespace}-lock/{cadence}/{agent}/{day}"], *(["t", topic] for topic in topics)]
        content = {"agent": agent, "cadence": cadence, "status": status, "namespace": namespace, "date": day}
        content |= {"platform": "codex", "model": "unknown"}
        if status == "started":
            tags.append(["expiration", str(expires)])
            content |= {"lockedAt": _iso(at), "expiresAt": _iso(expires)}
            content |= dict.fromkeys(("gitCommit", "promptPath", "promptHash"))
        else:
            content |= {"startedAt": _iso(at), "completedAt": _iso(at)}
        self.put(tags, json.dumps(content), at, keys)


def _iso(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.000Z"


@contextmanager
def working_relay():
    limit = sdk.RateLimit(max_reqs=1000, notes_per_minute=1000)
    server = sdk.LocalRelayBuilder().addr("127.0.0.1").rate_limit(limit).build()
    asyncio.run(server.run())
    try:
        yield Relay(str(asyncio.run(server.url())).removesuffix("/"))
    finally:
        server.shutdown()


@contextmanager
def broken_relay(fault):
    """It `refuses` connections, or takes a request and then is `silent` or `hangs up`."""

    def serve(connection):
        with connection:
            key = re.search(rb"(?i)key: (\S+)", connection.recv(4096))[1]
            accept = base64.b64encode(hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
            head = b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: %b\r\n\r\n"
            connection.sendall(head % accept)
            while connection.recv(4096) and fault == "silent":
                pass

    def listen():
        while True:
            try:
                threading.Thread(target=serve, args=[server.accept()[0]], daemon=True).start()
            except OSError:
                return

    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if fault != "refuses":
            server.listen()
            threading.Thread(target=listen, daemon=True).start()
        yield f"ws://127.0.0.1:{server.getsockname()[1]}"
        if fault != "refuses":
            server.shutdown(socket.SHUT_RDWR)
