"""Shortens a pull request, or a refused run, to a few lines of plain text for the terminal."""

import html
import re
import textwrap
from collections.abc import Iterator

from touchstone.core.sanitize import JOINER

_WIDTH = 100
_VERDICT = re.compile(r"^### ((?:Proof|Review): [^\n]*)\n\n([^\n]*)(.*?)(?=^### |^---$|\Z)", re.M | re.S)
# The first frame of a traceback is the test's own line.
_FAILURE = re.compile(r"^Traceback .*?^ {4}(\S[^\n]*).*?^(\w*Error\b[^\n]*)", re.M | re.S)
_MARKUP = re.compile(r"\\([^\w\s]|_)|`|\*\*")


def paragraph(text: str) -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent="   ")


def describe_pull_request(title: str, draft: bool, body: str, diff: str) -> Iterator[str]:
    yield f"{'Draft' if draft else 'Ready'} pull request: {title}"
    for line in diff.splitlines():
        if re.match(r"[-+](?!--|\+\+).", line):
            yield f"   {line}"
    for verdict, reason, evidence in _VERDICT.findall(body):
        # The list of tests is left out here.
        yield paragraph(f"{verdict}. {_without_markup(reason).replace('The tests below', 'The new tests')}")
        yield from _failure(evidence)


def describe_refusal(printed: str) -> Iterator[str]:
    """`printed` is the output of a blocked run, which quotes the gate's own behind a bar."""
    quoted = re.sub(r"^ +\| ", "", printed, flags=re.M)
    if failure := list(_failure(quoted)):
        yield "No pull request: a test that passed before the change fails after it."
        yield from failure
    else:
        yield from printed.splitlines()


def _failure(text: str) -> Iterator[str]:
    if found := _FAILURE.search(text):
        yield from (f"   {line}" for line in found.groups())


def _without_markup(markdown: str) -> str:
    return html.unescape(_MARKUP.sub(r"\1", markdown)).replace(JOINER, "")
