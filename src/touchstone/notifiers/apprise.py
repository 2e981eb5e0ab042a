"""Delivers a message through Apprise. An address holds a secret, so it is named only by its number and service."""

import hashlib
import logging
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from touchstone.core.errors import ConfigError, Problem
from touchstone.core.hub import NOTIFY_VARIABLE
from touchstone.core.lazy import LazyModule
from touchstone.system.secrets import remember

if TYPE_CHECKING:
    import apprise
else:
    apprise = LazyModule("apprise")

# Its warnings quote addresses and servers' answers.
logging.getLogger("apprise").disabled = True


def addresses_in(text: str) -> list[str]:
    """They are apart by spaces, or by a comma before the next scheme."""
    found = re.split(r"[\s,]+(?=[A-Za-z][A-Za-z0-9]*://)|\s+", text.strip(", \t\r\n"))
    return [remember(address) for address in dict.fromkeys(found) if address]


def check(addresses: Sequence[str]) -> None:
    wrong = [describe_address(number, each) for number, each in enumerate(addresses, 1) if not _notifier(each)]
    if wrong:
        fix = "write it as Apprise documents it, such as ntfy://ntfy.example/topic"
        raise ConfigError(Problem("invalid-value", f"{NOTIFY_VARIABLE}: {name} is not valid; {fix}") for name in wrong)


def send(address: str, title: str, body: str) -> bool:
    return bool(_notifier(address).notify(body=body, title=title, body_format=apprise.NotifyFormat.TEXT))


def digest_of(address: str) -> str:
    return hashlib.sha256(address.encode(errors="replace")).hexdigest()


def describe_address(number: int, address: str) -> str:
    scheme = re.match(r"[a-z][a-z0-9]{0,15}(?=://)", address)
    return f"address {number}" + (f" ({scheme[0]})" if scheme else "")


def _notifier(address: str) -> "apprise.Apprise":
    notifier = apprise.Apprise()
    notifier.add([address])
    return notifier
