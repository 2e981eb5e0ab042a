"""Turns an endpoint's error replies into Touchstone's errors, and decides which to retry."""

import re
from collections.abc import Mapping, Sequence

from touchstone.core.errors import TouchstoneError, Transient
from touchstone.engines.broker import local_server
from touchstone.engines.broker.endpoint import Endpoint
from touchstone.engines.common.programs import excerpt

_HOUR = 3600
_COOLDOWN_SECONDS = {
    "engine-auth": _HOUR,
    "engine-no-credit": _HOUR,
    "engine-rate-limited": 60,
    "engine-unavailable": 60,
}
_LONGEST_COOLDOWN = _HOUR
_TOTAL_RETRY_SECONDS = 240
_PAUSES = (2, 8, 20, 45)
_ADD_CREDIT = "add credit or raise its spending limit, or put another key in {}"
_NO_CREDIT = re.compile(
    "insufficient_quota|billing_(error|hard_limit|not_active)|credit.balance|API usage limits|usage_not_included"
    "|(usage|spend)_limit_(reached|exceeded)|exceeded your current quota|budget_exceeded|key limit exceeded",
    re.IGNORECASE,
)
# Gemini has one message for a per-minute limit and for a spent quota. Only the details tell them apart.
_PER_MINUTE = re.compile(r'"quotaId": ?"\w*PerMinute')
_PER_DAY = re.compile(r'"quotaId": ?"\w*PerDay')
# These also come with status 400 or 429, or inside a stream.
_KEY_REFUSED = re.compile(
    "authentication_error|permission_error|invalid_api_key|account_deactivated|access_terminated"
    "|organization has been (disabled|restricted)|API_KEY_INVALID|API key (not valid|expired)",
    re.IGNORECASE,
)
# The status that an error inside a stream stands for. Gateways give it as a number.
_IN_A_STREAM = {
    401: re.compile(r'"code": "?40[13]\b'),
    402: re.compile(r'"code": "?402\b'),
    429: re.compile(r'rate.limit|slow_down|too.many.requests|"code": "?429\b', re.IGNORECASE),
    503: re.compile(
        r'overloaded|at capacity|(server|api|timeout|internal)_error|service.unavailable|"code": "?5\d\d\b',
        re.IGNORECASE,
    ),
}


def classify(endpoint: Endpoint, status: int, text: str, asked_wait: float | None = None) -> TouchstoneError | None:
    """The error that ends the call. None for a bad request, which the CLI may fix, say by compacting its context."""
    said = f"(HTTP {status}: {excerpt(text)})"
    url, source, login = endpoint.url, endpoint.source, endpoint.login
    credential = f"the {'login' if login else 'key'} in {source}"
    if endpoint.is_local:
        credential = "this engine"
        if failure := local_server.refusal(endpoint, status, text):
            return failure
    if 300 <= status < 400:
        setting = "local_url" if endpoint.is_local else "base_url"
        message = f"{url} answered with a redirect, which is never followed; set {setting} to the final address"
        return TouchstoneError("engine-failed", message)
    if status == 200:
        status = next((meant for meant, pattern in _IN_A_STREAM.items() if pattern.search(text)), status)
    # The fix comes before the endpoint's words, which may be long.
    is_brief = _PER_MINUTE.search(text) and not _PER_DAY.search(text)
    if status == 402 or (_NO_CREDIT.search(text) and not is_brief):
        fix = "wait until its allowance is renewed, or use an API key" if login else _ADD_CREDIT.format(source)
        code, message = "engine-no-credit", f"the account of {credential} has no credit left; {fix} {said}"
    elif status in (401, 403) or _KEY_REFUSED.search(text):
        fix = login.fix if login else f"put a current key in {source}, then run `touchstone doctor`"
        code, message = "engine-auth", f"{url} refused {credential}; {fix} {said}"
    elif status == 429:
        code, message = "engine-rate-limited", f"{url} is rate-limiting {credential} {said}"
    elif status >= 500 or status == 408:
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


def pause_before_retry(failure: TouchstoneError, asked: float | None, earlier: Sequence[float]) -> float | None:
    """Seconds to wait before retrying, or None to give up. `earlier` holds this request's pauses so far."""
    if failure.code not in ("engine-rate-limited", "engine-unavailable") or len(earlier) >= len(_PAUSES):
        return None
    pause = _PAUSES[len(earlier)] if asked is None else asked
    return pause if sum(earlier) + pause <= _TOTAL_RETRY_SECONDS else None
