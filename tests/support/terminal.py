"""A pseudo-terminal, to see what a person would."""

import os
import pty
import re
import select
import subprocess
import termios
from contextlib import contextmanager, suppress

ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
COLOUR = re.compile(r"\x1b\[(?:\d+;)*(?:[349]\d|10\d)(?:;\d+)*m")


class Terminal:
    def __init__(self, screen, child):
        self.screen, self.child = screen, child

    def type(self, keys):
        os.write(self.screen, keys.encode())

    def read(self, until=None):
        """All that is shown up to that text, or else until the program ends."""
        shown = b""
        with suppress(OSError):
            while not (until and until.encode() in shown):
                assert select.select([self.screen], [], [], 120)[0], f"waited in vain after {shown}"
                if not (chunk := os.read(self.screen, 65536)):
                    break
                shown += chunk
        return shown.decode()


@contextmanager
def at_a_terminal(argv, *, cwd, env, **streams):
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 100))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device) | streams
    with subprocess.Popen(argv, cwd=cwd, env={"TERM": "xterm", **env}, start_new_session=True, **streams) as child:
        os.close(device)
        try:
            yield Terminal(screen, child)
        finally:
            child.kill()
            os.close(screen)
