"""Scripts that have tests, and nothing that declares a project."""

import pytest

PYTHON = "import unittest, app\n\nclass T(unittest.TestCase):\n    def test(self): assert app.add(1, 0) == 1\n"
NODE = "require('node:test')('one', () => require('assert').equal(require('../app'), 1))\n"


@pytest.mark.parametrize(
    ("files", "source"),
    [({"test_app.py": PYTHON}, "app.py"), ({"app.js": "module.exports = 1\n", "test/app.js": NODE}, "app.js")],
)
def test_their_tests_are_found_and_run(make_member, files, source):
    member = make_member(files=files)

    assert member("validate", "--json", expect=0).json()["untested"] == []
    (member.checkout / source).write_text("")
    member("validate", expect=3)
