"""Runs a command that calls a model through the broker."""

import json
from collections.abc import Mapping
from dataclasses import replace

from touchstone.config.schema import EngineSettings
from touchstone.engines.broker.call import metered_call
from touchstone.engines.broker.endpoint import find_endpoint
from touchstone.engines.broker.meter import Allowance
from touchstone.ports.engine import Record
from touchstone.ports.engine_answers import VERDICT_SCHEMA
from touchstone.ports.sandbox import Command, SandboxSession
from touchstone.system.process import Completed

MODEL_VARIABLE = "TOUCHSTONE_MODEL"
SCHEMA_VARIABLE = "TOUCHSTONE_SCHEMA"


class Brokered:
    def __init__(self, settings: EngineSettings) -> None:
        assert settings.model
        self._model, self._budget = settings.model, settings.budget
        self._endpoint = find_endpoint(settings)

    def run(self, command: Command, schema: Mapping[str, object], session: SandboxSession, record: Record) -> Completed:
        allowance = (Allowance.for_review if schema is VERDICT_SCHEMA else Allowance.for_audit)(self._budget)
        schema_file = session.home / "schema.json"
        with schema_file.open("x", encoding="utf-8") as file:
            json.dump(schema, file)
        with metered_call(self._endpoint, allowance, record, self._model) as broker:
            env = {**command.env, **broker.variables, MODEL_VARIABLE: self._model, SCHEMA_VARIABLE: str(schema_file)}
            done = session.run(replace(command, env=env, port=broker.port))
            record.transcript += done.output
        # Some agents exit with 0 after the endpoint refused them.
        if failure := broker.relay.failure:
            raise failure
        return done
