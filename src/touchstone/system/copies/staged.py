"""What an agent staged. Its index is untrusted, so it is read here as plain data, and never given to git."""

import os
from pathlib import Path

from touchstone.core import limits
from touchstone.core.patches.risk import FILE
from touchstone.system.copies.file_states import FileState, read

_HEADERS = (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3")
_STAT_BYTES = 40
_EXTENDED = 0x4000


def staged_files(copy: Path, id_bytes: int) -> dict[str, str]:
    """Each path's object. Empty if the index is missing, or is not in the format that git writes by default."""
    try:
        index = b"" if (copy / ".git").is_symlink() else read(copy, ".git/index", FileState(FILE, limits.CHANGED_BYTES))
    except OSError:
        return {}
    staged, start = {}, 12
    for _ in range(int.from_bytes(index[8:12]) if index.startswith(_HEADERS) else 0):
        flags = start + _STAT_BYTES + id_bytes
        name = flags + (4 if int.from_bytes(index[flags : flags + 2]) & _EXTENDED else 2)
        if (end := index.find(b"\0", name)) < 0:
            break
        staged[os.fsdecode(index[name:end])] = index[flags - id_bytes : flags].hex()
        start += (end - start + 8) // 8 * 8
    return staged
