"""The strongest layer: variables that each replace one key."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from touchstone.config.files import expand_home
from touchstone.config.layers import Layer
from touchstone.config.toml.document import Document

VARIABLES = {
    "TOUCHSTONE_REPO": "project.path",
    "TOUCHSTONE_STATE": "state_dir",
    "TOUCHSTONE_TARGET": "execution.target",
    "TOUCHSTONE_ENGINE": "engine.name",
    "TOUCHSTONE_MODEL": "engine.model",
    "TOUCHSTONE_SANDBOX": "engine.sandbox",
    "TOUCHSTONE_EFFORT": "engine.audit_effort",
    "TOUCHSTONE_REVIEW_EFFORT": "engine.review_effort",
    "TOUCHSTONE_TIMEOUT": "engine.timeout_seconds",
}


def environment_layers(environment: Mapping[str, str]) -> list[Layer]:
    """One for each variable that is set and not blank."""
    values = {variable: environment.get(variable, "").strip() for variable in VARIABLES}
    return [_layer(variable, text) for variable, text in values.items() if text]


def _layer(variable: str, text: str) -> Layer:
    data: Any = _value(VARIABLES[variable], text)
    for part in reversed(VARIABLES[variable].split(".")):
        data = {part: data}
    name = f"environment:{variable}"
    return Layer("environment", name, data, Document(name, "", data))


def _value(key: str, text: str) -> str | int:
    if key in ("project.path", "state_dir"):
        return str(Path(expand_home(text)).resolve())
    return int(text) if key == "engine.timeout_seconds" and text.isdecimal() else text
