"""A patch's edits as short hashes, in a string that can be kept in a pull request."""

import base64
import hashlib
import re
import struct
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from touchstone.core.repeats.edits import Edit, Kind
from touchstone.core.repeats.tokens import Scope, View, is_word

CONTEXT = 10
TOUCHED = 6
MARGIN = 4
WORD = 0x8000
_NAMES = 8
_MAX_EDITS = 29
_MAX_RESULT = 40
_WINDOW = 2 * CONTEXT + TOUCHED
_RECORD = struct.Struct(f">BBIIHIBBIIB{_WINDOW + _NAMES}H")
_FORMAT = re.compile(r"v1\.([0-9a-f]{12})\.([A-Za-z0-9+/=]{0,3950})\.([0-9a-f]{8})")
_CONDITIONS = {"if", "unless", "assert", "guard", "while"}
_COMMON_WORDS = re.compile(
    "if|unless|else|elif|not|is|in|and|or|for|while|return|raise|throw|new|def|func|fn|function|const|let|var|assert"
    "|self|this|len|length|None|null|nil|undefined|true|false|True|False|typeof|isinstance|0|1"
)


class HashedEdit(NamedTuple):
    """One edit, as hashes and counts.

    `window` is the tokens before it, the first that it touches and those after it, with 0 where there is none; `before`
    and `after` count those on its own line. `offset` is from the start of its scope, and `leaf` is that scope's own
    name. `result` covers the first `result_size` tokens that it leaves there. `names` are the identifiers that it uses.
    For a whole file, `scope` and `result` are the file before and after.
    """

    kind: int
    view: int
    path: int
    scope: int
    offset: int
    size: int
    before: int
    after: int
    leaf: int
    result: int
    result_size: int
    window: tuple[int, ...]
    names: frozenset[int]

    @property
    def touched(self) -> tuple[int, ...]:
        return self.window[CONTEXT : CONTEXT + TOUCHED]


class Fingerprint(NamedTuple):
    id: str
    edits: tuple[HashedEdit, ...]

    @property
    def is_sample(self) -> bool:
        return len(self.edits) >= _MAX_EDITS

    def is_same_patch(self, other: "Fingerprint") -> bool:
        """Whether both leave the same tokens, whatever their layout, comments and tests."""
        if self.id == other.id:
            return True
        whole = not self.is_sample and all(edit.result_size < _MAX_RESULT for edit in self.edits)
        mine, theirs = (sorted((edit.scope, edit.result) for edit in each.edits) for each in (self, other))
        return whole and mine == theirs


def digest(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(ascii(parts).encode()).digest()[:4])


@lru_cache(maxsize=65536)
def token_hash(token: str) -> int:
    return 1 + digest(token) % (WORD - 1) + WORD * is_word(token)


def encode(edits: Sequence[Edit]) -> str:
    identities = _identities(edits)
    name = hashlib.sha256("\n".join(sorted(identities)).encode()).hexdigest()[:12]
    # Taking the lowest hashes makes two large patches keep the same sample of the edits that they share.
    kept = sorted(range(len(edits)), key=lambda index: digest(identities[index]))[:_MAX_EDITS]
    body = base64.b64encode(b"".join(_record(edits[index]) for index in kept)).decode()
    return f"v1.{name}.{body}.{_checksum(name, body)}"


def decode(text: str) -> Fingerprint | None:
    """Reads what `encode` wrote. None if it is damaged, or of another version."""
    match = _FORMAT.fullmatch(text.strip())
    if not match or match[3] != _checksum(match[1], match[2]):
        return None
    try:
        rows = list(_RECORD.iter_unpack(base64.b64decode(match[2], validate=True)))
    except (ValueError, struct.error):
        return None
    if any(row[0] > max(Kind) or row[1] > max(View) for row in rows):
        return None
    edits = (HashedEdit._make((*row[:11], row[11:-_NAMES], frozenset(row[-_NAMES:]) - {0})) for row in rows)
    return Fingerprint(match[1], tuple(edits))


def _checksum(name: str, body: str) -> str:
    return f"{zlib.crc32((name + body).encode()):08x}"


def _identities(edits: Sequence[Edit]) -> list[str]:
    """An exact description of each edit, which stays the same when lines around it are added or moved."""
    occurrences: dict[int, list[int]] = {}
    identities = []
    for edit in edits:
        old, file = edit.old, edit.file
        if edit.kind is Kind.WHOLE_FILE:
            identities.append(ascii((file.old.path, file.new.path, file.new.entry)))
            continue
        if id(old) not in occurrences:
            seen: dict[object, int] = {}
            occurrences[id(old)] = counts = []
            for line in old.lines:
                seen[line] = seen.get(line, 0) + 1
                counts.append(seen[line])
        number, scope = edit.lines[0], edit.scope
        if edit.kind is Kind.NEW_LINES and scope and old.line(edit.start).scope != scope:
            number -= 1
        place: object = None
        if 0 <= number < len(old.lines):
            place = (old.lines[number].tokens[:200], occurrences[id(old)][number], edit.start - old.starts[number])
        identities.append(ascii((file.old.path, scope, place, old.tokens[edit.start : edit.end], edit.added)))
    return identities


def _record(edit: Edit) -> bytes:
    old, file, start, end, scope = edit.old, edit.file, edit.start, edit.end, edit.scope
    if edit.kind is Kind.WHOLE_FILE:
        states = digest(file.old.entry), digest(file.new.path, file.new.entry)
        return _RECORD.pack(
            edit.kind, 0, digest(file.old.path), states[0], 0, 0, 0, 0, 0, states[1], 0, *[0] * (_WINDOW + _NAMES)
        )
    first, last = edit.lines
    before, after = (min(max(0, count), CONTEXT) for count in (start - old.starts[first], old.starts[last] - end))
    if edit.kind is Kind.NEW_LINES:
        before, after = 0, min(len(old.line(start).tokens), CONTEXT)
    result = edit.new.tokens[max(0, edit.new_start - MARGIN) : edit.new_end + MARGIN][:_MAX_RESULT]
    return _RECORD.pack(
        *(edit.kind, edit.view, digest(file.old.path), digest(scope), _offset(edit, scope), end - start),
        *(before, after, digest(scope[-1:]), digest(result), len(result)),
        *reversed(_padded(reversed(old.tokens[max(0, start - CONTEXT) : start]), CONTEXT)),
        *_padded(old.tokens[start:end], TOUCHED),
        *_padded(old.tokens[end : end + CONTEXT], CONTEXT),
        *_padded(sorted(_names(edit), key=token_hash), _NAMES),
    )


def _offset(edit: Edit, scope: Scope) -> int:
    opening = next((number for number, line in enumerate(edit.old.lines) if line.scope == scope), 0)
    return min(max(0, edit.start - edit.old.starts[opening]), 0xFFFF)


def _names(edit: Edit) -> set[str]:
    tokens: Sequence[str] = edit.added
    if edit.kind is Kind.CHANGE:
        tokens = [*tokens, *edit.old.tokens[max(0, edit.start - 1) : edit.end + 1]]
    elif edit.kind is Kind.NEW_LINES and tokens[0] in _CONDITIONS:
        # A guard is about what it checks, whatever it then raises or returns.
        tokens = edit.new.line(edit.new_start).tokens
        tokens = tokens[: next((n for n, t in enumerate(tokens) if t in ("return", "throw", "raise")), len(tokens))]
    words = {token for token in tokens if is_word(token)}
    return {word for word in words if not _COMMON_WORDS.fullmatch(word)} or words


def _padded(tokens: Iterable[str], size: int) -> list[int]:
    hashes = [token_hash(token) for token, _ in zip(tokens, range(size), strict=False)]
    return hashes + [0] * (size - len(hashes))
