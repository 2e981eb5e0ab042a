"""Works out which files give a loop another brief. Only the runner chooses the paths and writes the setting."""

from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path

from touchstone.briefs.text import Brief, LoopBrief
from touchstone.config.files import expand_home, review_brief_path
from touchstone.config.toml.document import decode, encode, parse, plain_text
from touchstone.config.toml.edits import Set
from touchstone.system import folders

Read = Callable[[str], bytes | None]


def files_for(brief: LoopBrief, new: Brief, read: Read) -> dict[str, bytes]:
    """New contents, by their paths from the configuration's folder. `read` gives the present ones."""
    if new.builtin:
        return _naming(brief, new.builtin, read)
    if not brief.current.builtin:
        old = read(brief.reference) or b""
        return {brief.reference: encode(new.text.replace("\n", "\r\n") if b"\r\n" in old else new.text, like=old)}
    path = _free_path(brief.loop.name, new, read)
    return ({} if read(path) else {path: new.text.encode()}) | _naming(brief, path, read)


def _naming(brief: LoopBrief, reference: str, read: Read) -> dict[str, bytes]:
    name = brief.loop.config.own.name
    old = read(name) or b""
    content = encode(Set(("loop", brief.loop.name, "brief"), reference).rewrite(decode(old, name)), like=old)
    assert parse(content, name).data["loop"][brief.loop.name]["brief"] == reference
    return {name: content}


def _free_path(loop: str, new: Brief, read: Read) -> str:
    """It has a folder of its own, since a review.md beside it would replace the reviewer's brief."""

    def is_free(path: str) -> bool:
        held = read(path)
        if held is None:
            return read(str(review_brief_path(path))) is None
        return bool(held.strip()) and plain_text(held, path) == new.text

    names = (loop if number == 1 else f"{loop}-{number}" for number in count(1))
    return next(filter(is_free, (f".touchstone/briefs/{name}/brief.md" for name in names)))


def write_files(brief: LoopBrief, contents: Mapping[str, bytes]) -> list[str]:
    """Edits the working tree. The configuration comes last, so that it never names a file that is missing."""
    folder = Path(brief.loop.config.files.describe("."))
    files = {folder / expand_home(name): content for name, content in contents.items()}
    for file, content in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        folders.replace(file, content)
    return list(map(str, files))
