"""What is said on a pull request. Our comments end in a note, so that the forge remembers what we did."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Literal, get_args

from pydantic import ValidationError

from touchstone.core import sanitize
from touchstone.core.answers import Value
from touchstone.ports.forge import Comment, ForgeWriter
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
    """`answers` is the id of the comment that asked for it; for a push, of the last that the revision had seen.

    For an update, it is the commit that was replaced.
    """

    did: Literal["approve", "refuse", "push", "update"] | Closing
    head: str
    answers: str | None = None


def say(forge: ForgeWriter, number: int, words: str, note: Note) -> None:
    forge.comment(number, f"{safe_to_show(words)}\n\n<!-- touchstone-note {note.model_dump_json()} -->")


def notes(comments: Sequence[Comment]) -> Iterator[Note]:
    for comment in comments:
        if comment.ours and (found := _NOTE.search(comment.body)):
            with suppress(ValidationError):
                yield Note.model_validate_json(found[1])


def of_maintainers(comments: Sequence[Comment]) -> list[Comment]:
    """With a person's own token, that person's comments are `ours` too, but only Touchstone's end in a note."""
    return [comment for comment in comments if comment.trusted and not any(notes([comment]))]


def unanswered(comments: Sequence[Comment]) -> list[tuple[Comment, Decision]]:
    """A comment that holds several decisions means its last."""
    answered = {note.answers for note in notes(comments)}
    asked = []
    for comment in (comment for comment in of_maintainers(comments) if comment.id not in answered):
        given = [known for word, rest in _commands(comment) for known in DECISIONS if _means(known, word, rest)]
        if given:
            asked.append((comment, given[-1]))
    return asked


def asking_to_reanalyze(comments: Sequence[Comment]) -> Comment | None:
    """On a closed pull request, only the last decision since our last answer stands."""
    answers = (
        index + 1 for index, comment in enumerate(comments) if any(n.did == "reanalyze" for n in notes([comment]))
    )
    asked = unanswered(comments[max(answers, default=0) :])
    return asked[-1][0] if asked and asked[-1][1] == "reanalyze" else None


def unclear(comments: Sequence[Comment]) -> list[Comment]:
    """Those that give a command, and none that we know."""
    return [
        comment
        for comment in of_maintainers(comments)
        if (given := _commands(comment))
        and not any(_means(known, word, rest) for word, rest in given for known in (*DECISIONS, "revise"))
    ]


def since_push(comments: Sequence[Comment], head: str, committed: datetime) -> Sequence[Comment]:
    """Our note of the push marks the moment. Without one, the commit's time is the nearest that is known."""
    for note in reversed(list(notes(comments))):
        if (note.did, note.head) == ("update", head) and note.answers:
            head = note.answers
    for index, comment in enumerate(comments):
        if any((note.did, note.head) == ("push", head) for note in notes([comment])):
            return comments[index + 1 :]
    return [comment for comment in comments if comment.at > committed]


def asking_to_revise(comments: Sequence[Comment]) -> list[Comment]:
    """The requests that no revision has seen. One made while a follow-up ran still stands after its push."""
    seen = {note.answers for note in notes(comments) if note.did == "push"}
    start = max((index + 1 for index, comment in enumerate(comments) if comment.id in seen), default=0)
    return [comment for comment in of_maintainers(comments[start:]) if "revise" in dict(_commands(comment))]


def standing_requests(comments: Sequence[Comment]) -> list[Comment]:
    """Requests for changes whose authors have not approved since."""
    latest = {comment.author: comment for comment in of_maintainers(comments) if comment.kind != "comment"}
    return [comment for comment in latest.values() if comment.kind == "changes_requested"]


def closed_by_us(comments: Sequence[Comment], head: str) -> Closing | None:
    closings: tuple[Closing, ...] = get_args(Closing)
    done = [how for note in notes(comments) for how in closings if note.did == how and note.head == head]
    return done[-1] if done else None


def last_words(comments: Sequence[Comment]) -> str | None:
    said = (_COMMAND.sub(r"\2", comment.body).strip() for comment in of_maintainers(comments))
    last = [safe_to_show(words) for words in said if words][-_LAST_REMARKS:]
    return "\n".join(sanitize.shorten(words, _REJECTION_CHARACTERS // len(last) - 1) for words in last) or None


def _means(known: str, word: str, rest: str) -> bool:
    """Words after a command are its reason. After `approve` they may be a condition, which we cannot judge."""
    return word == known and not (known == "approve" and rest)


def _commands(comment: Comment) -> list[tuple[str, str]]:
    """A command that is quoted, or shown as code, is not given."""
    return [(word.lower(), rest.strip()) for word, rest in _COMMAND.findall(_NOT_SAID.sub("", comment.body))]
