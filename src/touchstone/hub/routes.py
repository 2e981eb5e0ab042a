"""The hub's HTTP interface. A caller is checked before its request is read, and every body has a limit."""

import asyncio
import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from http import HTTPStatus
from typing import IO, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from touchstone.core import sanitize
from touchstone.core.errors import UsageError
from touchstone.core.hub import CAMPAIGN_PATH, RETIRE_PATH, STEP_PATH, WAKE_PATH, assignments, tokens
from touchstone.core.hub.campaigns import CampaignStep, NewCampaign, Retirement, SpreadQuery
from touchstone.core.hub.messages import Change, CheckIn, Reservation, Status
from touchstone.core.hub.snapshot import ChangeQuery, PauseOrder, SnapshotQuery
from touchstone.core.limits import MIB
from touchstone.core.reporting.spread import Spread
from touchstone.dashboard.access import Access
from touchstone.dashboard.site import Site
from touchstone.hub import webhooks
from touchstone.hub.assignments import Assignments
from touchstone.hub.campaigns import CampaignSteps
from touchstone.hub.grants import Grants
from touchstone.hub.reports import FleetRecords
from touchstone.hub.settings import HubSettings
from touchstone.hub.source import HubSource
from touchstone.hub.spread import read_spread
from touchstone.state.database import Database
from touchstone.state.hub.database import open_hub_database
from touchstone.state.hub.members import Members
from touchstone.state.hub.queue import Queue
from touchstone.state.hub.reports import Reports
from touchstone.state.hub.spending import Spending

Message = TypeVar("Message", bound=BaseModel)
LARGEST_REPORT, LARGEST_OTHER = 4 * MIB, MIB
_BODY_SECONDS = 30
_PIECE_BYTES = 1 << 16
_JSON = "application/json"


class Routes:
    """Members' requests are short, and run one at a time on the event loop. Reading the whole fleet takes a thread."""

    def __init__(self, database: Database, settings: HubSettings) -> None:
        self._database, self._settings = database, settings
        self._grants, self._records = Grants(database, settings.limits), FleetRecords(database, settings)
        self._assigning, self._campaigns = Assignments(database, settings), CampaignSteps(database, settings)
        password = settings.password or tokens.operator_token(settings.key)
        self._site = Site(HubSource(settings), Access(password, any_host=True))
        # Several readings of a large fleet at once would only add up their memory.
        self._reading = asyncio.Lock()

    def application(self) -> Starlette:
        posted = {
            "/member/check-in": self._check_in,
            "/member/reservation": self._reserve,
            "/member/status": self._status,
            "/member/change": self._change,
            "/member/probe": self._probe,
            assignments.PATH: self._assignments,
            "/operator/snapshot": self._snapshot,
            "/operator/change": self._find_change,
            "/operator/pause": self._pause,
            CAMPAIGN_PATH: self._new_campaign,
            STEP_PATH: self._campaign_step,
            "/operator/spread": self._spread,
            RETIRE_PATH: self._retire,
            "/webhook": self._webhook,
        }
        routes = [Route(path, handler, methods=["POST"]) for path, handler in posted.items()]
        routes += [Route(WAKE_PATH, self._wake), Route("/health", _health), Route("/{path:path}", self._dashboard)]
        return Starlette(routes=routes, exception_handlers={UsageError: _malformed, ValidationError: _malformed})

    async def _check_in(self, request: Request) -> Response:
        member = self._spender(request)
        return _answer(self._grants.check_in(member, await _read(request, CheckIn, LARGEST_REPORT), time.time()))

    async def _reserve(self, request: Request) -> Response:
        member = self._spender(request)
        return _answer(self._grants.reserve(member, await _read(request, Reservation, LARGEST_REPORT), time.time()))

    async def _status(self, request: Request) -> Response:
        member = self._member(request)
        return _answer(self._records.receive(member, await _read(request, Status, LARGEST_REPORT), time.time()))

    async def _change(self, request: Request) -> Response:
        member = self._member(request)
        Reports(self._database).save_change(member, await _read(request, Change, LARGEST_OTHER))
        return Response("{}", media_type=_JSON)

    async def _assignments(self, request: Request) -> Response:
        member = self._member(request)
        standing = await _read(request, assignments.Standing, LARGEST_REPORT)
        return _answer(self._assigning.exchange(member, standing, time.time()))

    async def _probe(self, request: Request) -> Response:
        self._member(request)
        return Response("{}", media_type=_JSON)

    async def _wake(self, request: Request) -> Response:
        member = self._member(request)
        Members(self._database).note_listening(member)
        causes = [Queue(self._database).announce_offer(member), Members(self._database).take_wake(member, time.time())]
        return Response(status_code=HTTPStatus.OK if any(causes) else HTTPStatus.NO_CONTENT)

    async def _webhook(self, request: Request) -> Response:
        body = await _body(request, LARGEST_OTHER)
        if not webhooks.is_authentic(body, request.headers, tokens.webhook_secret(self._settings.key)):
            raise HTTPException(HTTPStatus.UNAUTHORIZED, "sign it with `touchstone fleet token --webhook`")
        if slug := webhooks.member_to_wake(body):
            Members(self._database).ask_to_wake(slug, webhooks.GAP_SECONDS)
        return Response(status_code=HTTPStatus.ACCEPTED)

    async def _snapshot(self, request: Request) -> Response:
        self._check_operator(request)
        query = await _read(request, SnapshotQuery, LARGEST_OTHER)
        async with self._reading:
            content = await run_in_threadpool(self._snapshot_of, query)
        return StreamingResponse(_pieces(content), headers={"Content-Length": str(content.tell())}, media_type=_JSON)

    async def _find_change(self, request: Request) -> Response:
        self._check_operator(request)
        return Response(self._records.change(await _read(request, ChangeQuery, LARGEST_OTHER)), media_type=_JSON)

    async def _pause(self, request: Request) -> Response:
        self._check_operator(request)
        refused = self._records.pause(await _read(request, PauseOrder, LARGEST_OTHER))
        return Response(json.dumps(refused), media_type=_JSON)

    async def _new_campaign(self, request: Request) -> Response:
        self._check_campaigner(request)
        return _answer(self._campaigns.answer(await _read(request, NewCampaign, LARGEST_OTHER), time.time()))

    async def _campaign_step(self, request: Request) -> Response:
        self._check_campaigner(request)
        return _answer(self._campaigns.answer(await _read(request, CampaignStep, LARGEST_OTHER), time.time()))

    async def _spread(self, request: Request) -> Response:
        self._check_operator(request)
        query = await _read(request, SpreadQuery, LARGEST_OTHER)
        async with self._reading:
            return _answer(await run_in_threadpool(self._spread_of, query))

    async def _retire(self, request: Request) -> Response:
        self._check_campaigner(request)
        rule = await _read(request, Retirement, LARGEST_OTHER)
        self._assigning.retire(rule.id, "the operator retired it", time.time())
        return _answer(read_spread(self._database, SpreadQuery(id=rule.id)))

    async def _dashboard(self, request: Request) -> Response:
        path, query = request.url.path, request.url.query
        if (answer := self._site.check_reader(path, query, request.headers)) is None:
            async with self._reading:
                answer = await run_in_threadpool(self._site.answer, path, query, request.headers)
        return StreamingResponse(answer.body, answer.status, answer.headers)

    def _spread_of(self, query: SpreadQuery) -> Spread:
        with open_hub_database(self._settings.database) as database:
            return read_spread(database, query)

    def _snapshot_of(self, query: SnapshotQuery) -> IO[bytes]:
        """In a file, as the memory of a large buffer is not given back."""
        with ExitStack() as on_error, open_hub_database(self._settings.database) as database:
            content = on_error.enter_context(tempfile.TemporaryFile(dir=self._settings.state))
            content.writelines(map(str.encode, FleetRecords(database, self._settings).snapshot(query, time.time())))
            on_error.pop_all()
        return content

    def _member(self, request: Request) -> str:
        token = _bearer(request)
        slug = tokens.claimed_slug(token)
        if not tokens.is_same(token, tokens.member_token(self._settings.key, slug)):
            raise HTTPException(HTTPStatus.UNAUTHORIZED, "this is not a member's token of this hub")
        if (name := Members(self._database).name_of(slug)) is None:
            raise HTTPException(HTTPStatus.FORBIDDEN, f"{slug} is not among the members that the hub was started with")
        return name

    def _spender(self, request: Request) -> str:
        """The member, for a request that may add to its calls."""
        member = self._member(request)
        if Spending(self._database).has_too_many(member):
            raise UsageError("bad-request", "this member has reported more calls than the hub keeps")
        return member

    def _check_operator(self, request: Request) -> None:
        """Accepts the campaigns' token too, which allows more."""
        if not tokens.is_same(_bearer(request), tokens.operator_token(self._settings.key)):
            self._check_campaigner(request)

    def _check_campaigner(self, request: Request) -> None:
        if not tokens.is_same(_bearer(request), tokens.campaign_token(self._settings.key)):
            raise HTTPException(HTTPStatus.UNAUTHORIZED, "this is not the operator's token of this hub")


async def _health(_: Request) -> Response:
    return PlainTextResponse("healthy\n")


def _bearer(request: Request) -> str:
    return request.headers.get("authorization", "").removeprefix("Bearer ")


def _answer(value: BaseModel) -> Response:
    return Response(value.model_dump_json(), media_type=_JSON)


def _pieces(content: IO[bytes]) -> Iterator[bytes]:
    with content:
        content.seek(0)
        while piece := content.read(_PIECE_BYTES):
            yield piece


async def _read(request: Request, kind: type[Message], most: int) -> Message:
    return kind.model_validate_json(await _body(request, most))


async def _body(request: Request, most: int) -> bytes:
    body, declared = bytearray(), request.headers.get("content-length", "")
    too_large = HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the request is over {most // MIB} MiB")
    if declared.isdecimal() and int(declared) > most:
        raise too_large
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, "the request did not arrive whole") from None
    return bytes(body)


async def _malformed(_: Request, error: Exception) -> Response:
    if isinstance(error, ValidationError):
        first = error.errors(include_input=False)[0]
        said = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
    else:
        said = str(error)
    return PlainTextResponse(sanitize.gist(said, 300), HTTPStatus.UNPROCESSABLE_ENTITY)
