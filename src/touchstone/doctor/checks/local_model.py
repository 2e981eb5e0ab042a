"""Whether a local model server answers without a key, and has the engine's model and enough context."""

import httpx2

from touchstone.config.schema import EngineSettings
from touchstone.doctor.results import Result, failed, passed, warned
from touchstone.engines.broker.endpoint import Endpoint
from touchstone.engines.broker.local_server import MORE_CONTEXT, NO_KEY
from touchstone.engines.common.documents import Document, json_object, table, tables
from touchstone.engines.common.programs import excerpt

_REQUEST_SECONDS = 15
# An agent's own instructions and an audit's prompt fill much of this before any file is read.
_LEAST_CONTEXT = 32_768


def try_local_server(id: str, endpoint: Endpoint, engine: EngineSettings, *, offline: bool) -> Result:
    """Asks only for the list of models, so no model runs."""
    url = endpoint.url
    if offline:
        return passed(id, f"{url} needs no key, and was not tried")
    try:
        with endpoint.client() as client:
            reply = client.get(f"{url}/models", timeout=_REQUEST_SECONDS)
    except httpx2.RequestError as error:
        fix = "start the server on an address that this machine can reach, or correct the engine's local_url"
        return failed(id, f"cannot reach {url} ({str(error) or type(error).__name__})", fix)
    if reply.status_code in (401, 402, 403):
        return failed(id, f"{url} asks for a key (HTTP {reply.status_code})", NO_KEY)
    models = tables(json_object(reply.content), "data")
    if not models:
        fix = "wait until the server has loaded its model, or correct the engine's local_url"
        return warned(id, f"{url} lists no model (HTTP {reply.status_code})", fix)
    return _has_model(id, url, str(engine.model), models)


def _has_model(id: str, url: str, name: str, models: list[Document]) -> Result:
    # Ollama adds a tag to a name that has none.
    model = next((each for each in models if each.get("id") in (name, f"{name}:latest")), None)
    if model is None:
        listed = excerpt(", ".join(str(each.get("id")) for each in models))
        return warned(id, f"{url} does not list {name}, but {listed}", "set the engine's model to one of these")
    context = model.get("max_model_len") or table(model, "meta").get("n_ctx")
    if isinstance(context, int) and context < _LEAST_CONTEXT:
        summary = f"{name} has a context of {context:,} tokens, and an audit needs about {_LEAST_CONTEXT:,} or more"
        return warned(id, summary, MORE_CONTEXT)
    return passed(id, f"{url} serves {name} without a key")
