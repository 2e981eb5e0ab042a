"""Runs the real hub on the loopback address, for as long as the demo needs it."""

import re
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from touchstone.core.errors import TouchstoneError
from touchstone.core.hub import KEY_VARIABLE, TOKEN_VARIABLE, URL_VARIABLE, tokens
from touchstone.demo.folder import HUB_STATE

_STOP_SECONDS = 10


@dataclass(frozen=True)
class DemoHub:
    url: str
    key: str = field(repr=False)

    def for_member(self, slug: str) -> dict[str, str]:
        return {URL_VARIABLE: self.url, TOKEN_VARIABLE: tokens.member_token(self.key, slug)}


@contextmanager
def running_hub(folder: Path, environment: Mapping[str, str]) -> Iterator[DemoHub]:
    """Its key is stored nowhere, and its database stays for the dashboard."""
    key = secrets.token_urlsafe(32)
    argv = [sys.executable, "-m", "touchstone", "hub", "--port", "0", "--state", HUB_STATE]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            argv,
            cwd=folder,
            env={**environment, KEY_VARIABLE: key},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as hub,
    ):
        try:
            assert hub.stdout
            if not (address := re.search(r"http://[^\s,]+", hub.stdout.readline())):
                log.seek(0)
                raise TouchstoneError("demo-failed", f"`touchstone hub` did not start:\n{log.read()}")
            yield DemoHub(address[0], key)
        finally:
            hub.terminate()
            try:
                hub.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                hub.kill()
