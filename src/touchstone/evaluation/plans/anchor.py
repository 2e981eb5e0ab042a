"""Asks OpenTimestamps calendars to timestamp a plan's hash, and writes their answers as one `.ots` receipt."""

import hashlib
import io
import secrets
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool

import httpx2

from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.plans.lock import ANCHORED_HASH, ANCHORS, RECEIPT, RECEIPT_START, FrozenLock
from touchstone.evaluation.problems import Diagnostic, Refused

_SECONDS, _MAX_ANSWER_BYTES, _NEEDED = 15, 10_000, 2
_ATTESTATION, _SHA256, _APPEND, _PREPEND, _BRANCH = b"\x00", b"\x08", b"\xf0", b"\xf1", b"\xff"
# SHA-1, RIPEMD-160, SHA-256, Keccak-256, reverse and hexlify.
_WITHOUT_ARGUMENT = (b"\x02", b"\x03", _SHA256, b"\x67", b"\xf2", b"\xf3")
_README = b"""# The plan's timestamp

`PLAN.sha256.ots` is an OpenTimestamps receipt for `PLAN.sha256`, which holds the hash of the frozen plan.

As first written, the receipt records only that calendar servers promised to put the hash into Bitcoin's chain.
That takes some hours. After that, `ots upgrade PLAN.sha256.ots` fetches the proof, and `ots verify PLAN.sha256.ots`
checks it. `ots info PLAN.sha256.ots` shows whether this copy has the proof. In a sealed bundle, upgrade a copy of
this folder, because a changed file fails verification.

The proof shows that the plan existed by the time of that block. It does not show when the plan was run, or that no
other plan was tried. The program `ots` is in the Python package opentimestamps-client.
"""


def anchor(frozen: FrozenLock, folder: Folder, calendars: Sequence[str]) -> list[Diagnostic]:
    """Gives a warning for each calendar that failed. A receipt that is there is kept, as it proves an earlier time."""
    if folder.has(RECEIPT):
        return []
    digest, urls = hashlib.sha256(frozen.hash_line).digest(), list(dict.fromkeys(calendars))
    with ThreadPool(len(urls)) as pool:
        answers = pool.map(lambda url: _ask(url, digest), urls)
    branches = [answer for answer in answers if isinstance(answer, bytes)]
    failures = [answer for answer in answers if isinstance(answer, Diagnostic)]
    if len(branches) < (needed := min(_NEEDED, len(urls))):
        message = f"the plan is frozen but not anchored: {len(branches)} of the {needed} calendars needed answered"
        raise Refused(Diagnostic("anchor_failed", f"{message}; try again, or name others with --calendar"), *failures)
    tree = b"".join(_BRANCH + branch for branch in branches[:-1]) + branches[-1]
    folder.write(ANCHORED_HASH, frozen.hash_line)
    folder.write(f"{ANCHORS}/README.md", _README)
    folder.write(RECEIPT, RECEIPT_START + digest + tree)
    return failures


def _ask(url: str, digest: bytes) -> bytes | Diagnostic:
    """The steps from `digest` to the calendar's promise. A random suffix keeps the digest from the calendar."""
    suffix, answer = secrets.token_bytes(16), b""
    sent, headers = hashlib.sha256(digest + suffix).digest(), {"Accept": "application/vnd.opentimestamps.v1"}
    try:
        with httpx2.stream("POST", f"{url.rstrip('/')}/digest", content=sent, headers=headers, timeout=_SECONDS) as got:
            if got.status_code != 200:
                raise ValueError(f"it answered {got.status_code}")
            for chunk in got.iter_bytes():
                if len(answer := answer + chunk) > _MAX_ANSWER_BYTES:
                    break
        if len(answer) > _MAX_ANSWER_BYTES or not _is_timestamp(answer):
            raise ValueError("its answer is not a timestamp")
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        return Diagnostic("calendar_failed", f"{url}: {str(error) or type(error).__name__}", "warning")
    return _APPEND + bytes([len(suffix)]) + suffix + _SHA256 + answer


def _is_timestamp(content: bytes) -> bool:
    """Whether it is one whole tree of operations, each of whose branches ends in an attestation."""
    stream, open_branches = io.BytesIO(content), 1
    while open_branches:
        tag = stream.read(1)
        if tag == _BRANCH:
            open_branches += 1
        elif tag == _ATTESTATION:
            stream.read(8)
            open_branches -= 1
        elif tag not in (_APPEND, _PREPEND, *_WITHOUT_ARGUMENT):
            return False
        if tag in (_ATTESTATION, _APPEND, _PREPEND) and not _skip_argument(stream):
            return False
    return not stream.read(1)


def _skip_argument(stream: io.BytesIO) -> bool:
    """Its length comes first, seven bits to a byte."""
    length = 0
    for shift in (0, 7):
        if not (byte := stream.read(1)):
            return False
        length |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return len(stream.read(length)) == length
    return False
