import os
import subprocess
import sys

import pytest

from touchstone.system import folders

REMOVE = "import pathlib, sys; from touchstone.system import folders; folders.remove(pathlib.Path(sys.argv[1]))"


@pytest.mark.parametrize("pipe", ["left", "left/pipe"])
def test_a_named_pipe_is_removed_without_being_opened(tmp_path, pipe):
    (tmp_path / pipe).parent.mkdir(exist_ok=True)
    os.mkfifo(tmp_path / pipe)

    subprocess.run([sys.executable, "-c", REMOVE, tmp_path / "left"], check=True, timeout=120)

    assert not os.path.lexists(tmp_path / "left")


def test_a_link_is_removed_and_not_followed(tmp_path):
    (tmp_path / "kept/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to("kept")

    folders.remove(tmp_path / "link")

    assert sorted(path.name for path in tmp_path.rglob("*")) == ["inner", "kept"]


def test_a_replaced_file_keeps_its_mode_and_the_link_to_it(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.touch(mode=0o640)
    link.symlink_to("file")

    folders.replace(link, b"new")

    assert (link.is_symlink(), file.read_bytes(), file.stat().st_mode & 0o777) == (True, b"new", 0o640)
