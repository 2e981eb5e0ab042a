"""The part of a pull request's conversation that a follow-up's agent is given."""

from collections.abc import Collection, Sequence

from touchstone.core import sanitize
from touchstone.core.job import Said
from touchstone.pipeline.history import conversation
from touchstone.pipeline.history.lineage import is_commit_id
from touchstone.ports.forge import Comment, Passage
from touchstone.system.mirror import Mirror
from touchstone.system.secrets import safe_to_show

_MOST_PASSAGES, _MOST_CHARACTERS = 100, 40_000
_PASSAGE_CHARACTERS, _ANSWER_CHARACTERS = 8_000, 1_500
_LINES_BEFORE, _MOST_LINES, _LINE_CHARACTERS = 3, 30, 200


def thread_of(
    comments: Sequence[Comment], requests: Collection[Comment], mirror: Mirror, head: str
) -> tuple[tuple[Said, ...], int]:
    """Maintainers' words and our answers, oldest first, and how many passages did not fit.

    The requests are kept first, and then the newest of the rest.
    """
    heard = [each for each in comments if each.trusted or conversation.is_our_answer(each)]
    passages = [(comment, passage) for comment in heard for passage in comment.passages if passage.text.strip()]
    by_importance = sorted(range(len(passages)), key=lambda index: (passages[index][0] not in requests, -index))
    kept, room = {}, _MOST_CHARACTERS
    for index in by_importance[:_MOST_PASSAGES]:
        comment, passage = passages[index]
        said = _said(comment, passage, _lines(passage, mirror, head), is_request=comment in requests)
        if (size := len(said.text) + len(said.lines) + len(said.place)) <= room:
            kept[index], room = said, room - size
    return tuple(kept[index] for index in sorted(kept)), len(passages) - len(kept)


def _said(comment: Comment, passage: Passage, lines: str, *, is_request: bool) -> Said:
    ours = conversation.is_our_answer(comment)
    text = conversation.without_note(passage.text) if ours else passage.text
    span = "-".join(str(line) for line in dict.fromkeys((passage.first_line, passage.line)) if line)
    return Said(
        author=None if ours else sanitize.line(comment.author, 100),
        text=sanitize.shorten(safe_to_show(text).strip(), _ANSWER_CHARACTERS if ours else _PASSAGE_CHARACTERS),
        place=sanitize.shorten(":".join(filter(None, (passage.path, span))), 300),
        lines=safe_to_show(lines),
        is_request=is_request,
    )


def _lines(passage: Passage, mirror: Mirror, head: str) -> str:
    """The lines that a comment is on, and a few before. The forge's hunk has them as the comment's author saw them."""
    if not (passage.path and passage.line):
        return ""
    rows = [row for row in passage.hunk.splitlines() if not row.startswith(("@@", "\\"))]
    if not rows and is_commit_id(commit := passage.commit or head) and mirror.resolve(commit):
        content = mirror.read_file(commit, passage.path) if passage.path in mirror.files(commit) else None
        rows = (content or b"").decode(errors="replace").split("\n")
        rows = rows[: passage.line] if passage.line <= len(rows) else []
    count = max(passage.line - (passage.first_line or passage.line), 0) + 1 + _LINES_BEFORE
    return "\n".join(sanitize.shorten(row, _LINE_CHARACTERS) for row in rows[-min(count, _MOST_LINES) :])
