"""Rules between the keys of one engine."""

import re
from collections.abc import Iterator

from touchstone.config.checks.faults import Fault, conflict, incomplete, quoted
from touchstone.config.layers import ENGINE_COMMANDS
from touchstone.config.toml.document import Data, table
from touchstone.config.toml.lines import Key
from touchstone.core.catalog import APIS, DEFAULT_ENGINE, ENGINES, EngineSpec

_OWN_TABLE = "If another layer sets it, use a named engine, which inherits nothing"
# Only their makers run these, so a server that offers one is a gateway. Ollama forwards its "cloud" models.
_HOSTED_MODEL = re.compile(
    r"(^|[/.])(claude-|gemini-|grok-|gpt-[3-9]|o[134]\b)|^(sonnet|opus|haiku)$|[:-]cloud$", re.IGNORECASE
)


def engine_faults(key: Key, engine: Data) -> Iterator[Fault]:
    if spec := ENGINES.get(str(engine.get("name", DEFAULT_ENGINE))):
        for rule in (_programs, _login, _api, _local_server):
            yield from rule(key, engine, spec)


def _programs(key: Key, engine: Data, spec: EngineSpec) -> Iterator[Fault]:
    if spec.agent is None and "argv" not in engine:
        yield incomplete((*key, "name"), f'the {spec.name} engine needs argv; add argv = ["program", "argument"]')
    for command in ENGINE_COMMANDS:
        if command in engine and (spec.agent or (spec.reviews_with_argv and command != "argv")):
            yield conflict((*key, command), f'{spec.name} takes no {command}; remove it, or set name = "command"')


def _login(key: Key, engine: Data, spec: EngineSpec) -> Iterator[Fault]:
    if engine.get("auth") != "subscription":
        return
    if spec.login is None:
        yield conflict((*key, "auth"), f"the {spec.name} engine has no login; remove this")
    for other in sorted(engine.keys() & {"base_url", "api_key_env", "local_url"}):
        message = f"a subscription's login goes only to its vendor; remove either this or {other}"
        yield conflict((*key, "auth"), message)


def _api(key: Key, engine: Data, spec: EngineSpec) -> Iterator[Fault]:
    asked, agent = engine.get("wire_api"), spec.agent
    if agent and isinstance(asked, str) and asked in APIS:
        spoken = [api.name for api in (agent.api, *spec.other_apis)]
        if asked not in (*spoken, *agent.ignored_apis):
            fix = f"use an endpoint that has {' or '.join(map(quoted, spoken))}"
            yield conflict((*key, "wire_api"), f"{agent.title} cannot use {quoted(asked)}; {fix}")
    if spec.metered and engine.get("broker") is False:
        yield conflict((*key, "broker"), f"{spec.name} always calls its model through the broker; remove this")
    if not spec.metered and engine.get("broker") is True and "model" not in engine:
        yield incomplete((*key, "broker"), 'the broker holds a program to one model; add model = "NAME"')


def _local_server(key: Key, engine: Data, spec: EngineSpec) -> Iterator[Fault]:
    if "local_url" not in engine:
        return
    place = (*key, "local_url")
    for other in sorted(engine.keys() & {"base_url", "api_key_env", "api_key_ref"}):
        reason = "an engine has one server" if other == "base_url" else "a local server gets no key"
        yield conflict(place, f"{reason}; remove either this or {other}. {_OWN_TABLE}")
    if (spec.metered or engine.get("broker") is True) and "model" not in engine:
        yield incomplete(place, 'a local server needs the name of its model; add model = "NAME"')
    model = str(engine.get("model"))
    if _HOSTED_MODEL.search(model) and "prices" not in table(engine.get("budget")):
        fix = "set budget.prices to what the server charges for it, or to 0 if it is free"
        yield incomplete(place, f"{quoted(model)} is the name of a paid model, and would count as free; {fix}")
