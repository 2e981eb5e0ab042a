"""Runs a broker for one engine call, and records what the call used."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from touchstone.engines.broker.endpoint import Endpoint
from touchstone.engines.broker.meter import Allowance
from touchstone.engines.broker.server import Broker
from touchstone.ports.engine import Record

log = logging.getLogger(__name__)


@contextmanager
def metered_call(
    endpoint: Endpoint, allowance: Allowance, record: Record, model: str | None = None
) -> Iterator[Broker]:
    """With `model`, every request is for that model. The record is filled in even when the call fails."""
    if not (allowance.dollars or allowance.on(endpoint).is_free):
        raise allowance.out_of_dollars()
    broker = Broker(endpoint, allowance, model)
    relay = broker.relay
    try:
        with broker:
            yield broker
    finally:
        record.usage += relay.usage
        record.was_rejected = relay.was_rejected
        if advice := relay.prices.advice:
            log.warning("%s", advice)
        record.transcript += "".join(f"\nbroker: {note}" for note in relay.notes.copy())
