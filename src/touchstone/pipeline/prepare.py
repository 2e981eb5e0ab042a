"""Prepare: makes sure, before any money is spent, that the base can be worked on and checked."""

from touchstone.core.errors import Blocked
from touchstone.pipeline.loop import Loop
from touchstone.pipeline.workbench import Workbench


def prepare(loop: Loop, bench: Workbench, base: str) -> None:
    for name, target in loop.targets.items():
        if not bench.mirror.has_folder(base, target.path):
            message = f'target.{name}.path: the default branch has no folder "{target.path}"; correct it'
            raise Blocked("target-missing", message)
        if any(gate.enabled and gate.preparation != "none" for gate in target.validation):
            message = f'target.{name}: this version cannot install dependencies; set preparation = "none"'
            raise Blocked("policy-unsupported", message)
