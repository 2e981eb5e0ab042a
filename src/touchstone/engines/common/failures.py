"""How a program's ending is reported, whichever engine it is."""

from touchstone.core.errors import TouchstoneError, Transient
from touchstone.system.process import Completed
from touchstone.system.secrets import safe_to_show

_EXCERPT_CHARACTERS = 600


def excerpt(text: str) -> str:
    """The end of a program's output, where the cause usually is, on one line."""
    words = " ".join(safe_to_show(text).split())
    return words if len(words) <= _EXCERPT_CHARACTERS else "…" + words[-_EXCERPT_CHARACTERS:]


def timed_out(program: str, seconds: int) -> Transient:
    message = f"{program} did not finish within {seconds} s; raise the engine's timeout_seconds"
    return Transient("engine-timeout", message)


def exited(program: str, done: Completed, cause: str) -> TouchstoneError:
    message = f"{program} exited with {done.code}: {excerpt(cause) or 'it printed nothing'}"
    return TouchstoneError("engine-failed", message)
