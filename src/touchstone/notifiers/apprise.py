"""Delivers a message through Apprise. An address holds a secret, so it is named only by its number and service."""

import hashlib
import json
import os
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress

from touchstone.core.errors import ConfigError, Problem, TouchstoneError
from touchstone.core.hub import NOTIFY_VARIABLE
from touchstone.system import process
from touchstone.system.secrets import remember

# Apprise runs in a process of its own: its plugins would double the hub's memory, and its warnings quote addresses.
_CHECK = "print(json.dumps([bool(apprise.Apprise().add([each])) for each in given]))"
_SEND = "to = apprise.Apprise(); to.add([given.pop('address')]); sys.exit(not to.notify(**given, body_format='text'))"
_SECONDS = 60


def addresses_in(text: str) -> list[str]:
    """Addresses are separated by spaces, or by a comma before the next scheme."""
    found = re.split(r"[\s,]+(?=[A-Za-z][A-Za-z0-9]*://)|\s+", text.strip(", \t\r\n"))
    return [remember(address) for address in dict.fromkeys(found) if address]


def check(addresses: Sequence[str]) -> None:
    verdicts = _verdicts(addresses) if addresses else []
    fix = "write it as Apprise documents it, such as ntfy://ntfy.example/topic"
    if wrong := [describe_address(at + 1, addresses[at]) for at, is_valid in enumerate(verdicts) if not is_valid]:
        raise ConfigError(Problem("invalid-value", f"{NOTIFY_VARIABLE}: {name} is not valid; {fix}") for name in wrong)


def send(address: str, title: str, body: str) -> bool:
    return _run(_SEND, {"address": address, "title": title, "body": body}).ok


def digest_of(address: str) -> str:
    return hashlib.sha256(address.encode(errors="replace")).hexdigest()


def describe_address(number: int, address: str) -> str:
    scheme = re.match(r"[a-z][a-z0-9]{0,15}(?=://)", address)
    return f"address {number}" + (f" ({scheme[0]})" if scheme else "")


def _verdicts(addresses: Sequence[str]) -> list[bool]:
    """Whether each is valid. The process's output is never shown, as it may quote an address."""
    done = _run(_CHECK, addresses)
    with suppress(ValueError):
        if done.ok:
            return [each for _, each in zip(addresses, json.loads(done.stdout), strict=True)]
    ending = f"took over {_SECONDS} seconds" if done.timed_out else f"gave no answer and exited {done.code}"
    fix = f"see whether `{shlex.quote(sys.executable)} -c 'import apprise'` works, and if not, install Touchstone again"
    raise TouchstoneError("setup-incomplete", f"{NOTIFY_VARIABLE} could not be checked, as Apprise {ending}; {fix}")


def _run(statement: str, given: object) -> process.Completed:
    argv = [sys.executable, "-P", "-c", f"import apprise, json, sys; given = json.load(sys.stdin); {statement}"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("TOUCHSTONE_")}
    return process.run(argv, env=env, stdin=json.dumps(given).encode(), timeout=_SECONDS)
