"""Finds which removed file a new file came from."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

# A line that more removed files than this share says little, and would make the search quadratic.
_MOST_HOLDERS = 20


def pair_renames(removed: Mapping[str, bytes], added: Iterable[tuple[str, bytes]]) -> dict[str, str]:
    """The old path of each new file that shares half of its text with a removed one. Each is used once."""
    by_line, by_content, weights = defaultdict(list), defaultdict(list), {}
    for path, content in removed.items():
        lines = _lines(content)
        weights[path] = sum(map(len, lines))
        by_content[_identity(path, content)].append(path)
        for line in lines:
            by_line[line].append(path)
    ranked = []
    for path, content in added:
        lines, shared = _lines(content), Counter[str]()
        for line in lines:
            for old in by_line.get(line, ())[:_MOST_HOLDERS]:
                shared[old] += len(line)
        weight = sum(map(len, lines))
        scores = {old: size / max(weight, weights[old]) for old, size in shared.most_common(_MOST_HOLDERS)}
        scores |= dict.fromkeys(by_content.get(_identity(path, content), ()), 2.0)
        ranked += [(-score, not _same_name(old, path), path, old) for old, score in scores.items() if score >= 0.5]
    pairs: dict[str, str] = {}
    used = set()
    for _, _, path, old in sorted(ranked):
        if path not in pairs and old not in used:
            pairs[path] = old
            used.add(old)
    return pairs


def _identity(path: str, content: bytes) -> bytes | str:
    """All empty files are alike, so only the name can link two of them."""
    return content or posixpath.basename(path)


def _lines(content: bytes) -> set[bytes]:
    """Without NULs, so that text in UTF-16 is like the same text in UTF-8."""
    return {line.strip() for line in content.replace(b"\0", b"").splitlines()} - {b""}


def _same_name(old: str, new: str) -> bool:
    return posixpath.basename(old) == posixpath.basename(new)
