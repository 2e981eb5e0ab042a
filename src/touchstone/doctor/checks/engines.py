"""Each engine's program and key."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from touchstone.config.schema import EngineSettings
from touchstone.core.errors import TouchstoneError
from touchstone.doctor.checks.keys import try_key
from touchstone.doctor.checks.programs import inspect_programs
from touchstone.doctor.results import Result, attempt, failed, from_error, passed, warned
from touchstone.doctor.subject import Subject
from touchstone.engines.broker.endpoint import find_endpoint
from touchstone.engines.common.failures import excerpt
from touchstone.engines.common.programs import find_program
from touchstone.ports.sandbox import Command, Role

_START_SECONDS = 60


def check_engines(subject: Subject) -> Iterator[Result]:
    for name, engine in subject.engines.items():
        id = f"engine.{name}"
        if engine.spec.agent is None:
            programs = [argv[0] for argv in (engine.argv, engine.review_argv) if argv]
            yield from inspect_programs(subject, id, dict.fromkeys(programs, "."), Role.AGENT)
        else:
            yield from attempt(id, partial(_agent, subject, id, engine))
            yield from _key(subject, f"{id}.key", engine)


def _agent(subject: Subject, id: str, engine: EngineSettings) -> Result:
    program = find_program(engine.name)
    command = Command([str(program.path), "--version"], _START_SECONDS, readable=[program.installation])
    done = subject.run_confined(command, Role.AGENT)
    if done is None:
        return passed(id, f"{engine.name} is at {program.path}")
    if not done.ok:
        repair = f"install Touchstone with its [{engine.name}] extra, or add what it needs to sandbox.readable_paths"
        return failed(id, f"{program.path} does not start in the sandbox ({excerpt(done.output)})", repair)
    return passed(id, f"{engine.name} starts: {excerpt(done.stdout.decode(errors='replace'))}")


def _key(subject: Subject, id: str, engine: EngineSettings) -> Iterator[Result]:
    try:
        endpoint = find_endpoint(engine)
    except TouchstoneError as error:
        fetchable = error.code == "engine-key-missing"
        yield from (_with_reference(found, engine) if fetchable else found for found in from_error(id, error))
        return
    if endpoint.login:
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
