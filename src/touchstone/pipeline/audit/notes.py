"""Keeps what audits noticed and left, for the audits that follow. It is a model's text, and is never trusted."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from touchstone.core import sanitize
from touchstone.core.credentials import find_credentials
from touchstone.core.run_state import Reading
from touchstone.state.coverage import Note
from touchstone.system import secrets

_PER_AUDIT = 5
_CHARACTERS = 600
_OFFERS = 3
_LIFETIME = timedelta(days=90)


def fit_to_keep(texts: Sequence[str]) -> tuple[str, ...]:
    """The first few notes, each on one short line. One that holds a credential is dropped."""
    lines = (" ".join(sanitize.printable(text).split()) for text in texts)
    safe = dict.fromkeys(line for line in lines if line and not find_credentials(line, secrets.known()))
    return tuple(sanitize.shorten(line, _CHARACTERS) for line in safe)[:_PER_AUDIT]


def current(notes: Sequence[Note], now: datetime) -> list[Note]:
    return [note for note in notes if note.offers_left and now - datetime.fromisoformat(note.at) < _LIFETIME]


def after_audit(offered: Sequence[Note], reading: Reading, now: datetime) -> list[Note]:
    """The notes to keep, newest first. Repeating a note does not renew it, and a summary lasts for one audit."""
    known = {note.text for note in offered}
    # The reading may come from an SSH host, so its texts are checked here too.
    offers = dict.fromkeys(fit_to_keep([reading.summary]), 1) | dict.fromkeys(fit_to_keep(reading.noticed), _OFFERS)
    new = [Note(text, now.isoformat(), count) for text, count in offers.items() if text not in known]
    return current([*new, *(replace(note, offers_left=note.offers_left - 1) for note in offered)], now)
