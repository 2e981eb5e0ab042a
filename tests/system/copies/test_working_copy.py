"""For random trees, attributes, ignore rules and edits, the patch holds exactly the edits."""

import os
import random
from datetime import UTC, datetime

import pytest

from touchstone.system.changes import Changes
from touchstone.system.copies.working_copy import working_copy
from touchstone.system.mirror import Mirror

FOLDERS = ["", "src/", "src/deep/", "lib/", "a b/", "é/"]
STEMS = ["one", "two words", "-dash", ":colon", "star*", 'q"uote', "new\nline", "back\\slash", "caf\udce9", "漢"]
SUFFIXES = [".py", ".bat", ".c", ".ps1", ".txt", ".gen", ".log"]
ATTRIBUTES = [
    *("* text=auto", "* text", "* text eol=crlf", "*.bat text eol=crlf", "*.py eol=lf", "*.txt -text", "*.txt crlf"),
    *("*.c ident", "*.ps1 working-tree-encoding=UTF-16LE", "*.gen filter=tidy", "*.log binary", "*.c -diff"),
]
IGNORES = ["lib/", "*.gen", "*.log", "/src/deep", "!one.*", "two*", "a b/"]
LITTER = ["__pycache__/m.pyc", "src/.pytest_cache/v", "node_modules/p/i.js", "nohup.out", "run.log", "build/m.o"]


def text(rng, endings=None):
    endings = endings or rng.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])
    lines = [f"{rng.getrandbits(48):x}" for _ in range(rng.randint(8, 12))]
    lines.insert(rng.randrange(1, 4), rng.choice(["", "$Id$", "$Id: old.c,v 1.2 $"]))
    return "".join(line + rng.choice(endings) for line in lines).encode()


def rules(rng, choices):
    return "".join(f"{rule}\n" for rule in rng.sample(choices, rng.randint(0, 4))).encode()


def random_tree(rng):
    """Stored without regard to its attributes, as when those came later."""
    names = sorted({rng.choice(FOLDERS) + rng.choice(STEMS) + rng.choice(SUFFIXES) for _ in range(25)})
    files = {name: (rng.choice(["100644", "100644", "100755"]), text(rng)) for name in names}
    files |= {f"{folder}.gitattributes": ("100644", rules(rng, ATTRIBUTES)) for folder in ("", "src/")}
    return files | {
        ".gitignore": ("100644", b"build/\n" + rules(rng, IGNORES)),
        "link": ("120000", b"./src/"),
        "blob.bin": ("100644", b"\0\r\n" + rng.randbytes(40)),
    }


class Agent:
    """Makes each edit in the copy, and the same edit in `expected`, which is the tree as it should be stored."""

    def __init__(self, rng, root, stored):
        self.rng, self.root, self.expected = rng, root, dict(stored)

    def rewrite(self, name, change):
        """In the encoding that the file was checked out in."""
        raw = (self.root / name).read_bytes()
        encoding = "utf-16-le" if b"\0" in raw else "ascii"
        (self.root / name).write_bytes(change(raw.decode(encoding)).encode(encoding))

    def edit(self, name):
        """Keeps the size and the modification time."""
        (mode, content), before = self.expected[name], (self.root / name).stat()
        word = content.split()[-2]
        self.rewrite(name, lambda text: text.replace(word.decode(), "Z" * len(word)))
        os.utime(self.root / name, ns=(before.st_atime_ns, before.st_mtime_ns))
        self.expected[name] = mode, content.replace(word, b"Z" * len(word))

    def flip(self, name):
        ending = self.rng.choice(["\n", "\r\n"])
        self.rewrite(name, lambda text: text.replace("\r\n", "\n").replace("\n", ending))

    def edit_and_flip(self, name):
        self.edit(name)
        self.flip(name)

    def save_again(self, name):
        self.rewrite(name, str)

    def remove(self, name):
        (self.root / name).unlink()
        del self.expected[name]

    def rename(self, name):
        folder = self.rng.choice(["lib/", "tmp/", "build/", ".cache/", "src/deep/", ""])
        new = f"{folder}moved{self.rng.getrandbits(32)}{self.rng.choice(['.log', '.bak', '.gen', '.pyc', '.py'])}"
        (self.root / new).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).rename(self.root / new)
        self.expected[new] = self.expected.pop(name)

    def change_mode(self, name):
        mode, content = self.expected[name]
        (self.root / name).chmod(0o755 if mode == "100644" else 0o644)
        self.expected[name] = "100755" if mode == "100644" else "100644", content

    def replace_with_link(self, name):
        self.remove(name)
        (self.root / name).symlink_to("./link/")
        self.expected[name] = "120000", b"./link/"

    def back_up(self, name):
        (self.root / f"{name}.orig").write_bytes(b"backup\n")

    def write(self, name, content):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(content)

    def add(self, name, content):
        self.write(name, content)
        self.expected[name] = "100644", content


EDITS = [
    *(Agent.edit, Agent.flip, Agent.edit_and_flip, Agent.save_again, Agent.remove, Agent.rename),
    *(Agent.change_mode, Agent.replace_with_link, Agent.back_up),
]


def contents_of(mirror, tree):
    entries = {path: entry.split() for path, entry in mirror.files(tree).items()}
    blobs = mirror.read_objects({name for _, name in entries.values()})
    return {path: (mode, blobs[name]) for path, (mode, name) in entries.items()}


@pytest.mark.parametrize("seed", [*range(20), 103])
def test_the_patch_holds_exactly_the_edits(tmp_path, seed):
    rng, mirror = random.Random(seed), Mirror.create(tmp_path / "mirror.git")
    stored = random_tree(rng)
    objects = mirror.write_objects({path: content for path, (_, content) in stored.items()})
    tree = mirror.tree_with_entries(None, {path: (mode, objects[path]) for path, (mode, _) in stored.items()})
    base = mirror.commit(tree, None, "Start\n", datetime(2020, 1, 1, tzinfo=UTC))

    # A later phase is handed the base with an earlier phase's change.
    with working_copy(mirror, tmp_path, base, tree if seed % 3 == 0 else None) as copy:
        assert (copy.final_tree(), copy.changed_tracked_files()) == (tree, [])
        agent = Agent(rng, copy.path, stored)
        for name in rng.sample([name for name in stored if name.endswith(tuple(SUFFIXES))], 12):
            rng.choice(EDITS)(agent, name)
        agent.add(f"fresh/{rng.choice(STEMS[2:])}.md", text(rng, ["\n"]))
        for name in rng.sample(LITTER, 3):
            agent.write(name, text(rng))
        if rng.random() < 0.5:
            agent.add(".gitattributes", b"* text eol=crlf ident\n*.md working-tree-encoding=UTF-16\n")
        if rng.random() < 0.5:
            agent.add(".gitignore", rng.choice([b"", b"*\n", b"fresh/\n"]))
        patch = Changes(mirror, base, copy.final_tree()).patch()

    assert contents_of(mirror, mirror.tree_with_patch(base, patch)) == agent.expected
