"""A member's link to its hub. It tells the hub what the ledger holds, and applies the operator's pauses."""

import json
import os
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from touchstone.core import container
from touchstone.core.errors import TouchstoneError
from touchstone.core.hub import TOKEN_VARIABLE, URL_VARIABLE, tokens
from touchstone.core.hub.messages import Amount, Call, CheckIn, Holdings, Pause, Platform, Reply, Reservation, Run
from touchstone.core.job import Job
from touchstone.core.outcomes import OPEN_STATES
from touchstone.state import holds
from touchstone.state.database import Database
from touchstone.state.ledger import Ledger
from touchstone.system import clock
from touchstone.system.hub_http import HubAddress
from touchstone.system.secrets import read_secret

Answer = TypeVar("Answer", bound=BaseModel)
_KNOWN_HUB, _APPLIED, _UNUSED, _PLACES = "hub-id", "hub-pauses", "hub-unused-calls", "hub-places"
# Long enough for a hub to restart, which must not end a run that is paid for.
_RETRY_PAUSES = (0.5, 1, 2, 4, 8, 15)


@dataclass(frozen=True)
class HubClient:
    """`repository` is None for a container that has no configuration yet."""

    repository: str | None
    platform: Platform
    wake_seconds: int

    def ask(self, path: str, request: BaseModel, kind: type[Answer], *, patient: bool = False) -> Answer:
        address = self._address()
        answer = address.post(path, request.model_dump_json(), pauses=_RETRY_PAUSES if patient else ())
        try:
            return kind.model_validate_json(answer)
        except ValidationError:
            message = f"{address.url} does not answer as a hub of this version does; check {URL_VARIABLE}"
            raise TouchstoneError("hub-refused", message) from None

    def _address(self) -> HubAddress:
        if not (token := read_secret(TOKEN_VARIABLE)):
            raise TouchstoneError("hub-denied", f"{URL_VARIABLE} is set, and {TOKEN_VARIABLE} is not")
        if self.repository and tokens.claimed_slug(token) != self.repository.lower():
            raise TouchstoneError("hub-denied", f"{TOKEN_VARIABLE} is not the token of {self.repository}")
        return HubAddress(container.hub_url(), token)


def queue_name(job: Job) -> str:
    """A loop waits under one name, whichever issue or assignment it then takes."""
    return job.key if job.follow_up or job.saved_run else job.loop


def platform_here() -> Platform:
    if not container.in_container():
        return "actions" if os.environ.get(container.ACTIONS_FOLDER_VARIABLE) else "host"
    return "compose" if os.environ.get(container.INTERVAL_VARIABLE) else "kubernetes"


@dataclass(frozen=True)
class HubLink:
    """Only for the holder of the state's lock: the hub takes what it is told as all that the member holds."""

    client: HubClient
    database: Database

    def check_in(
        self,
        run: Run | None = None,
        *,
        due: Run | None = None,
        ended: str | None = None,
        passed_up: Collection[str] = (),
        patient: bool = False,
    ) -> Reply:
        request = CheckIn(holdings=self._holdings(run), due=due, ended=ended, passed_up=tuple(passed_up))
        reply = self.client.ask("/member/check-in", request, Reply, patient=patient)
        self._take(reply, unused=[])
        return reply

    def idle_check_in(self) -> CheckIn:
        """What a wake with nothing to do tells the hub."""
        return CheckIn(holdings=self._holdings(None))

    def reserve(self, run: Run, wanted: Amount) -> tuple[str, Reply]:
        """Until `note_used`, the call counts as unused, so a kill or a lost answer costs the fleet nothing."""
        request = Reservation(holdings=self._holdings(run), id=secrets.token_hex(8), wanted=wanted)
        self.note_unused(request.id)
        reply = self.client.ask("/member/reservation", request, Reply, patient=True)
        self._take(reply, unused=[] if reply.refusal else [request.id])
        return request.id, reply

    def note_used(self, call: str) -> None:
        self._save(_UNUSED, [each for each in self._listed(_UNUSED) if each != call])

    def note_unused(self, call: str) -> None:
        self._save(_UNUSED, [*self._listed(_UNUSED), call])

    def has_place(self, finding: str) -> bool:
        return finding in self._listed(_PLACES)

    def note_place(self, finding: str) -> None:
        """From here on the change counts as an open pull request, as a kill may leave it one."""
        self._save(_PLACES, [*self._unpublished_with_place(), finding])

    def _unpublished_with_place(self) -> list[str]:
        return [each.id for each in self._ledger.findings("proposed") if self.has_place(each.id)]

    def _holdings(self, run: Run | None) -> Holdings:
        now = clock.now()
        # The hub may still be in the month before.
        since = (now - timedelta(days=1)).replace(day=1, hour=0, minute=0, second=0)
        calls = [Call(**row) for row in self._ledger.calls_since(since)]
        calls += (Call(id=call, month=f"{now:%Y-%m}", settled=True) for call in self._listed(_UNUSED))
        return Holdings(
            calls=tuple(calls),
            pull_requests=len(self._ledger.findings(*OPEN_STATES)) + len(self._unpublished_with_place()),
            has_listed=self._ledger.has_listed(),
            run=run,
            known_hub=self._ledger.fact(_KNOWN_HUB),
            applied=tuple(self._listed(_APPLIED)),
            platform=self.client.platform,
            wake_seconds=self.client.wake_seconds,
        )

    def _take(self, reply: Reply, unused: list[str]) -> None:
        """Nothing is written unless it has changed: on Actions, any change makes a new snapshot."""
        with self.database.transaction():
            if self._ledger.fact(_KNOWN_HUB) != reply.hub:
                self._ledger.set_fact(_KNOWN_HUB, reply.hub)
            self._save(_UNUSED, unused)
            applied = self._listed(_APPLIED)
            for pause in reply.pauses:
                if pause.id not in applied:
                    self._apply(pause)
            self._save(_APPLIED, [pause.id for pause in reply.pauses])

    def _apply(self, pause: Pause) -> None:
        if pause.paused:
            holds.pause(self.database, pause.loop, pause.reason)
        else:
            holds.unpause(self.database, pause.loop)

    def _listed(self, fact: str) -> list[str]:
        return list(json.loads(self._ledger.fact(fact) or "[]"))

    def _save(self, fact: str, values: list[str]) -> None:
        if values != self._listed(fact):
            self._ledger.set_fact(fact, json.dumps(values))

    @property
    def _ledger(self) -> Ledger:
        return Ledger(self.database)
