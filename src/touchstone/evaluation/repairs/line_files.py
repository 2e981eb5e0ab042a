"""Files of JSON lines that a run appends to, and reads again after a kill."""

import os

from touchstone.evaluation.bundles.folder import Folder


def append_line(run: Folder, name: str, line: str) -> None:
    with run.append(name) as file:
        file.write(f"{line}\n".encode())
        file.flush()
        os.fsync(file.fileno())


def drop_partial_line(run: Folder, name: str) -> None:
    """A power cut can leave half a line."""
    if run.has(name) and not (content := run.read(name)).endswith(b"\n"):
        run.write(name, content[: content.rfind(b"\n") + 1])
