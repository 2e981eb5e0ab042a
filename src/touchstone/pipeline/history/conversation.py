"""What is said on a pull request. Our comments end in a note, so that the forge remembers what we did."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Literal, get_args

from pydantic import ValidationError

from touchstone.core import sanitize
from touchstone.core.answers import Value
from touchstone.ports.forge import Forge, Remark
from touchstone.system.secrets import safe_to_show

Decision = Literal["approve", "close", "reanalyze"]
Closing = Literal["close", "reanalyze", "reap"]
DECISIONS: tuple[Decision, ...] = get_args(Decision)

_NOTE = re.compile(r"<!-- touchstone-note (\{[^\n]*\}) -->\s*\Z")
_NOT_SAID = re.compile(r"^ {0,3}(`{3,}|~{3,}).*?(?:^ {0,3}\1|\Z)|<!--.*?-->", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^ {0,3}/touchstone[ \t]+(\w+)(.*)$", re.MULTILINE | re.IGNORECASE)
_LAST_REMARKS = 3
_REJECTION_CHARACTERS = 1_000


class Note(Value):
    """`answers` is the id of the remark that asked for it; for a push, of the last that the revision had seen.

    For an update, it is the commit that was replaced.
    """

    did: Literal["approve", "refuse", "push", "update"] | Closing
    head: str
    answers: str | None = None


def say(forge: Forge, number: int, words: str, note: Note) -> None:
    forge.comment(number, f"{safe_to_show(words)}\n\n<!-- touchstone-note {note.model_dump_json()} -->")


def notes(remarks: Sequence[Remark]) -> Iterator[Note]:
    for remark in remarks:
        if remark.ours and (found := _NOTE.search(remark.body)):
            with suppress(ValidationError):
                yield Note.model_validate_json(found[1])


def of_maintainers(remarks: Sequence[Remark]) -> list[Remark]:
    """With a person's own token, that person's comments are `ours` too, but only Touchstone's end in a note."""
    return [remark for remark in remarks if remark.trusted and not any(notes([remark]))]


def unanswered(remarks: Sequence[Remark]) -> list[tuple[Remark, Decision]]:
    """A remark that holds several decisions means its last."""
    answered = {note.answers for note in notes(remarks)}
    asked = []
    for remark in (remark for remark in of_maintainers(remarks) if remark.id not in answered):
        given = [known for word, rest in _commands(remark) for known in DECISIONS if _means(known, word, rest)]
        if given:
            asked.append((remark, given[-1]))
    return asked


def asking_to_reanalyze(remarks: Sequence[Remark]) -> Remark | None:
    """On a closed pull request, only the last decision since our last answer stands."""
    answers = (index + 1 for index, remark in enumerate(remarks) if any(n.did == "reanalyze" for n in notes([remark])))
    asked = unanswered(remarks[max(answers, default=0) :])
    return asked[-1][0] if asked and asked[-1][1] == "reanalyze" else None


def unclear(remarks: Sequence[Remark]) -> list[Remark]:
    """Those that give a command, and none that we know."""
    return [
        remark
        for remark in of_maintainers(remarks)
        if (given := _commands(remark))
        and not any(_means(known, word, rest) for word, rest in given for known in (*DECISIONS, "revise"))
    ]


def since_push(remarks: Sequence[Remark], head: str, committed: datetime) -> Sequence[Remark]:
    """Our note of the push marks the moment. Without one, the commit's time is the nearest that is known."""
    for note in reversed(list(notes(remarks))):
        if (note.did, note.head) == ("update", head) and note.answers:
            head = note.answers
    for index, remark in enumerate(remarks):
        if any((note.did, note.head) == ("push", head) for note in notes([remark])):
            return remarks[index + 1 :]
    return [remark for remark in remarks if remark.at > committed]


def asking_to_revise(remarks: Sequence[Remark]) -> list[Remark]:
    """The requests that no revision has seen. One made while a follow-up ran still stands after its push."""
    seen = {note.answers for note in notes(remarks) if note.did == "push"}
    start = max((index + 1 for index, remark in enumerate(remarks) if remark.id in seen), default=0)
    return [remark for remark in of_maintainers(remarks[start:]) if "revise" in dict(_commands(remark))]


def standing_requests(remarks: Sequence[Remark]) -> list[Remark]:
    """Requests for changes whose authors have not approved since."""
    latest = {remark.author: remark for remark in of_maintainers(remarks) if remark.kind != "comment"}
    return [remark for remark in latest.values() if remark.kind == "changes_requested"]


def closed_by_us(remarks: Sequence[Remark], head: str) -> Closing | None:
    closings: tuple[Closing, ...] = get_args(Closing)
    done = [how for note in notes(remarks) for how in closings if note.did == how and note.head == head]
    return done[-1] if done else None


def last_words(remarks: Sequence[Remark]) -> str | None:
    said = (_COMMAND.sub(r"\2", remark.body).strip() for remark in of_maintainers(remarks))
    last = [safe_to_show(words) for words in said if words][-_LAST_REMARKS:]
    return "\n".join(sanitize.shorten(words, _REJECTION_CHARACTERS // len(last) - 1) for words in last) or None


def _means(known: str, word: str, rest: str) -> bool:
    """Words after a command are its reason. After `approve` they may be a condition, which we cannot judge."""
    return word == known and not (known == "approve" and rest)


def _commands(remark: Remark) -> list[tuple[str, str]]:
    """A command that is quoted, or shown as code, is not given."""
    return [(word.lower(), rest.strip()) for word, rest in _COMMAND.findall(_NOT_SAID.sub("", remark.body))]
