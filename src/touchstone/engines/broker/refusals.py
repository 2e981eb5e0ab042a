"""Tells an endpoint's refusals apart, and decides which are worth waiting out."""

import re
from collections.abc import Mapping

from touchstone.core.errors import TouchstoneError, Transient
from touchstone.engines.broker.endpoint import Endpoint
from touchstone.engines.failures import excerpt

_HOUR = 3600
_COOLDOWN_SECONDS = {
    "engine-auth": _HOUR,
    "engine-no-credit": _HOUR,
    "engine-rate-limited": 60,
    "engine-unavailable": 60,
}
_LONGEST_COOLDOWN = 24 * _HOUR
_LONGEST_PAUSE = 60
_PAUSES = (2, 8, 20, 45)
_NO_CREDIT = re.compile(
    "insufficient_quota|billing_error|billing_hard_limit|credit.balance|API usage limits|usage_not_included"
    "|(usage|spend)_limit_(reached|exceeded)",
    re.IGNORECASE,
)


def classify(endpoint: Endpoint, status: int, text: str, asked_wait: float | None = None) -> TouchstoneError | None:
    """None for a fault in the request, which the CLI may cure, as it does by compacting a long context."""
    said = f"(HTTP {status}: {excerpt(text)})"
    url, source, login = endpoint.url, endpoint.source, endpoint.login
    credential = f"the {'login' if login else 'key'} in {source}"
    if 300 <= status < 400:
        message = f"{url} answered with a redirect, which is never followed; set base_url to the final address"
        return TouchstoneError("engine-failed", message)
    if status == 402 or _NO_CREDIT.search(text):
        code, message = "engine-no-credit", f"the account of {source} has no credit left {said}"
    elif status in (401, 403):
        code, message = "engine-auth", f"{url} refused {credential} {said}"
        message += f"; {login.fix}" if login else ""
    elif status == 429 or (status == 200 and re.search("rate_limit|slow_down", text)):
        code, message = "engine-rate-limited", f"{url} is rate-limiting {credential} {said}"
    elif status >= 500 or (status == 200 and re.search("overloaded|server_error|api_error", text)):
        code, message = "engine-unavailable", f"{url} is failing {said}"
    else:
        return None
    return Transient(code, message, retry_after=max(asked_wait or 0, _COOLDOWN_SECONDS[code]))


def unavailable(endpoint: Endpoint, cause: str) -> Transient:
    code = "engine-unavailable"
    return Transient(code, f"{endpoint.url} {excerpt(cause)}", retry_after=_COOLDOWN_SECONDS[code])


def asked_wait(headers: Mapping[str, str]) -> float | None:
    text = headers.get("retry-after", "").strip()
    return min(float(text), _LONGEST_COOLDOWN) if re.fullmatch(r"\d+(\.\d+)?", text) else None


def pause_before_retry(failure: TouchstoneError, asked: float | None, tries: int, paid: bool) -> float | None:
    """None to give up. A run that has cost nothing yet is cheaper to start again later."""
    curable = failure.code in ("engine-rate-limited", "engine-unavailable")
    if not (curable and paid) or tries > len(_PAUSES) or (asked or 0) > _LONGEST_PAUSE:
        return None
    return _PAUSES[tries - 1] if asked is None else asked
