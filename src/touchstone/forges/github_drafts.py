"""Turns a GitHub pull request into a draft and back, which only GraphQL can do."""

from pydantic import BaseModel

from touchstone.core import inert
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.forges.api import Api


class _Error(BaseModel):
    type: str = ""
    message: str = ""


class _Answer(BaseModel):
    errors: list[_Error] | None = None


def lacks_drafts(complaint: str) -> bool:
    return "draft pull requests are not supported" in complaint.lower()


def set_draft(graphql: Api, node_id: str, *, draft: bool) -> bool:
    """Whether it is now one of GitHub's own drafts, which some repositories do not have."""
    mutation = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
    query = f"mutation($id: ID!) {{ {mutation}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
    [answer] = graphql.post(_Answer, "/graphql", {"query": query, "variables": {"id": node_id}}, repeatable=True)
    if not answer.errors:
        return draft
    error = answer.errors[0]
    if lacks_drafts(error.message):
        return False
    message = f"{graphql.root}/graphql refused {mutation} ({inert.line(error.message, 400)})"
    if error.type == "RATE_LIMITED":
        raise Transient("forge-rate-limited", message)
    if error.type == "FORBIDDEN":
        raise TouchstoneError("forge-denied", f"{message}; {graphql.fixes[403]}")
    raise TouchstoneError("forge-rejected", message)
