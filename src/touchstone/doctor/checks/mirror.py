"""The mirror in the state folder, which is only read here."""

import os
from collections.abc import Iterator

from touchstone.doctor.results import Result, failed, passed, warned
from touchstone.doctor.subject import Subject
from touchstone.system.mirror_repair import find_damage


def check_mirror(subject: Subject) -> Iterator[Result]:
    folder = subject.repository.state.mirror
    if not folder.exists():
        return
    inner = (parent for parent, _, _ in os.walk(folder))
    if closed := next((path for path in (str(folder), *inner) if not os.access(path, os.R_OK | os.W_OK)), None):
        yield failed("mirror", f"{closed} cannot be written", f"give {folder} to this user, or delete it")
    elif damage := find_damage(folder):
        yield warned("mirror", f"{folder} is damaged, as {damage}", "none is needed: the next run mends it")
    else:
        yield passed("mirror", f"{folder} is sound")
