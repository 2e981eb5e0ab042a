"""A pull request holds what the agent meant to change: all of it, and nothing else."""

import subprocess

import pytest

from tests.support.git import commit_files, git
from tests.support.member import FIX, gates, proposes

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'5' * 64}\nsize 1234\n"
LFS = {"media/.gitattributes": "*.png filter=lfs -text\n", "media/logo.png": POINTER}
LINES = "".join(f"line {number}\n" for number in range(10))


def add_later(member, files):
    """Rules that came after the files that they cover."""
    for name, content in files.items():
        (member.checkout / name).write_text(content)
    git(member.checkout, "add", *files)
    git(member.checkout, "commit", "--message", "Add rules")
    git(member.checkout, "push")


def published(member):
    """Whether the pull request is a draft, and the content of each file in it; None for a removed one."""
    member("run", "code", expect=0)
    pull = member.only_pull_request()

    def content(path):
        argv = ["git", "cat-file", "blob", f"FETCH_HEAD:{path}"]
        done = subprocess.run(argv, cwd=member.repository.clone, capture_output=True)
        return None if done.returncode else done.stdout

    return pull.draft, {path: content(path) for path in member.changed_files(pull)}


def test_no_attribute_brings_in_an_untouched_file_or_fails_a_gate_or_a_proof(make_member):
    files = {"a.sln": "x\r\ny\n", "b.c": "$Id: b.c,v 1.9 $\n$Id$\n", "c.rc": "é\r\n".encode("utf-16"), "d.sh": "x\r\n"}
    test = """echo 'python3 -Bc "import app; assert app.add(1, 2) == 3"' > test_add.sh"""
    suite = gates(
        "touch a.sln b.c c.rc d.sh; if [ -e test_add.sh ]; then sh test_add.sh; fi", capability="application-test"
    )
    agent = proposes(f"touch a.sln b.c c.rc d.sh; {FIX}; {test}", tests=["test_add.sh"])
    member = make_member(agent, files=files, target={"app": suite}, loop={"code": {"require_proof": True}})
    add_later(member, {".gitattributes": "* text\n*.sln eol=crlf\n*.c ident\n*.rc working-tree-encoding=UTF-16\n"})

    draft, changed = published(member)

    assert (draft, list(changed)) == (False, ["app.py", "test_add.sh"])


def test_edited_files_keep_their_endings_and_their_stored_form(make_member):
    files = {
        ".gitattributes": "*.cmd text eol=crlf\n*.ini working-tree-encoding=ISO-8859-1\n",
        "mixed.txt": "a\r\nb\nc\r\nd\n",
        "unix.txt": LINES,
        "only-flipped.txt": "a\r\n",
        "run.cmd": "one\n",
        "names.ini": "a\n",
    }
    script = r"""
        sed -i 's/\r//; s/c/C/' mixed.txt only-flipped.txt
        sed -i 's/$/\r/; s/3/three/' unix.txt; mv unix.txt moved.txt
        printf 'two\r\n' | tee new.cmd >> run.cmd
        printf '\351\n' >> names.ini
    """

    assert published(make_member(proposes(script), files=files)) == (
        False,
        {
            "mixed.txt": b"a\r\nb\nC\r\nd\n",
            "moved.txt": LINES.replace("3", "three").encode(),
            "unix.txt": None,
            "names.ini": "a\né\n".encode(),
            "new.cmd": b"two\n",
            "run.cmd": b"one\ntwo\n",
        },
    )


def test_a_change_of_line_endings_alone_is_a_draft(make_member):
    member = make_member(proposes(r"sed -i 's/\r//' run.sh"), files={"run.sh": "#!/bin/sh\r\ntrue\r\n"})

    assert published(member) == (True, {"run.sh": b"#!/bin/sh\ntrue\n"})
    assert "run.sh changes only its line endings" in member.only_pull_request().body


def test_a_rename_to_an_ignored_or_leftover_name_is_whole(make_member):
    files = {"a.txt": LINES, "b.txt": "b\n", "pkg/__init__.py": "", "pkg/c.py": "c = 1\n", ".gitignore": "local/\n"}
    script = """
        mv a.txt a.bak; echo more >> a.bak
        git mv b.txt notes.log; echo rewritten > notes.log
        mv pkg local; echo 'c = 2' > local/c.py; echo 'd = 1' > local/d.py
        touch run.log
    """
    member = make_member(proposes(script), files=files)

    draft, changed = published(member)

    written = [path for path, content in changed.items() if content is not None]
    assert (draft, written) == (True, ["a.bak", "local/__init__.py", "local/c.py", "local/d.py", "notes.log"])
    assert "local/c.py is new, and .gitignore ignores it" in member.only_pull_request().body


@pytest.mark.parametrize("ignore", ["", "*.log\n"], ids=["named like a leftover", "ignored"])
def test_a_wanted_fixture_joins_the_change_and_what_a_test_run_leaves_does_not(make_member, ignore):
    rules = f"{ignore}dist/\nlib/\n*.cfg\ntests/fixtures/*.out\n.env\n"
    script = f"""
        {FIX}
        mkdir -p tests/fixtures/__pycache__ dist src/lib logs
        echo 'import "./lib/dates"; import "../dist/index.js"; load(".env")' > src/main.ts
        for name in tests/fixtures/crash.log src/lib/dates.ts forced.cfg tests/fixtures/__pycache__/a.pyc .env \
            tests/fixtures/result.out dist/index.js logs/app.log tests/run.log debug.log other.cfg
        do echo x > $name; done
        git add --force forced.cfg
    """
    member = make_member(proposes(script), files={".gitignore": rules})

    wanted = ["app.py", "forced.cfg", "src/lib/dates.ts", "src/main.ts", "tests/fixtures/crash.log"]
    assert list(published(member)[1]) == wanted


@pytest.mark.parametrize(
    ("script", "added"),
    [
        ("mkdir dist; cp *.py dist; cp old.py dist/index.py", []),
        ("echo x > bin/tool", []),
        ("echo x > run.log; git add --all", []),
        ("echo x > session.log; git add session.log", ["session.log"]),
        ("mkdir lib/sub; echo x > lib/sub/b.py", ["lib/sub/b.py"]),
    ],
    ids=["a build's copies", "beside a placeholder", "staged with all else", "staged by name", "an ignored package"],
)
def test_a_doubtful_file_joins_only_on_evidence(make_member, script, added):
    files = {"old.py": LINES, "bin/.gitkeep": "", "lib/a.py": "a\n"}
    member = make_member(proposes(f"{FIX}; {script}; rm old.py"), files=files)
    add_later(member, {".gitignore": "dist/\nbin/\nlib/\n"})

    draft, changed = published(member)

    assert (draft, set(changed)) == (bool(added), {"app.py", "old.py", *added})


@pytest.mark.parametrize(
    ("path", "reference"),
    [
        ("lib/rates.py", "from lib import rates"),
        ("shop/build/steps.py", "import shop.build.steps"),
        ("tests/runs/a.log", "'runs'"),
    ],
)
def test_a_file_that_the_change_imports_or_reads_joins_it(make_member, path, reference):
    script = f'mkdir -p $(dirname {path}); echo x > {path}; echo "{reference}" >> app.py'
    member = make_member(proposes(script), files={".gitignore": "lib/\nbuild/\n"})

    assert set(published(member)[1]) == {"app.py", path}


def test_an_ignored_file_that_the_code_only_names_is_not_pushed_and_the_draft_says_so(make_member):
    script = (
        """echo 'read(".env.test", "shop.sqlite")' >> app.py; mkdir lib; touch .env.test shop.sqlite lib/plugin.py"""
    )
    member = make_member(proposes(script), files={".gitignore": ".env.*\n*.sqlite\nlib/\n"})

    draft, changed = published(member)

    assert (draft, list(changed)) == (True, ["app.py"])
    assert "may need them: .env.test, lib/plugin.py, shop.sqlite." in member.only_pull_request().body


def test_validate_does_not_check_a_file_that_only_an_attribute_would_change(make_member):
    member = make_member(files={"legacy.bat": "trailing \r\n"})
    add_later(member, {".gitattributes": "*.bat text eol=crlf\n"})
    member("validate", expect=0)

    (member.checkout / "README.md").write_text("trailing \n")
    assert "legacy.bat" not in member("validate", expect=3).output


def test_a_repair_keeps_the_files_of_the_first_try(make_member):
    first = r"sed -i 's/\r//; s/a/A/' dos.txt; mkdir -p tests/data; echo x > tests/data/in.log"
    agent = proposes(f'if [ "$TOUCHSTONE_PHASE" = audit ]; then {first}; else sed -i "s/\\r//" dos.txt; {FIX}; fi')
    broken_by_the_first_try = gates("grep -q ^a dos.txt || grep -q + app.py")
    member = make_member(agent, files={"dos.txt": "a\r\nb\r\n"}, target={"app": broken_by_the_first_try})

    draft, changed = published(member)

    assert (draft, list(changed)) == (False, ["app.py", "dos.txt", "tests/data/in.log"])
    assert changed["dos.txt"] == b"A\r\nb\r\n"


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("printf '\\211PNG' > media/icon.png", "media/icon.png is kept in Git LFS"),
        ("sed -i s/1234/99/ media/logo.png", "media/logo.png is kept in Git LFS"),
        (": > media/logo.png", "media/logo.png is kept in Git LFS"),
        ("mv media/logo.png logo.png", "logo.png would hold a Git LFS pointer"),
        ("mkdir deps/zlib/src; echo x > deps/zlib/src/fix.c", "deps/zlib/src/fix.c is inside the submodule deps/zlib"),
        ("rm -r deps", "deps/zlib is a submodule"),
        ("mkdir .GIT; echo x > .GIT/x", ".GIT/x has a name that git does not allow"),
        ("rm README.md; mkfifo README.md", "README.md is no longer a file"),
        ("echo odd > wide.rc", "wide.rc is not written in UTF-16"),
        (f"echo '{'>' * 7} 1a2b3c4' >> README.md", "README.md holds a conflict marker"),
    ],
)
def test_what_cannot_be_published_whole_is_refused_by_name(make_member, script, why):
    member = make_member(proposes(f"{FIX}; {script}"), files=LFS)
    git(member.checkout, "update-index", "--add", "--cacheinfo", f"160000,{'2' * 40},deps/zlib")
    add_later(member, {".gitattributes": "*.rc working-tree-encoding=UTF-16\n"})

    assert why in member("run", "code", expect=3).stdout

    assert member.pushed_nothing()


def test_a_file_can_move_within_git_lfs_and_a_heading_is_no_conflict(make_member):
    script = f"mv media/logo.png media/mark.png; printf 'License\\n{'=' * 7}\\n' >> README.md"

    draft, changed = published(make_member(proposes(script), files=LFS))

    assert (draft, changed["media/mark.png"]) == (False, POINTER.encode())
    assert changed["README.md"].endswith(b"=\n")


def test_a_file_that_needs_another_filter_is_a_draft(make_member):
    member = make_member(proposes("echo x > prod.yaml"))
    commit_files(member.checkout, {".gitattributes": "prod.* filter=git-crypt\n"})
    git(member.checkout, "push")

    assert published(member) == (True, {"prod.yaml": b"x\n"})
    assert "without its git filter" in member.only_pull_request().body
