"""Holds stop work for a while: a paused loop, an engine's account after a refusal, or a rate-limited forge."""

import hashlib

from touchstone.config.logins import login_file
from touchstone.config.schema import EngineSettings
from touchstone.core.errors import Postponed, Transient
from touchstone.core.events import LoopPaused, LoopUnpaused
from touchstone.core.slots import bounded_wait
from touchstone.state.database import Database
from touchstone.state.ledger import Ledger
from touchstone.state.schedule import Hold, ScheduleStore
from touchstone.system import clock
from touchstone.system.secrets import read_secret

COOLDOWN_CAUSES = ("engine-auth", "engine-no-credit", "engine-rate-limited")
FORGE = "forge"


def pause_subject(loop: str | None) -> str:
    return f"pause:{loop}" if loop else "pause"


def pause(database: Database, loop: str | None, reason: str | None) -> Hold:
    """Pauses the loop, or with None the whole repository."""
    undo = f"`touchstone unpause {loop}`" if loop else "`touchstone unpause`"
    hold = Hold("paused", f"paused until {undo}" + (f": {reason}" if reason else ""))
    ScheduleStore(database).place_hold(pause_subject(loop), hold)
    Ledger(database).append(LoopPaused(loop, None, reason))
    return hold


def unpause(database: Database, loop: str | None) -> None:
    ScheduleStore(database).lift_hold(pause_subject(loop))
    Ledger(database).append(LoopUnpaused(loop, None))


def cooldown_of(engine: EngineSettings, schedule: ScheduleStore) -> Hold | None:
    return schedule.hold(_engine_subject(engine))


def cool_down(engine: EngineSettings, error: Transient, schedule: ScheduleStore) -> None:
    schedule.place_hold(_engine_subject(engine), hold_for(error))


def hold_for(error: Transient) -> Hold:
    return Hold(error.code, str(error), clock.now() + bounded_wait(error.retry_after))


def check_no_cooldown(engine: EngineSettings, schedule: ScheduleStore) -> None:
    if hold := cooldown_of(engine, schedule):
        until = f"until {hold.until:%Y-%m-%d %H:%M} UTC, or until its key changes"
        message = f"{hold.detail}; the engine is not called {until}"
        raise Postponed("engine-cooldown", message).caused_by(hold.reason)


def _engine_subject(engine: EngineSettings) -> str:
    """Loops that share a key share its cooldown, and a new key starts without one."""
    key = read_secret(engine.key_variable) if engine.key_variable else None
    if engine.auth == "subscription" and (login := login_file(engine.name)).exists():
        key = f"{key} {login.stat().st_mtime_ns}"
    account = f"{engine.name} {engine.server_url} {key}".encode(errors="replace")
    return f"engine:{hashlib.sha256(account).hexdigest()[:16]}"
