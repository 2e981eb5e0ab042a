"""The comments that say an issue could not be done. Each is kept in the ledger until the forge has it."""

import logging
from collections.abc import Callable

from pydantic import ConfigDict, TypeAdapter

from touchstone.core.answers import Value
from touchstone.core.errors import TouchstoneError
from touchstone.core.job import GivenUp
from touchstone.state.holds import FORGE
from touchstone.state.ledger import Ledger
from touchstone.state.retries import Tries
from touchstone.state.store import Store

log = logging.getLogger(__name__)
_FACT = "unsent-issue-comments"
_MOST_TRIES = 14


class Unsent(Value):
    comment: GivenUp
    tries: Tries


_BY_NUMBER = TypeAdapter(dict[int, Unsent], config=ConfigDict(defer_build=True))


def queue(ledger: Ledger, comment: GivenUp) -> None:
    _set(ledger, comment.number, Unsent(comment=comment, tries=Tries()))


def unsent(ledger: Ledger) -> dict[int, Unsent]:
    return _BY_NUMBER.validate_json(saved) if (saved := ledger.fact(_FACT)) else {}


def due(store: Store) -> list[Unsent]:
    waiting = unsent(store.ledger).values()
    return [each for each in waiting if each.tries.is_due() and store.may_write_for(each.comment.loop)]


def send_due(store: Store, send: Callable[[GivenUp], None]) -> None:
    for each in () if store.schedule.hold(FORGE) else due(store):
        comment, tries = each.comment, each.tries.and_one()
        _set(store.ledger, comment.number, Unsent(comment=comment, tries=tries))
        try:
            send(comment)
        except TouchstoneError as error:
            if tries.count < _MOST_TRIES:
                log.info("%s: issue %d will be told later that its run ended: %s", comment.loop, comment.number, error)
                continue
            log.warning("%s: issue %d was never told that its run ended: %s", comment.loop, comment.number, error)
        _set(store.ledger, comment.number, None)


def _set(ledger: Ledger, number: int, comment: Unsent | None) -> None:
    others = {key: each for key, each in unsent(ledger).items() if key != number}
    if waiting := others | ({number: comment} if comment else {}):
        ledger.set_fact(_FACT, _BY_NUMBER.dump_json(waiting).decode())
    else:
        ledger.drop_fact(_FACT)
