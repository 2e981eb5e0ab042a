"""Generates the tables of keys in the manual's page on the project file, from its models."""

import sys
from pathlib import Path

from touchstone.config.reference import Section, sections
from touchstone.fleet.project.schema import ProjectFile

COMMAND = "python -m touchstone.fleet.project.reference docs/project-file.md"
_START = f"<!-- Generated from fleet/project/schema.py: {COMMAND} -->\n"
_END = "<!-- End of the generated part -->\n"


def with_current_keys(page: str) -> str:
    """The page, with the tables between its two markers written again."""
    before, _, rest = page.partition(_START)
    _, end, after = rest.partition(_END)
    if not end:
        raise ValueError(f"the page has no place for the keys; add these two lines to it:\n{_START}{_END}")
    return "\n".join([before + _START, *map(_table, sections(ProjectFile)), _END + after])


def _table(section: Section) -> str:
    heading = section.heading.replace("<name>", '"owner/name"')
    rows = "".join(f"| `{row.key}` | {row.kind} | {row.default} | {row.meaning} |\n" for row in section.rows)
    return f"### {heading}\n\n{section.meaning}\n\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n{rows}"


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_text(with_current_keys(file.read_text(encoding="utf-8")), encoding="utf-8")
