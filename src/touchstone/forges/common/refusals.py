"""What a forge means by an answer that is not a success, and the error that names the fix."""

import re
from collections.abc import Mapping

from pydantic import BaseModel

from touchstone.core import sanitize
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.system import http, secrets

_UNSTATED_WAIT_SECONDS = 60
_LONGEST_WAIT_SECONDS = 6 * 3600
_LIMITED = re.compile(r"rate limit|abuse detection|submitted too quickly", re.IGNORECASE)


class Refused(TouchstoneError):
    """The server understood, and said no."""

    def __init__(self, code: str, message: str, status: int) -> None:
        super().__init__(code, message)
        self.status = status


def token_fixes(name: str, needs: str) -> dict[int, str]:
    return {
        401: f"{name} is wrong or has expired; replace it",
        403: f"{name} needs {needs}",
        404: f"check forge.slug and forge.url, and that {name} may see the repository",
    }


def checked(response: http.Response, fixes: Mapping[int, str]) -> http.Response:
    if response.is_success:
        return response
    status = response.status_code
    cause = f"{_place(response)} answered {status} ({_explanation(response)})"
    if status >= 500 or status == 408:
        raise Transient("forge-unavailable", cause, retry_after=_stated_wait(response) or 0)
    if status in fixes:
        raise Refused("forge-denied", f"{cause}; {fixes[status]}", status)
    if response.is_redirect:
        cause += "; set forge.url to the address that the server calls its own"
    raise Refused("forge-rejected", cause, status)


class _Detail(BaseModel):
    message: str = ""
    field: str = ""
    code: str = ""


class _Complaint(BaseModel):
    message: str = ""
    errors: list[_Detail | str] | None = None


def _explanation(response: http.Response) -> str:
    if response.is_redirect:
        said = f"moved to {response.headers.get('location')}"
    else:
        try:
            complaint = _Complaint.model_validate_json(response.content)
        except ValueError:
            complaint = _Complaint()
        details = (
            error if isinstance(error, str) else error.message or f"{error.field} {error.code}"
            for error in complaint.errors or ()
        )
        said = ": ".join(filter(None, (complaint.message, *details))) or response.reason_phrase
    return sanitize.shorten(" ".join(secrets.safe_to_show(said).split()), 400)


def limit_wait(response: http.Response, waited: float) -> float | None:
    """How long a rate limit lasts, longer each time if it does not say; None when the answer is not one."""
    status, stated = response.status_code, _stated_wait(response)
    if status not in (403, 422, 429):
        return None
    if status == 429 or (status == 403 and stated is not None) or _LIMITED.search(_explanation(response)):
        return _UNSTATED_WAIT_SECONDS + waited if stated is None else max(stated, 1)
    return None


def _stated_wait(response: http.Response) -> float | None:
    """A wrong clock or header on the server must not stop work for long."""
    stated = http.retry_after(response)
    return None if stated is None else min(stated, _LONGEST_WAIT_SECONDS)


def not_a_forge(response: http.Response) -> TouchstoneError:
    message = f"{_place(response)} did not answer as a forge does; check forge.url and forge.provider"
    return TouchstoneError("forge-rejected", message)


def _place(response: http.Response) -> str:
    return f"{response.request.method} {response.url.copy_with(query=None)}"
