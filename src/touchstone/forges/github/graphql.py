"""GitHub's GraphQL API, which reports most failures inside a 200."""

from typing import Generic, TypeVar

from pydantic import BaseModel

from touchstone.core import sanitize
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.forges.common.api import Api

Data = TypeVar("Data", bound=BaseModel)


class _Error(BaseModel):
    type: str = ""
    message: str = ""


class _Answer(BaseModel, Generic[Data]):
    data: Data | None = None
    errors: list[_Error] | None = None


def ask(api: Api, shape: type[Data], query: str, *, may_be_absent: bool = False, **variables: object) -> Data | None:
    """The answer's data. Every query and mutation of ours is safe to repeat."""
    request = {"query": query, "variables": variables}
    answer: _Answer[Data] = api.post(_Answer[shape], "/graphql", request, repeatable=True)[0]  # type: ignore[valid-type]
    for error in answer.errors or ():
        if not (may_be_absent and error.type == "NOT_FOUND"):
            raise _failure(api, error)
    return answer.data


def _failure(api: Api, error: _Error) -> TouchstoneError:
    message = f"{api.root}/graphql refused the request ({sanitize.line(error.message, 400)})"
    # GitHub says both RATE_LIMITED and RATE_LIMIT.
    if error.type.startswith("RATE_LIMIT"):
        return Transient("forge-rate-limited", message)
    if error.type in ("FORBIDDEN", "INSUFFICIENT_SCOPES"):
        return TouchstoneError("forge-denied", f"{message}; {api.fixes[403]}")
    return TouchstoneError("forge-rejected", message)
