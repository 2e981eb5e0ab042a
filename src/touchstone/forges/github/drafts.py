"""Turns a GitHub pull request into a draft and back, which only GraphQL can do."""

from pydantic import BaseModel

from touchstone.core.errors import TouchstoneError
from touchstone.forges.common.api import Api
from touchstone.forges.github import graphql as github_graphql


class _Done(BaseModel):
    """A mutation's answer, of which nothing is needed."""


def lacks_drafts(complaint: str) -> bool:
    return "draft pull requests are not supported" in complaint.lower()


def set_draft(graphql: Api, node_id: str, *, draft: bool) -> bool:
    """Whether it is now one of GitHub's own drafts, which some repositories do not have."""
    mutation = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
    query = f"mutation($id: ID!) {{ {mutation}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
    try:
        github_graphql.ask(graphql, _Done, query, id=node_id)
    except TouchstoneError as error:
        if not lacks_drafts(str(error)):
            raise
        return False
    return draft
