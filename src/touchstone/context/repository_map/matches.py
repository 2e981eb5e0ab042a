"""Finds the matches of an ast-grep rule. It runs confined, on copies, so none of the repository's settings apply."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from touchstone.context.repository_map import outline
from touchstone.core import limits, sanitize
from touchstone.core.answers import SearchRule
from touchstone.core.catalog import PARSED_LANGUAGES
from touchstone.core.errors import TouchstoneError
from touchstone.core.leads import search_rules
from touchstone.ports.sandbox import Command, Role, Sandbox
from touchstone.ports.source import Result, ScanFailed
from touchstone.system import folders

# Each match is reported with its text, so a rule that matches every node would fill the disk.
_REPORT_BYTES = 32 * limits.MIB


def matches_in(files: Mapping[str, bytes], rule: SearchRule, sandbox: Sandbox) -> Iterator[Result]:
    paths = list(files)
    for line in _report(files, rule, sandbox).splitlines():
        try:
            match = json.loads(line)
            path, span = paths[int(Path(match["file"]).stem)], match["range"]
            first, last = span["start"]["line"] + 1, span["end"]["line"] + 1
        except (ValueError, LookupError, TypeError):
            raise ScanFailed("ast-grep's report cannot be read") from None
        yield Result(search_rules.digest_of(rule), path, first, "", last_line=last)


def _report(files: Mapping[str, bytes], rule: SearchRule, sandbox: Sandbox) -> bytes:
    try:
        text = search_rules.rule_file(rule)
    except ValueError as fault:
        raise ScanFailed(str(fault)) from None
    ending = PARSED_LANGUAGES[str(search_rules.language_of(rule))].split()[0]
    with (
        folders.scratch(sandbox.work, "copy") as empty,
        sandbox.session(empty, Role.GATE, writable=False) as session,
    ):
        home, report = session.home, session.out / "matches.json"
        (home / "files").mkdir()
        for number, content in enumerate(files.values()):
            (home / f"files/{number}.{ending}").write_bytes(content)
        (home / "rule.yml").write_bytes(text.encode(errors="replace"))
        argv = [str(outline.program()), "scan", "--rule=rule.yml", *outline.UNIGNORED, "--json=stream", "files"]
        # The shell counts in blocks of 512 bytes.
        script = f'cd && ulimit -f {_REPORT_BYTES // 512 + 1} && exec "$@" > "$0"'
        command = Command(["/bin/sh", "-c", script, str(report), *argv], outline.SECONDS, readable=[outline.program()])
        done = session.run(command)
        try:
            found = session.read(report, _REPORT_BYTES) or b""
        except TouchstoneError:
            raise ScanFailed("it matches far too much") from None
    if not done.ok:
        raise ScanFailed("it takes too long" if done.timed_out else f"ast-grep says: {sanitize.gist(done.output, 400)}")
    return found
