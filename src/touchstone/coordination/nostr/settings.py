"""The lock settings in force: those of `[locks]`, then those of the `torch-config.json` that it names."""

import json
from typing import Any, NoReturn

from pydantic import ValidationError

from touchstone.config.loader import Config
from touchstone.config.locks import LockSettings
from touchstone.core import limits
from touchstone.core.errors import TouchstoneError

_TORCH_NAMESPACE = "torch"
_TORCH_KEYS = {
    "relays": ("nostrLock", "relays"),
    "fallback_relays": ("nostrLock", "relayFallbacks"),
    "namespace": ("nostrLock", "namespace"),
    "ttl_seconds": ("nostrLock", "ttlSeconds"),
    "query_timeout_ms": ("nostrLock", "queryTimeoutMs"),
    "publish_timeout_ms": ("nostrLock", "publishTimeoutMs"),
    "quorum": ("nostrLock", "minSuccessfulRelayPublishes"),
    "hashtag": ("dashboard", "hashtag"),
    "strict": ("scheduler", "strict_lock"),
    "max_deferrals": ("scheduler", "max_deferrals"),
    "deferral_window_ms": ("scheduler", "degraded_lock_retry_window"),
}


def lock_settings(config: Config) -> LockSettings:
    own = config.settings.locks
    settings = _with_torch_config(config, own.torch_config, own) if own.torch_config else own
    # One relay must not count twice toward the quorum.
    relays = list(dict.fromkeys(url.removesuffix("/") for url in settings.relays))
    fallbacks = dict.fromkeys(url.removesuffix("/") for url in settings.fallback_relays)
    settings = settings.model_copy(
        update={"relays": relays, "fallback_relays": [url for url in fallbacks if url not in relays]}
    )
    if not relays:
        may_use_torch = own.torch_config and not own.torch_relays
        other = f", or allow those of {own.torch_config} with locks.torch_relays = true" if may_use_torch else ""
        _refuse(f"no relay is named, and there is no default; set locks.relays{other}")
    if settings.namespace is None:
        _refuse("locks.namespace is not set; give this repository a name of its own, which anyone may read")
    if settings.quorum > (count := len(relays) + len(settings.fallback_relays)):
        _refuse(f"the quorum is {settings.quorum}, but the relays number {count}; add one, or lower locks.quorum")
    return settings


def _with_torch_config(config: Config, name: str, own: LockSettings) -> LockSettings:
    path = config.files.describe(name)
    document = _parse(config.files.read(name), path)
    values: dict[str, object] = {"namespace": _TORCH_NAMESPACE}
    for key, (section, torch_key) in _TORCH_KEYS.items():
        table = document.get(section) or {}
        if not isinstance(table, dict):
            _refuse(f"{section}: write an object", path)
        if table.get(torch_key) not in (None, "") and (own.torch_relays or not key.endswith("relays")):
            values[key] = table[torch_key]
    try:
        return LockSettings.model_validate(values | own.model_dump(exclude_unset=True))
    except ValidationError as error:
        fault = error.errors()[0]
        key, why = str(fault["loc"][0]), fault["msg"].removeprefix("Value error, ")
        _refuse(f"{'.'.join(_TORCH_KEYS[key])}: {why}; correct it, or set locks.{key}", path)


def _parse(content: bytes | None, path: str) -> dict[str, Any]:
    if content is None:
        _refuse("there is no such file; correct locks.torch_config", path)
    if len(content) > limits.CONFIG_BYTES:
        _refuse(f"this is larger than {limits.CONFIG_BYTES} bytes; correct locks.torch_config", path)
    try:
        document = json.loads(content)
    except json.JSONDecodeError as error:
        _refuse(f"this is not JSON ({error.msg}); correct it", path, error.lineno)
    except (ValueError, RecursionError):
        _refuse("this is not JSON in UTF-8; save it as that", path)
    if not isinstance(document, dict):
        _refuse("this is not a JSON object; correct locks.torch_config", path)
    return document


def _refuse(message: str, path: str | None = None, line: int | None = None) -> NoReturn:
    raise TouchstoneError("lock-misconfigured", message, path=path, line=line)
