"""Escapes other people's and models' text, so that no terminal or forge acts on it."""

import re
from collections.abc import Sequence

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# A word joiner cannot be seen, but no forge reads a mention, a reference or a command across it.
JOINER = "\u2060"
# A closing word, and the start of the reference after it. That may be a key in another tracker, such as Jira.
_CLOSING = re.compile(
    r"\b(?:clos|fix|resolv|implement)[a-z]{0,3}:? +(?:issues? +)?"
    r"(?:[\w./-]{0,255}#(?=\d)|https?:(?=//)|\[(?=issue:|work_item:)|gl(?=-\d)"
    r"|(?-i:(?!(?:UTF|ISO|SHA|RFC|CVE|CWE)-)[A-Z][A-Z0-9_]+)(?=-\d))",
    re.IGNORECASE,
)
_TRIGGER = re.compile(
    r"@(?=\w)|[#!](?=\d)|\bG[HL](?=-\d)|:(?=//)|\bwww(?=\.)|\[(?=(?:issue|work_item|epic):)"
    # GitLab turns a merge request into a draft when a commit with such a subject is pushed to it.
    r"|\A(?:[\[(](?=draft[\])])|draft(?=:)|(?:fixup|squash)(?=!))"
    r"|\[(?=\s*(?:skip|ci|no|actions)[\s_-])|\bskip(?=-checks)|\*(?=\*\*NO_CI)",
    re.IGNORECASE,
)


def printable(text: str) -> str:
    """Without terminal escapes, control characters or direction overrides."""
    return _UNPRINTABLE.sub("", _ESCAPE_SEQUENCE.sub("", text))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def gist(text: str, limit: int) -> str:
    """On one line. A long message keeps both its ends, as a program's output gives the cause last."""
    words, half = " ".join(text.split()), (limit - 3) // 2
    return words if len(words) <= limit else f"{words[:half]} … {words[-half:]}"


def first_few(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def counted(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def plain(text: str) -> str:
    """For titles and commit messages, where a forge acts on mentions, references and CI directives."""
    return closing_nothing(_TRIGGER.sub(lambda match: match[0] + JOINER, printable(text)))


def closing_nothing(text: str) -> str:
    """So that words such as "Fixes #1" close no issue."""
    return _CLOSING.sub(lambda match: match[0] + JOINER, text)


def line(text: str, limit: int) -> str:
    return shorten(" ".join(plain(text).split()), limit)


def code_span(text: str) -> str:
    """Markdown that shows `text` literally, on one line."""
    content = " ".join(plain(text).split())
    fence = "`" * (_longest_fence(content) + 1)
    return f"{fence} {content} {fence}" if "`" in content else f"{fence}{content}{fence}"


def code_block(text: str) -> str:
    """Markdown that shows `text` literally, and that `text` cannot close."""
    content = printable(text).strip("\n")
    fence = "`" * max(3, _longest_fence(content) + 1)
    return f"{fence}text\n{content}\n{fence}"


def prose(text: str) -> str:
    """Markdown paragraphs in which only `code spans` keep their meaning."""
    lines = (part.strip() for part in plain(text).splitlines())
    return "\n".join(re.sub(r"^(?=[-+=#])", r"\\", _escape_around_code(part)) for part in lines).strip()


def _escape_around_code(text: str) -> str:
    # Angle brackets and pipes never stay in a span, so no parser's idea of one can expose HTML.
    parts = re.split(r"((?<!`)`[^`<>|]+`(?!`))", text)
    return "".join(part if index % 2 else _escape(part) for index, part in enumerate(parts))


def _escape(text: str) -> str:
    # On GitLab, `&1` is an epic and `%1` a milestone.
    text = re.sub(r"&(?=\d)", f"&{JOINER}", text)
    entities = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r'([\\`*_\[\]|~$]|%(?=[\w"]))', r"\\\1", entities)


def _longest_fence(text: str) -> int:
    return max((len(run) for run in re.findall("`+", text)), default=0)
