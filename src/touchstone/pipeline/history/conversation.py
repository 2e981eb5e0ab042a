"""Reads and writes pull request comments. Touchstone's own end in a hidden note that records what it did."""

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
Action = Literal["approve", "refuse", "push", "update", "fail", "wait"] | Closing
DECISIONS: tuple[Decision, ...] = get_args(Decision)

_NOTE = re.compile(r"<!-- touchstone-note (\{[^\n]*\}) -->\s*\Z")
_CODE_OR_HTML_COMMENT = re.compile(r"^ {0,3}(`{3,}|~{3,}).*?(?:^ {0,3}\1|\Z)|<!--.*?-->", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^ {0,3}/touchstone[ \t]+(\w+)(.*)$", re.MULTILINE | re.IGNORECASE)
_REASON_COMMENTS = 3
_REJECTION_CHARACTERS = 1_000


class Note(Value):
    """What Touchstone did to the commit `head`. `answers` is the id of the comment that asked for it.

    For a push or a failure it is the last comment that the follow-up had seen, and for an update the commit that was
    replaced. `requested` marks a follow-up that a maintainer asked for.
    """

    did: Action
    head: str
    answers: str | None = None
    requested: bool = False


def say(forge: ForgeWriter, number: int, words: str, note: Note) -> None:
    hidden = note.model_dump_json(exclude=None if note.requested else {"requested"})
    forge.comment(number, f"{safe_to_show(words)}\n\n<!-- touchstone-note {hidden} -->")


def notes(comments: Sequence[Comment]) -> Iterator[Note]:
    for comment in comments:
        if comment.ours and (found := _NOTE.search(comment.body)):
            with suppress(ValidationError):
                yield Note.model_validate_json(found[1])


def is_our_answer(comment: Comment) -> bool:
    return any(notes([comment]))


def without_note(body: str) -> str:
    return _NOTE.sub("", body)


def of_maintainers(comments: Sequence[Comment]) -> list[Comment]:
    """Maintainers' comments. Touchstone may share an account with one, so its own are told apart by their note."""
    return [comment for comment in comments if comment.trusted and not is_our_answer(comment)]


def unanswered(comments: Sequence[Comment]) -> list[tuple[Comment, Decision]]:
    """The decisions that Touchstone has not replied to. Of several in one comment, the last counts."""
    answered = {note.answers for note in notes(comments) if note.did not in ("fail", "wait")}
    asked = []
    for comment in (comment for comment in of_maintainers(comments) if comment.id not in answered):
        given = [known for word, rest in _commands(comment) for known in DECISIONS if _means(known, word, rest)]
        if given:
            asked.append((comment, given[-1]))
    return asked


def asking_to_reanalyze(comments: Sequence[Comment]) -> Comment | None:
    """The last decision since Touchstone last reanalyzed, if that decision is to reanalyze."""
    answers = (
        index + 1 for index, comment in enumerate(comments) if any(n.did == "reanalyze" for n in notes([comment]))
    )
    asked = unanswered(comments[max(answers, default=0) :])
    return asked[-1][0] if asked and asked[-1][1] == "reanalyze" else None


def unknown_commands(comments: Sequence[Comment]) -> list[Comment]:
    """Maintainers' comments that have `/touchstone` commands, none of which is valid."""
    return [
        comment
        for comment in of_maintainers(comments)
        if (given := _commands(comment))
        and not any(_means(known, word, rest) for word, rest in given for known in (*DECISIONS, "revise"))
    ]


def since_push(comments: Sequence[Comment], head: str, committed: datetime) -> Sequence[Comment]:
    """The comments after Touchstone's note that it pushed `head` or, with no such note, after the commit's time."""
    for note in reversed(list(notes(comments))):
        if (note.did, note.head) == ("update", head) and note.answers:
            head = note.answers
    for index, comment in enumerate(comments):
        if any((note.did, note.head) == ("push", head) for note in notes([comment])):
            return comments[index + 1 :]
    return [comment for comment in comments if comment.at > committed]


def asks_to_revise(comment: Comment) -> bool:
    """By the command, or by mentioning our account in a comment that has no command."""
    given = dict(_commands(comment))
    return "revise" in given or (comment.mentions_us and not given)


def asking_to_revise(comments: Sequence[Comment]) -> list[Comment]:
    """The requests that no pushed revision has seen. One made while a follow-up ran still stands after its push."""
    return list(filter(asks_to_revise, of_maintainers(_unseen(comments, "push"))))


def open_requests(comments: Sequence[Comment]) -> list[Comment]:
    """The requests and the reviews asking for changes that have led to neither a revision nor a failed try."""
    reviews = change_requests(comments)
    return [
        each for each in of_maintainers(_unseen(comments, "push", "fail")) if each in reviews or asks_to_revise(each)
    ]


def _unseen(comments: Sequence[Comment], *actions: Action) -> Sequence[Comment]:
    """The comments that no follow-up has seen. If the last one seen is gone, the follow-up's answer marks its place."""
    places = {comment.id: index for index, comment in enumerate(comments)}
    seen = (
        places.get(note.answers, index)
        for index, comment in enumerate(comments)
        for note in notes([comment])
        if note.did in actions and note.answers
    )
    return comments[max(seen, default=-1) + 1 :]


def change_requests(comments: Sequence[Comment]) -> list[Comment]:
    """Requests for changes whose authors have not approved since."""
    latest = {comment.author: comment for comment in of_maintainers(comments) if comment.kind != "comment"}
    return [comment for comment in latest.values() if comment.kind == "changes_requested"]


def closed_by_us(comments: Sequence[Comment], head: str) -> Closing | None:
    closings: tuple[Closing, ...] = get_args(Closing)
    done = [how for note in notes(comments) for how in closings if note.did == how and note.head == head]
    return done[-1] if done else None


def closing_reason(comments: Sequence[Comment]) -> str | None:
    said = (_COMMAND.sub(r"\2", comment.body).strip() for comment in of_maintainers(comments))
    last = [safe_to_show(words) for words in said if words][-_REASON_COMMENTS:]
    return "\n".join(sanitize.shorten(words, _REJECTION_CHARACTERS // len(last) - 1) for words in last) or None


def _means(known: str, word: str, rest: str) -> bool:
    """Whether this is the command `known`. Text after `approve` may be a condition, so then it does not count."""
    return word == known and not (known == "approve" and rest)


def _commands(comment: Comment) -> list[tuple[str, str]]:
    """Each command's word and the rest of its line. Commands in quotations or code blocks are ignored."""
    texts = (_CODE_OR_HTML_COMMENT.sub("", passage.text) for passage in comment.passages)
    return [(word.lower(), rest.strip()) for text in texts for word, rest in _COMMAND.findall(text)]
