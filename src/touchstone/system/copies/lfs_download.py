"""Downloads Git LFS objects through a server's batch API."""

import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from pydantic import BaseModel, ValidationError

from touchstone.core import limits
from touchstone.system import http
from touchstone.system.copies.addresses import Unavailable, is_on
from touchstone.system.copies.lfs import Objects, Pointer
from touchstone.system.git import TIMEOUT_SECONDS, Remote

_TYPE = "application/vnd.git-lfs+json"
_BATCH, _AT_ONCE = 100, 8


class _Action(BaseModel):
    href: str
    header: dict[str, str] | None = None


class _Error(BaseModel):
    message: str = ""


class _Object(BaseModel):
    oid: str
    authenticated: bool | None = None
    actions: dict[str, _Action] | None = None
    error: _Error | None = None


class _Batch(BaseModel):
    objects: list[_Object]


class _Client:
    """Requests that share one deadline."""

    def __init__(self) -> None:
        self._server = http.Server(dict)
        self.deadline = time.monotonic() + TIMEOUT_SECONDS

    def chunks(self, method: str, url: str, headers: Mapping[str, str], body: object = None) -> Iterator[bytes]:
        self._check_deadline()
        for chunk in self._server.chunks(method, url, headers, body):
            self._check_deadline()
            yield chunk

    def _check_deadline(self) -> None:
        if time.monotonic() > self.deadline:
            raise Unavailable(f"the downloads took more than {TIMEOUT_SECONDS // 60} minutes")


def download(endpoint: Remote, forge: Remote, wanted: Sequence[Pointer], objects: Objects) -> dict[Pointer, str]:
    """Adds what the server has to `objects`, and says of each of the rest why it did not come."""
    server = _Client()
    faults: dict[Pointer, str] = {}

    def one(pointer: Pointer, offer: _Object | None) -> None:
        try:
            objects.add(pointer, server.chunks("GET", *_request_for(offer, endpoint, forge)))
        except (Unavailable, http.Unreachable) as error:
            faults[pointer] = str(error)

    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        for start in range(0, len(wanted), _BATCH):
            batch = wanted[start : start + _BATCH]
            try:
                offers = _ask(server, endpoint, batch)
            except (Unavailable, http.Unreachable) as error:
                return faults | dict.fromkeys(wanted[start:], f"{endpoint.url} gave no list of objects: {error}")
            list(pool.map(one, batch, [offers.get(pointer.oid) for pointer in batch]))
    finally:
        # After a signal, this ends the downloads that are under way.
        server.deadline = 0
        pool.shutdown(wait=False, cancel_futures=True)
    return faults


def _ask(server: _Client, endpoint: Remote, batch: Sequence[Pointer]) -> dict[str, _Object]:
    body = {"operation": "download", "transfers": ["basic"], "objects": [pointer._asdict() for pointer in batch]}
    headers, answer = {"Accept": _TYPE, "Content-Type": _TYPE, **_credential(endpoint)}, bytearray()
    for chunk in server.chunks("POST", f"{endpoint.url}/objects/batch", headers, body):
        answer += chunk
        if len(answer) > limits.OUTPUT_BYTES:
            raise Unavailable("its answer is too long")
    try:
        return {each.oid: each for each in _Batch.model_validate_json(answer).objects}
    except ValidationError:
        raise Unavailable("its answer is not that of a Git LFS server") from None


def _request_for(offer: _Object | None, endpoint: Remote, forge: Remote) -> tuple[str, dict[str, str]]:
    if offer is None or (action := (offer.actions or {}).get("download")) is None:
        said = f" ({offer.error.message})" if offer and offer.error else ""
        raise Unavailable(f"{endpoint.url} does not have it{said}")
    if not action.href.startswith(("https://", f"{endpoint.url.partition(':')[0]}://")):
        raise Unavailable(f"{endpoint.url} offers it only without HTTPS")
    headers = {name.title(): value for name, value in (action.header or {}).items()}
    needs_token = not offer.authenticated and is_on(forge, action.href)
    return action.href, (_credential(endpoint) if needs_token else {}) | headers


def _credential(endpoint: Remote) -> dict[str, str]:
    return {"Authorization": endpoint.authorization} if endpoint.authorization else {}
