"""Confinement in the image: a user for each role, whose network the entry point has already cut."""

import os
from pathlib import Path

from touchstone.ports.sandbox import Command, SandboxSession
from touchstone.sandbox.launch import launch
from touchstone.system import folders, process

_SHARED_FOLDER = Path("/tmp")
_SHARED_SCRATCH = (_SHARED_FOLDER, Path("/dev/shm"))


class SeparateUsers:
    name = "users"
    ends_everything = True

    def run(self, session: SandboxSession, command: Command) -> process.Completed:
        user = session.role.value
        for folder in session.writable:
            if folder.stat().st_uid != user:
                _hand_over(folder, user)
        try:
            return launch(session, command, user=user, also_writable=[_SHARED_FOLDER])
        finally:
            # What one role leaves here must not reach the next, or the next run.
            for entry in (entry for scratch in _SHARED_SCRATCH for entry in scratch.iterdir()):
                if entry.lstat().st_uid == user:
                    folders.remove(entry)


def _hand_over(folder: Path, user: int) -> None:
    for _, subfolders, files, handle in os.fwalk(folder):
        for name in (*subfolders, *files):
            os.chown(name, user, user, dir_fd=handle, follow_symlinks=False)
    os.chown(folder, user, user)
