"""Finds merge conflict markers, and tells them from headings and quotations that look the same."""

import posixpath
import re

_MARKER = re.compile(r"(<{7,}|={7,}|>{7,}|\|{7,})(?: (.*))?")
_PROSE = ("", ".md", ".mdx", ".markdown", ".rst", ".txt", ".text", ".adoc", ".asciidoc")
_TITLE = re.compile(r"\s*\w[^=(){};]*")
# What git writes after a closing marker: a name, or a commit and its subject.
_LABEL = re.compile(r"\S+|(?:parent of )?[0-9a-f]{7,}\b.*|Stashed changes")


def count_markers(path: str, text: str) -> int:
    """Counts whole conflicts, and the markers that remain of one that was half resolved."""
    lines = ["", *(line.rstrip() for line in text.split("\n")), ""]
    prose = posixpath.splitext(path)[1].lower() in _PROSE
    count, expected = 0, ""
    for number, line in enumerate(lines):
        if not (match := _MARKER.fullmatch(line)):
            continue
        marker, label = match[1], match[2]
        underlines = not label and 0 < len(lines[number - 1]) <= len(marker) and prose
        if marker[0] == "<" and not underlines:
            expected = "=" * len(marker)
        elif marker == expected and marker[0] == "=":
            expected = ">" * len(marker)
        elif marker == expected:
            count, expected = count + 1, ""
        if len(marker) == 7:
            titled = prose or any(_TITLE.fullmatch(lines[number + step]) for step in (-1, 1))
            count += _is_stray_marker(marker, label, titled=titled)
    return count


def _is_stray_marker(marker: str, label: str | None, *, titled: bool) -> bool:
    if label is None:
        return not titled
    return marker[0] == "<" or (marker[0] != "=" and bool(_LABEL.fullmatch(label)))
