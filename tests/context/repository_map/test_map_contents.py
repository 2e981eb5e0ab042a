"""What the map finds in each language, and what it leaves out."""

import os
from pathlib import Path

import pytest

from tests.support.git import commit_files, git, make_checkout, write_files
from touchstone.context.repository_map import cache, folder, outline
from touchstone.context.repository_map.commits import CommitMapper
from touchstone.context.repository_map.rules import PARSED
from touchstone.ports.repository_map import short_map
from touchstone.sandbox.confinements import ReadablePaths
from touchstone.sandbox.probe import probed_sandbox
from touchstone.system.mirror import Mirror
from touchstone.system.process import Completed

SYMBOLS = {
    "a.sh": ("LIMIT=3\narea() {\n  echo\n}\n", "LIMIT 1-1, area 2-4"),
    "bin/tool": ("#!/usr/bin/env python3\ndef main(): ...\n", "main 2-2"),
    "a.c": ("#define LIMIT 3\nstruct box { int w; };\nchar *name(struct box *b) {}\n", "LIMIT 1-1, box 2-2, name 3-3"),
    "a.cs": ("namespace N {\n[A]\nclass Box {\n void Area() {}\n}\n}\n", "Box 3-5, Box.Area 4-4"),
    "a.cpp": ("class Box {\n int w() {}\n};\nint &Box::area() {}\n", "Box 1-3, Box.w 2-2, Box.area 4-4"),
    "a.css": (".box a {\n  top: 0;\n}\n", ".box a 1-3"),
    "a.dart": ("class Box {\n  int area() => 1;\n}\nvoid main() {}\n", "Box 1-3, Box.area 2-2, main 4-4"),
    "a.ex": ("defmodule Box do\n  def area(w) when w > 0, do: w\nend\n", "Box 1-3, Box.area 2-2"),
    "a.go": ("package a\ntype Box struct{}\nfunc (b *Box) Area() {}\n", "Box 2-2, Box.Area 3-3"),
    "a.hs": ("data Box = Box Int\narea (Box w) = w\n", "Box 1-1, area 2-2"),
    "a.tf": ('resource "bucket" "logs" {\n}\n', "resource.bucket.logs 1-2"),
    "a.html": ('<p id="box">x</p>\n', "box 1-1"),
    "A.java": ("@A\nclass A {\n class Box {\n  void area() {}\n }\n}\n", "A 2-6, A.Box 3-5, Box.area 4-4"),
    "a.js": (
        "const x = require('x');\nBox.prototype.area = function () {};\nexports.make = () => {\n"
        " function inner() {}\n};\nit('has an area', () => {});\n",
        "Box.area 2-2, make 3-5, make.inner 4-4, has an area 6-6",
    ),
    "a.json": ('{"box": [{"w": 1}]}', "box 1-1"),
    "a.kt": ("class Box {\n  fun area() = 1\n}\n", "Box 1-3, Box.area 2-2"),
    "a.lua": ("function Box:area() end\nM.make = function() end\n", "Box.area 1-1, M.make 2-2"),
    "a.md": ("# Box\n\ntext\n\n## Its area\n", "Box 1-1, Its area 5-5"),
    "a.nix": ("{\n  area = w: w;\n}\n", "area 2-2"),
    "a.php": ("<?php\nclass Box {\n function area() {}\n}\n", "Box 2-4, Box.area 3-3"),
    "a.py": ("class A:\n    class Box:\n        def area(s):\n            w = 1\n", "A 1-4, A.Box 2-4, Box.area 3-4"),
    "saved on windows.py": (b"\xef\xbb\xbfdef first():\r\n    'caf\xe9'\r\nLIMIT = 3\r\n", "first 1-2, LIMIT 3-3"),
    "a.rb": ("module A\n  class Box\n    def flat?; end\n  end\nend\n", "A 1-5, A.Box 2-4, Box.flat? 3-3"),
    "a.rs": ("struct Box<T>(T);\nimpl<T> Shape for Box<T> {\n    fn area() {}\n}\n", "Box 1-1, Box.area 3-3"),
    "a.scala": ("object Box {\n  def area = 1\n}\n", "Box 1-3, Box.area 2-2"),
    "a.sol": ("contract Box {\n  function area() public {}\n}\n", "Box 1-3, Box.area 2-2"),
    "a.swift": ("struct Box {}\nextension Box {\n  func area() {}\n}\n", "Box 1-1, Box.area 3-3"),
    "a.tsx": ("export const Box = () => <p />;\n", "Box 1-1"),
    "a.ts": ("@A()\nexport class Box<T> {\n  area(): T {}\n}\ntype W = 1;\n", "Box 2-4, Box.area 3-3, W 5-5"),
    "a.yml": ("box:\n  w: 1\n", "box 1-2"),
    "a.zig": ("const Box = struct {\n    fn area() void {}\n};\n", "Box 1-3, Box.area 2-2"),
}
DEPENDENCIES = {
    "py/src/shop/__init__.py": (
        "from .cart import Cart\nfrom .tax import rate\n",
        "py/src/shop/cart.py py/src/shop/tax.py",
    ),
    "py/src/shop/cart.py": (
        "import json\nfrom . import (\n    tax,  # rates\n)\nclass Cart: ...\n",
        "py/src/shop/tax.py",
    ),
    "py/src/shop/json.py": ("", ""),
    "py/src/shop/tax.py": ("def rate(): ...\n", ""),
    "py/tests/test_cart.py": ("import shop\nshop.Cart()\n", "py/src/shop/__init__.py py/src/shop/cart.py"),
    "js/package.json": ('{"name": "@acme/shop"}', ""),
    "js/src/index.ts": ("export * from './cart.js';\nexport * from './tax';\n", "js/src/cart.ts js/src/tax.ts"),
    "js/src/cart.ts": ("// import './index';\nexport class Cart {}\n", ""),
    "js/src/tax.ts": ("export const rate = 1;\n", ""),
    "web/app.js": ("const { rate } = require('@acme/shop');\n", "js/src/index.ts js/src/tax.ts"),
    "go/go.mod": ("module example.org/shop\n", ""),
    "go/main.go": (
        'package main\nimport (\n\t"example.org/shop/tax"\n)\nfunc main() { tax.Rate() }\n',
        "go/tax/rate.go",
    ),
    "go/tax/rate.go": ("package tax\nfunc Rate() { round() }\n", "go/tax/round.go"),
    "go/tax/round.go": ("package tax\nfunc round() {}\n", ""),
    "rs/src/lib.rs": ("pub mod cart;\nmod tax;\n", "rs/src/cart.rs rs/src/tax.rs"),
    "rs/src/cart.rs": ("use std::fmt;\nuse crate::tax::{rate};\n", "rs/src/tax.rs"),
    "rs/src/tax.rs": ("pub fn rate() {}\n", ""),
    "jvm/Cart.java": ("class Cart { Tax tax; }\n", "jvm/Tax.kt"),
    "jvm/Tax.kt": ("// For a Cart.\nclass Tax\n", ""),
    "c/cart.c": ('#include <stdio.h>\n#include "shop/tax.h"\n', "c/include/shop/tax.h"),
    "c/include/shop/tax.h": ("", ""),
}
LEFT_OUT = {
    ".env": ("KEY=1", "secrets"),
    "config/credentials.json": ("{}", "secrets"),
    "data.py": (b"\0\1", "binary"),
    "huge.py": ("a = 1\n" * 200_000, "too large"),
    "packed.js": ("function a(){};" * 1000, "minified"),
    "api.go": ("// Code generated by protoc. DO NOT EDIT.\npackage a\n", "generated"),
    "package-lock.json": ("{}", "generated"),
    "lib/vendor/a.py": ("", "vendored"),
    "LICENSE": ("Some words.", "other kind of file"),
}
KEPT = {
    "secrets.py": "def read(): ...\n",
    "generator.py": 'import os\nHEADER = """\n# Generated by us. Do not edit.\n"""\n',
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    return tmp_path / "home"


def mapped(place, table):
    write_files(place, {path: content for path, (content, _) in table.items()})
    return folder.scan(place).map


def expected(table):
    return {path: result for path, (_, result) in table.items()}


def names(place):
    return {symbol.name for file in folder.scan(place).map.files.values() for symbol in file.symbols}


def test_definitions_are_found_in_every_language_that_ast_grep_parses(tmp_path):
    files = mapped(tmp_path / "app", SYMBOLS).files.values()

    found = {file.path: ", ".join(f"{s.full_name} {s.line}-{s.end_line}" for s in file.symbols) for file in files}
    assert found == expected(SYMBOLS)
    assert {file.language for file in files} == PARSED


def test_imports_and_names_lead_to_the_files_that_define_them(tmp_path):
    files = mapped(tmp_path / "app", DEPENDENCIES).files

    assert {path: " ".join(file.depends_on) for path, file in files.items()} == expected(DEPENDENCIES)


def test_each_file_that_is_left_out_has_its_reason(tmp_path):
    checkout = tmp_path / "app"
    make_checkout(checkout, {**KEPT, "moved/a.py": "", "deleted.py": ""})
    write_files(tmp_path, {"outside/a.py": "def outside(): ...\n"})
    make_checkout(checkout / "inner", {"a.py": ""}, origin=tmp_path / "app.git", branch="inner")
    (checkout / "deleted.py").unlink()
    (checkout / "moved").rename(tmp_path / "moved")
    (checkout / "moved").symlink_to(tmp_path / "outside")
    (checkout / "link.py").symlink_to(tmp_path / "outside/a.py")

    found = mapped(checkout, LEFT_OUT)

    links = dict.fromkeys(("moved", "moved/a.py", "link.py"), "link")
    assert found.left_out == {**expected(LEFT_OUT), **links, "inner/": "another repository"}
    assert set(found.files) == set(KEPT)


def test_it_sees_what_git_would_in_a_checkout_a_worktree_a_subfolder_and_a_plain_folder(tmp_path):
    checkout = tmp_path / "all/app"
    make_checkout(checkout, {"src/a.py": "tracked = 1\n", "src/forced.py": "forced = 1\n"}, origin=None)
    commit_files(checkout, {".gitignore": "ignored*\nforced.py\n"})
    git(checkout, "worktree", "add", "--quiet", tmp_path / "worktree")
    write_files(checkout, {"src/new.py": "new = 1\n", "src/ignored.py": "no = 1\n", "ignored/b.py": "asked = 1\n"})
    write_files(checkout, {"top.py": "top = 1\n", "mine.py": "no = 1\n", ".git/info/exclude": "mine.py\n"})
    write_files(tmp_path / "all", {".gitignore": "out.py\napp.git\n", "out.py": "no = 1\n", "loose.py": "loose = 1\n"})

    assert names(checkout) == {"tracked", "forced", "new", "top"}
    assert names(checkout / "src") == {"tracked", "forced", "new"}
    assert names(checkout / "ignored") == {"asked"}
    assert names(tmp_path / "worktree") == {"tracked", "forced"}
    assert names(tmp_path / "all") == {"tracked", "forced", "new", "top", "loose"}


def test_the_repository_s_own_settings_have_no_effect_and_nothing_is_written_there(tmp_path):
    checkout = tmp_path / "app"
    make_checkout(checkout, {"a.py": "kept = 1\n", "sgconfig.yml": "[broken\n", ".ignore": "*\n"})
    write_files(tmp_path, {"app/new.py": "new = 1\n", "hidden": "new.py\n"})
    git(checkout, "config", "core.excludesFile", tmp_path / "hidden")
    git(checkout, "config", "core.fsmonitor", f"touch {checkout}/ran")
    before = {path: path.lstat().st_mtime_ns for path in checkout.rglob("*")}

    assert names(checkout) == {"kept", "new"}
    assert {path: path.lstat().st_mtime_ns for path in checkout.rglob("*")} == before


def test_only_changed_files_are_read_again_and_a_damaged_cache_is_replaced(tmp_path, home, monkeypatch):
    app = tmp_path / "app"
    monkeypatch.setattr(folder, "_SETTLED_NANOSECONDS", 0)
    write_files(app, {"a.py": "one = 1\n", "b.py": "two = 1\n"})
    assert [folder.scan(app).index.read_now for _ in range(2)] == [2, 0]

    times = (app / "a.py").stat()
    write_files(app, {"a.py": "six = 1\n"})
    os.utime(app / "a.py", ns=(times.st_atime_ns, times.st_mtime_ns))
    (app / "b.py").rename(app / "c.py")
    assert folder.scan(app).index.read_now == 1

    assert (home / "touchstone/maps").stat().st_mode & 0o077 == 0
    for file in (home / "touchstone/maps").iterdir():
        file.write_bytes(file.read_bytes().replace(b"six", b"ten"))
    assert names(app) == {"six", "two"}


def test_the_cache_drops_its_oldest_entries_and_may_be_unwritable(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_BYTES", 2500)
    store = cache.Cache(tmp_path / "maps")
    for age, name in enumerate("abc"):
        store.put(name, {"text": "x" * 1000})
        os.utime(next(store.folder.glob(f"{name}-*")), (age, age))
    assert [bool(store.get(name)) for name in "abc"] == [False, True, True]

    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    write_files(tmp_path / "app", {"a.py": "one = 1\n"})
    assert names(tmp_path / "app") == {"one"}


def test_a_file_that_crashes_the_parser_costs_no_other_its_symbols():
    sources = [outline.Source("Python", f"name{number} = 1\n".encode()) for number in range(5)]

    def crashing(given):
        return (Completed(-11, b"", b""), b'{"path": "cut') if sources[3] in given else outline.parse_here(given)

    found = outline.symbols_of(sources, crashing)

    assert {place: symbols[0].name for place, symbols in found.items()} == {n: f"name{n}" for n in (0, 1, 2, 4)}


def test_a_commit_has_symbols_only_from_a_sandbox_and_keeps_its_map_if_the_parser_fails(tmp_path, monkeypatch):
    files = {"cart.py": "import tax\n", "tax.py": "def rate(): ...\n", "test_tax.py": "import tax\n", ".env": "A=1"}
    make_checkout(tmp_path / "app", files)
    (tmp_path / "work").mkdir()
    sandbox = probed_sandbox(tmp_path / "work", ReadablePaths([], []), 100)
    mapper = CommitMapper(Mirror(tmp_path / "app.git"), tmp_path / "maps")

    unparsed = mapper.map_of("main")
    with monkeypatch.context() as patch:
        patch.setattr(outline, "program", lambda: Path("/bin/false"))
        failed = mapper.map_of("main", sandbox)
    parsed = mapper.map_of("main", sandbox)

    assert unparsed == failed and unparsed.left_out == {".env": "secrets"}
    assert short_map(unparsed, 100) == "tax.py (users 1, tests 1)\ncart.py (users 0, tests 0)"
    assert short_map(parsed, 40) == "tax.py (users 1, tests 1): rate:1"
    assert short_map(parsed, 40, first=["cart.py"]) == "cart.py (users 0, tests 0)"

    # The last map is kept, and serves only its own tree.
    edited = mapper.mirror.tree_with_files("main", {"cart.py": b"def total(): ...\n"})
    assert mapper.map_of("main") == parsed
    assert short_map(mapper.map_of(edited, sandbox), 40) == "cart.py (users 0, tests 0): total:1"
    assert mapper.map_of("main", sandbox) == parsed
