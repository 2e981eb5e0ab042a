"""Makes this kernel answer the installed command as an older or a stricter one would."""

import os
import sys

import pytest

from tests.support.git import write_files
from touchstone.sandbox.launcher import landlock

CREATE_RULESET = 444
UNSHARE = 272 if os.uname().machine == "x86_64" else 97
SITE = """
import ctypes, errno, struct
from touchstone.sandbox.launcher import kernel, landlock
steps = [(0x20, 0, 0, 0)]
for number in {calls}:
    steps += [(0x15, 0, 1, number), (6, 0, 0, 0x50000 | errno.ENOSYS)]
steps.append((6, 0, 0, 0x7FFF0000))
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
kernel.prctl(kernel.PR_SET_SECCOMP, 2, struct.pack("HP", len(steps), ctypes.addressof(code)))
landlock.abi = lambda real=landlock.abi: min(real(), {abi})
"""
needs_landlock = pytest.mark.skipif(
    sys.platform != "linux" or landlock.abi() < landlock.OLDEST_ABI, reason="needs Landlock from Linux 6.2 or later"
)


def simulated(folder, *missing_calls, abi=99):
    """The environment in which those system calls fail, and Landlock is no newer than `abi`."""
    write_files(folder, {"site/sitecustomize.py": SITE.format(calls=missing_calls, abi=abi)})
    return {"PYTHONPATH": str(folder / "site")}
