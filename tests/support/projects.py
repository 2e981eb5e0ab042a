"""One small project in two languages: `add` subtracts, and its old tests do not notice."""

import sys

PYTEST = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "-q"]


class Python:
    argv, source, old, new = PYTEST, "app.py", "test_old.py", "test_new.py"

    def code(result, more=""):
        return f"def add(a, b):\n    return {result}\n{more}"

    def checking(claim, before="pass", name="it"):
        return f"import app\n\n\ndef test_{name}():\n    {before}\n    assert {claim}\n"

    def table(*rows):
        heading = f"import app, pytest\n\n\n@pytest.mark.parametrize('a, b, total', {list(rows)})\n"
        return f"{heading}def test_rows(a, b, total):\n    assert app.add(a, b) == total\n"

    def counting(counter, claim):
        """`runs` is how often the test has run."""
        return Python.checking(claim, f"runs = open({str(counter)!r}, 'ab', 0); runs.write(b'x'); runs = runs.tell()")

    files = {source: code("a - b"), old: table([1, 0, 1], [-4, 0, -4])}


class Node:
    argv, source, old, new = ("npm", "test"), "app.js", "old.test.js", "new.test.js"
    NEEDS = "const test = require('node:test'), assert = require('assert'), fs = require('fs');\n"
    NEEDS += "const app = require('./app');\n\n"

    def code(result, more=""):
        return f"exports.add = (a, b) => {result};\n{more}"

    def checking(claim, before=";", name="it"):
        return f"{Node.NEEDS}test('{name}', () => {{\n  {before}\n  assert.ok({claim});\n}});\n"

    def table(*rows, needs=NEEDS):
        body = "  test(`rows ${a} ${b}`, () => assert.equal(app.add(a, b), total));"
        return f"{needs}for (const [a, b, total] of {list(rows)}) {{\n{body}\n}}\n"

    def counting(counter, claim):
        file = repr(str(counter))
        return Node.checking(claim, f"fs.appendFileSync({file}, 'x'); const runs = fs.statSync({file}).size;")

    files = {
        source: code("a - b"),
        old: table([1, 0, 1], [-4, 0, -4]),
        "package.json": '{"scripts": {"test": "node --test"}}\n',
    }


def fix(stack, claim="app.add(1, 2) == 3"):
    return {stack.source: stack.code("a + b"), stack.new: stack.checking(claim)}
