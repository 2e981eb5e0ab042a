"""Asks an engine's endpoint about its key, by routes that call no model."""

import httpx2

from touchstone.doctor.results import Result, failed, passed, warned
from touchstone.engines.broker import refusals
from touchstone.engines.broker.endpoint import Endpoint

_SECONDS = 15
# The key was let in, and only then was the empty request found wanting.
_ACCEPTED = {200, 400, 422}


def try_key(id: str, endpoint: Endpoint) -> Result:
    url, key = endpoint.url, f"the key in {endpoint.source}"
    try:
        answers = _answers(endpoint)
    except httpx2.RequestError as error:
        cause = str(error) or type(error).__name__
        return failed(id, f"cannot reach {url} ({cause})", "check the engine's base_url and the network")
    statuses = [status for status, _ in answers]
    # Vendors also report an empty or disabled account with these two statuses.
    named = (refusals.classify(endpoint, status, text) for status, text in answers if status in (400, 429))
    codes = {failure.code for failure in named if failure}
    if 402 in statuses or "engine-no-credit" in codes:
        return failed(id, f"the account of {key} has no credit", f"add credit, or put another key in {endpoint.source}")
    if statuses[-1] in _ACCEPTED and "engine-auth" not in codes:
        return passed(id, f"{url} accepts {key}")
    # A gateway may answer 403 for any route that it lacks.
    refusing = {401, 403} if url.startswith(f"{endpoint.api.spec.vendor_url.removesuffix('/v1')}/") else {401}
    if set(statuses) <= refusing or "engine-auth" in codes:
        return failed(id, f"{url} refuses {key} (HTTP {statuses[-1]})", f"put a current key in {endpoint.source}")
    summary = f"{url} gave no verdict on {key} (HTTP {' and '.join(map(str, statuses))})"
    return warned(id, summary, "`touchstone run LOOP --dry-run` tries it, and is billed")


def _answers(endpoint: Endpoint) -> list[tuple[int, str]]:
    """The list of models, and if that is withheld, the token counter. Of a body, only what comes first is read."""
    answers = []
    requests: list[tuple[str, str, object]] = [("GET", "/models", None), ("POST", endpoint.api.free_routes[0], {})]
    with endpoint.client() as client:
        headers = {**endpoint.api.required_headers, **endpoint.credentials(client)}
        for method, route, body in requests:
            with client.stream(method, endpoint.url + route, json=body, headers=headers, timeout=_SECONDS) as response:
                start = next(response.iter_text(), "") if response.is_client_error else ""
                answers.append((response.status_code, start))
            if response.status_code == 200:
                break
    return answers
