"""Holds a call to the model, and the price tier, that the CLI chose before any untrusted code ran."""

from touchstone.engines.common.documents import Document, tables

_PRICE_OPTIONS = (
    *("model", "service_tier", "speed", "inference_geo"),
    *("models", "fallbacks", "provider", "route"),  # Gateways choose a model by these too.
)


class Pin:
    """The configured name may be an alias, or absent. The first request to offer tools says what it means:
    until a model has been offered a tool, nothing but the CLI has run."""

    def __init__(self) -> None:
        self._options: Document | None = None

    def apply(self, request: Document, *, billed: bool) -> Document:
        # Some gateways match keys in any letter case.
        asked = {key: value for key, value in request.items() if key.casefold() in _PRICE_OPTIONS}
        if self._options is None:
            if billed and _offers_tools(request):
                self._options = asked
            return request
        if not billed or asked == self._options:
            return request
        return {**{key: value for key, value in request.items() if key not in asked}, **self._options}


def _offers_tools(request: Document) -> bool:
    """Codex lists them in an item of its input, for the models that take code."""
    return any(holder.get("tools") for holder in (request, *tables(request, "input")))
