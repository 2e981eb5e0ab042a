"""`touchstone understand`, through the installed command and a real MCP client."""

import asyncio

import pytest
from mcp import Client, StdioServerParameters

from tests.support.cli import BIN
from tests.support.git import write_files
from touchstone.context.repository_map import answers

SHOP = {
    "README.md": "# Shop\n\n[![ci](a.svg)](b)\n\nA [small](c) shop that sells things.\n",
    "pyproject.toml": '[project]\nname = "shop"\ndescription = "Sells"\n[project.scripts]\nshop = "shop.cli:run"\n',
    "settings.yml": "shipping: hidden-value\n",
    "src/shop/__init__.py": "",
    "src/shop/cli.py": "from shop.cart import Cart\n\ndef run():\n    order.total()\n    cart.total() # \x1b[2J\n",
    "src/shop/cart.py": '''"""Holds what a customer buys."""
class Cart:
    def total(self):
        """Adds up the prices."""

    def applyCoupon(self, code):
        """Takes a percentage off."""

# Parcels above the weight limit cost more to send.
def surcharge(kilos):
    """Not part of the total."""
''',
    "src/shop/order.py": "class Order:\n    def total(self): ...\n",
    "tests/test_cart.py": "from shop.cart import Cart\n\ndef test_empty():\n    assert not Cart().total()\n",
}


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_files(tmp_path / "shop", SHOP)
    return tmp_path / "shop"


def places(citations):
    return [f"{each['path']}:{each['line']}" for each in citations]


def test_scan_says_what_it_found_and_left_out_without_loading_the_server(touchstone, shop):
    write_files(shop, {".env": "KEY=1", "odd\nname.png": ""})

    done = touchstone("understand", "scan", shop, env={"PYTHONPROFILEIMPORTTIME": "1"}, expect=0)
    again = touchstone("understand", "scan", "--json", cwd=shop, expect=0).json()

    assert done.stdout.endswith(
        "Read 8 new or changed files.\n\nLeft out\n  binary: 'odd\\nname.png'\n  secrets: .env\n"
    )
    assert " mcp" not in done.stderr and "pydantic" not in done.stderr
    assert (again["files"], again["read"], again["languages"]["Python"]) == (8, 0, 5)


def test_the_guide_cites_each_point(touchstone, shop):
    guide = touchstone("understand", "guide", shop, "--json", expect=0).json()

    assert [each["text"] for each in guide["project"]] == ["shop: Sells", "A small shop that sells things."]
    assert places(guide["project"] + guide["entry_points"]) == ["pyproject.toml:2", "README.md:5", "pyproject.toml:5"]
    assert guide["main_modules"][0]["text"].startswith("Holds what a customer buys; Cart, total, applyCoupon")
    assert places(guide["tests"]) == ["tests/test_cart.py:3"]
    order = [each["path"] for each in guide["reading_order"]]
    assert order[:3] + order[-1:] == ["README.md", "src/shop/cli.py", "src/shop/cart.py", "tests/test_cart.py"]


def test_a_symbol_is_answered_with_its_definition_users_and_tests(touchstone, shop):
    assert touchstone("understand", "query", shop, "Cart.total", expect=0).stdout == (
        "Definitions\n  src/shop/cart.py:3  Cart.total  def total(self):\n\n"
        "Users\n  src/shop/cli.py:5  run  cart.total() #\n\n"
        "Tests\n  tests/test_cart.py:4  test_empty  assert not Cart().total()\n"
    )


def test_a_problem_in_words_finds_names_docstrings_and_comments_and_is_never_stale(shop):
    def first(text):
        return answers.query(shop, text).facts["matches"][0]

    assert first("coupons are applied twice")["symbol"] == "Cart.applyCoupon"
    assert first("the price is added wrongly")["symbol"] == "Cart.total"
    assert first("sending a heavy parcel costs too little")["symbol"] == "surcharge"
    assert first("shipping settings") == {
        "path": "settings.yml",
        "line": 1,
        "text": "",
        "symbol": "shipping",
        "kind": "key",
    }
    assert answers.query(shop, "a refund is lost").lines == ['Nothing in 8 files matches "a refund is lost".']
    write_files(shop, {"src/shop/order.py": "\ndef issue_refund(): ...\n"})
    assert places([first("a refund is lost")]) == ["src/shop/order.py:2"]


@pytest.mark.parametrize(
    ("words", "code"), [(("scan", "README.md"), "not-a-folder"), (("query", ".", " "), "bad-arguments")]
)
def test_bad_input_is_refused(touchstone, shop, words, code):
    assert touchstone("understand", *words, "--json", cwd=shop, expect=2).json()["problems"][0]["code"] == code


def test_the_mcp_server_answers_inside_its_folder_only(touchstone, shop, tmp_path):
    write_files(tmp_path, {"outside/a.py": "total = 1\n"})
    (shop / "link").symlink_to(tmp_path / "outside")
    server = StdioServerParameters(
        command=str(BIN / "touchstone"), args=["understand", "mcp"], cwd=shop, env=touchstone.env
    )
    calls = [("scan", {}), ("guide", {}), ("query", {"text": "surcharge", "path": "src"})]
    calls += [("scan", {"path": path}) for path in ("..", "link", str(tmp_path / "outside"))]

    async def ask():
        async with Client(server) as client:
            return (await client.list_tools()).tools, await asyncio.gather(*(client.call_tool(*each) for each in calls))

    tools, (scan, guide, query, *refused) = asyncio.run(ask())

    assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
        "scan": True,
        "guide": True,
        "query": True,
    }
    assert "8 files" in scan.content[0].text and "README.md:5" in guide.content[0].text
    assert "  shop/cart.py:10  surcharge" in query.content[0].text
    assert all(each.is_error and "outside what this server may read" in each.content[0].text for each in refused)
