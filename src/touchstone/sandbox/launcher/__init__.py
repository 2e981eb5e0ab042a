"""A small process between the runner and each untrusted command.

It confines the command, outlives it, and ends all that it started, even when the runner was killed.
It starts for every command, so it imports only the standard library, and avoids the slow modules:
contextlib, json, pathlib, typing and, unless the command needs them, socket, subprocess and threading.
"""

# Its exit code when it cannot confine the command.
NOT_CONFINED = 125
# What it reports, on a pipe of its own, when it ends a command that uses too much disk space.
OVER_DISK_LIMIT, DISK_FULL = b"limit", b"full"
TMP = "/tmp"
