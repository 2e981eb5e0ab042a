import pytest

from tests.docs.pages import ROOT
from touchstone.config.reference import sections
from touchstone.fleet.project.reference import COMMAND, with_current_keys
from touchstone.fleet.project.schema import ProjectFile

PAGE = (ROOT / "docs/project-file.md").read_text()


def test_the_manual_has_the_current_keys():
    assert with_current_keys(PAGE) == PAGE, f"run: {COMMAND}"


def test_every_key_is_described():
    parts = [part for section in sections(ProjectFile) for part in (section, *section.rows)]
    assert [part for part in parts if not part.meaning] == [], "add a docstring under each, in fleet/project/schema.py"


def test_an_outdated_row_is_written_again_and_other_text_is_kept():
    outdated = PAGE.replace("| `monthly_usd` |", "| `yearly_usd` |")
    assert outdated != PAGE
    assert with_current_keys(f"Before.\n{outdated}After.\n") == f"Before.\n{PAGE}After.\n"


def test_a_page_without_the_closing_marker_is_refused_and_not_cut_short():
    with pytest.raises(ValueError, match="no place for the keys"):
        with_current_keys(PAGE.replace("<!-- End of the generated part -->", ""))
