"""Calls the adapter that the settings name. No other adapter is imported."""

import pkgutil
from collections.abc import Sequence
from pathlib import Path

from touchstone.config.schema import ForgeSettings
from touchstone.ports.forge import Forge, Listing


def connect(settings: ForgeSettings, origin: str | None, cache: Path | None = None) -> Forge:
    """Opens the forge, without sending a request. Only the local forge uses `origin`, the path of its repository.

    `cache` is a folder for API responses, so that a later process asks only whether they have changed.
    """
    forge: Forge = pkgutil.resolve_name(settings.spec.factory)(settings, origin, cache)
    return forge


def repositories_of(settings: ForgeSettings, owner: str, known: Sequence[str] = ()) -> Listing:
    """An organization's or a person's repositories. Each of the `known` slugs is looked for under any new name."""
    listing: Listing = pkgutil.resolve_name(settings.spec.lister)(settings, owner, known)
    return listing
