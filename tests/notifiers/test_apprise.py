"""Addresses are checked in a process of their own, which may fail."""

import pytest

from touchstone.core.errors import TouchstoneError
from touchstone.notifiers.apprise import check


@pytest.mark.parametrize("broken", ["import sys; sys.exit(sys.stdin.read())", "import os; os._exit(0)"])
def test_a_check_that_gives_no_answer_fails_and_shows_no_address(tmp_path, monkeypatch, broken):
    (tmp_path / "apprise.py").write_text(broken)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    with pytest.raises(TouchstoneError, match="TOUCHSTONE_NOTIFY could not be checked") as raised:
        check(["json://localhost/made-up-secret"])

    assert "made-up-secret" not in str(raised.value)
