"""Rules for the `[registry]` tables."""

from collections.abc import Iterator

from touchstone.config.checks.faults import Fault, conflict, incomplete
from touchstone.config.registries import token_refusal
from touchstone.config.schema import Settings

_ONLY_ONE = ("python", "npm", "maven")


def registry_faults(settings: Settings) -> Iterator[Fault]:
    taken: dict[str, str] = {}
    for name, registry in settings.registry.items():
        key = ("registry", name)
        if refusal := token_refusal(registry, settings, settings.forge):
            yield Fault("forbidden-key", (*key, "token_env"), refusal)
        if registry.username and not registry.token_env:
            yield incomplete((*key, "username"), "this needs token_env, the variable with its password; add that")
        elif not (registry.token_env or registry.use_for or registry.scopes):
            yield incomplete(key, "this does nothing; add token_env, use_for or scopes")
        claims = [("scopes", scope) for scope in registry.scopes]
        claims += [("use_for", use) for use in _ONLY_ONE if use == registry.use_for]
        for field, claim in claims:
            if (first := taken.setdefault(claim, name)) != name:
                yield conflict((*key, field), f'registry.{first} already serves "{claim}"; keep one of them')
