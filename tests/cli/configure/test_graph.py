from pathlib import Path

from tests.support.git import write_files
from touchstone.system.resources import resource


def test_the_manuals_graph_is_current(touchstone):
    touchstone("graph", "--check", cwd=Path(__file__).parents[3], expect=0)


def test_a_written_graph_is_current_until_it_is_edited(touchstone):
    touchstone("graph", "--check", expect=1)
    touchstone("graph", "--write", expect=0)
    touchstone("graph", "--check", expect=0)

    page = touchstone.home / "docs/graph.md"
    page.write_text(page.read_text().replace("verify", "trust"))

    touchstone("graph", "--check", expect=1)


def test_a_persons_page_is_not_overwritten(touchstone):
    write_files(touchstone.home, {"docs/graph.md": "Mine.\n"})

    touchstone("graph", "--write", expect=1)

    assert (touchstone.home / "docs/graph.md").read_text() == "Mine.\n"


def test_the_text_form_shows_that_publish_follows_verify(touchstone):
    assert "verify\n  --> publish\n" in touchstone("graph", "--ascii", expect=0).stdout


def test_a_loops_own_pipeline_is_drawn_and_a_phase_is_not_taken_for_a_stage(touchstone):
    plan = resource("pipelines/plan.toml").read_text().replace('"review"', '"publish"')
    config = 'version = 2\n[forge]\nprovider = "local"\n[loop.work]\nbrief = "builtin:issue"\npipeline = "mine.toml"\n'
    write_files(touchstone.home, {"touchstone.toml": config, "mine.toml": plan})

    drawn = touchstone("graph", "work", "--ascii", expect=0).stdout

    assert "prepare\n  --> plan\nplan\n  --> implement  (planned, after approval)\n  --> record  (none)\n" in drawn
    assert "publish phase\n  --> verify  (approve)\n" in drawn
    assert 'did you mean "work"' in touchstone("graph", "wrok", expect=2).stderr
