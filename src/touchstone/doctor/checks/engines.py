"""Each engine's program and key."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import httpx2

from touchstone.config.schema import EngineSettings
from touchstone.core.errors import TouchstoneError
from touchstone.doctor.checks.local_model import try_local_server
from touchstone.doctor.checks.programs import inspect_programs
from touchstone.doctor.results import Result, attempt, failed, from_error, passed, warned
from touchstone.doctor.subject import Subject
from touchstone.engines.broker import refusals
from touchstone.engines.broker.endpoint import Endpoint, find_endpoint
from touchstone.engines.common.programs import excerpt, find_program, how_to_install
from touchstone.ports.sandbox import Command, Role

_START_SECONDS = 60
_REQUEST_SECONDS = 15
# 400 and 422 mean that the key was accepted, and only the empty request was rejected.
_ACCEPTED = {200, 400, 422}


def check_engines(subject: Subject) -> Iterator[Result]:
    for name, engine in subject.engines.items():
        id = f"engine.{name}"
        if engine.spec.agent is None:
            programs = [argv[0] for argv in (engine.argv, engine.review_argv) if argv]
            yield from inspect_programs(subject, id, dict.fromkeys(programs, "."), Role.AGENT)
        else:
            yield from attempt(id, partial(_agent, subject, id, engine))
        if engine.spec.metered:
            yield from _key(subject, f"{id}.key", engine)


def _agent(subject: Subject, id: str, engine: EngineSettings) -> Result:
    program = find_program(engine.name)
    command = Command([*program.argv, "--version"], _START_SECONDS, readable=program.readable)
    done = subject.run_confined(command, Role.AGENT)
    if done is None:
        return passed(id, f"{engine.name} is at {program.path}")
    if not done.ok:
        repair = f"{how_to_install(engine.name)}, or add what it needs to sandbox.readable_paths"
        return failed(id, f"{program.path} does not start in the sandbox ({excerpt(done.output)})", repair)
    return passed(id, f"{engine.name} starts: {excerpt(done.stdout.decode(errors='replace'))}")


def _key(subject: Subject, id: str, engine: EngineSettings) -> Iterator[Result]:
    try:
        endpoint = find_endpoint(engine)
    except TouchstoneError as error:
        fetchable = error.code == "engine-key-missing"
        yield from (_with_reference(found, engine) if fetchable else found for found in from_error(id, error))
        return
    if endpoint.is_local:
        yield from attempt(id, partial(try_local_server, id, endpoint, engine, offline=subject.offline))
    elif endpoint.login:
        # Using a login may renew it, which is for a run to do.
        yield passed(id, f"{endpoint.source} holds a login, which was not tried")
    elif subject.offline:
        untried = warned(id, f"{endpoint.source} is set, and was not tried", "run doctor without --offline")
        yield _with_reference(untried, engine)
    else:
        yield from (_with_reference(found, engine) for found in attempt(id, partial(try_key, id, endpoint)))


def _with_reference(result: Result, engine: EngineSettings) -> Result:
    if not engine.api_key_ref:
        return result
    command = f'export {engine.key_variable}="$(op read {shlex.quote(engine.api_key_ref)})"'
    if result.repair:
        return replace(result, repair=f"{result.repair}. Your secret store has the key:\n{command}")
    return replace(result, summary=f"{result.summary}. It comes from: {command}")


def try_key(id: str, endpoint: Endpoint) -> Result:
    """Tests a key against its endpoint, using routes that call no model."""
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
    """Requests the model list and, if that fails, the token counter. Returns each status and the start of its body."""
    answers = []
    requests: list[tuple[str, str, object]] = [("GET", "/models", None)]
    requests += [("POST", route, {}) for route in endpoint.api.free_routes[:1] if "{" not in route]
    with endpoint.client() as client:
        headers = {**endpoint.api.required_headers, **endpoint.credentials(client)}
        for method, route, body in requests:
            with client.stream(
                method, endpoint.url + route, json=body, headers=headers, timeout=_REQUEST_SECONDS
            ) as response:
                start = next(response.iter_text(), "") if response.is_client_error else ""
                answers.append((response.status_code, start))
            if response.status_code == 200:
                break
    return answers
