"""Chooses the forge. Only the adapter in use is loaded, and nothing here touches the network."""

import pkgutil
from pathlib import Path

from touchstone.config.schema import ForgeSettings
from touchstone.forges.common.tokens import TOKEN_VARIABLES
from touchstone.ports.forge import Forge


def connect(settings: ForgeSettings, origin: str | None, cache: Path | None = None) -> Forge:
    """`origin` is where the local forge keeps its proposals; a server is found from the settings alone.

    `cache` is a folder in which to keep answers, so that a later process asks only whether they have changed.
    """
    forge: Forge = pkgutil.resolve_name(settings.spec.factory)(settings, origin, cache)
    return forge


def token_variables(settings: ForgeSettings) -> tuple[str, ...]:
    variable = TOKEN_VARIABLES.get(settings.provider)
    return (variable,) if variable else ()
