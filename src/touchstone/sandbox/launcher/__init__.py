"""A small process between the runner and each untrusted command.

It confines the command, outlives it, and ends all that it started, even when the runner was killed.
It starts for every command, so it uses the standard library only, and does without its slow modules:
contextlib, json, pathlib, typing and, unless there is a port to relay, socket and threading.
"""

# Its own exit codes.
NOT_CONFINED, NOT_STARTED = 125, 127
# What it reports, on a pipe of its own, when it ends a command for the disk's sake.
OVER_DISK_LIMIT, DISK_FULL = b"limit", b"full"
