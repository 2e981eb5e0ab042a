"""The relays and the key, for a repository with a loop that takes a lock."""

from collections.abc import Iterator
from dataclasses import replace

from touchstone.app.locks import open_locks
from touchstone.core.errors import TouchstoneError
from touchstone.doctor.results import Result, failed, from_error, passed, warned
from touchstone.doctor.subject import Subject
from touchstone.state.folder import StateFolder


def check_locks(subject: Subject) -> Iterator[Result]:
    if not any(loop.lock for loop in subject.settings.loop.values()):
        return
    try:
        locks = open_locks(replace(subject.repository, state=StateFolder(subject.scratch / "locks")))
        locks.public_key()
        relays = None if subject.offline else locks.health(write=False)
    except TouchstoneError as error:
        yield from from_error("locks", error)
        return
    if subject.settings.locks.torch_config and not locks.settings.trust_anyone:
        fix = "to honour them, set locks.trust_anyone = true, and use a relay that only your agents can write to"
        yield warned("locks.authors", "TORCH's locks are ignored, as it signs each with a new key", fix)
    if relays is None:
        yield warned("locks", "the relays were not asked", "run doctor without --offline")
    elif faults := [f"{relay.url}: {relay.problem}" for relay in relays if relay.problem]:
        result = failed if len(relays) - len(faults) < locks.settings.quorum else warned
        yield result("locks", "; ".join(faults), "start that relay, or correct its address")
    else:
        yield passed("locks", "every relay answers")
